"""Makes a pod, waits until it runs, and opens its stream."""

import re
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kubernetes.utils.quantity import parse_quantity
from websocket import WebSocket

from lightsage.backends.base import (
    RUN_LABEL,
    WORKER_LABEL,
    Image,
    Notes,
    SandboxOptions,
    sandbox_program,
)
from lightsage.backends.kubernetes import pods
from lightsage.backends.kubernetes.api import ApiError, Cluster, Json, patiently
from lightsage.backends.kubernetes.isolation import Witness, unproven
from lightsage.backends.kubernetes.metadata import MetadataGuard
from lightsage.backends.kubernetes.stream import PodStream
from lightsage.backends.kubernetes.sweeping import Undertaker, sweep
from lightsage.backends.kubernetes.watch import PodWatch, Seen
from lightsage.backends.sandbox import start_timeout
from lightsage.core.errors import CancelledError, SandboxLostError
from lightsage.core.settings import Settings

# More would only be throttled. Those that wait for a quota keep their place, so few ask again.
_REQUESTS_AT_ONCE = 16
# A node reports only once a second that a pod runs, so it is worth knocking before that.
_EARLY_TRIES = (0.6, 0.15, 0.15, 0.15, 0.15)
_PULL_SECONDS, _CONNECT_SECONDS = 60, 120
_DELETE_SECONDS = 20
_QUOTA = re.compile(r"exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)")
GiveUp = Callable[[], bool]


class KubernetesBackend:
    def __init__(
        self, cluster: Cluster, settings: Settings, run_id: str, notes: Notes, worker: str = ""
    ) -> None:
        self.start_timeout: float = cluster.pods.start_timeout
        self._cluster, self._notes, self._run_id = cluster, notes, run_id
        owner = secrets.token_hex(8)
        self._labels = {RUN_LABEL: run_id, WORKER_LABEL: worker, pods.OWNER_LABEL: owner}
        self._own = f"{pods.OWNER_LABEL}={owner}"
        self._asking = threading.Semaphore(_REQUESTS_AT_ONCE)
        self._freed = threading.Semaphore(0)
        self._closing = threading.Lock()
        self._closed = self._holds_room = False
        self._said: set[str] = set()
        self._metadata = MetadataGuard(cluster, partial(self._say_once, "metadata"))
        self._witness: Witness | None = None
        self._witnessing = threading.Lock()
        self._undertaker = Undertaker(cluster, settings, self._own)
        self._watch = PodWatch(cluster, self._own)
        sweep(cluster)

    def start(self, options: SandboxOptions, cancel: threading.Event | None) -> PodStream:
        def give_up() -> bool:
            return self._closed or bool(cancel and cancel.is_set())

        labels, witness = self._labels, None
        if options.role in ("attempt", "shared"):  # The others run no command of the user's.
            if options.network == "none":
                witness = self._live_witness(options.image, cancel)
            else:
                labels = labels | patiently(self._metadata.labels, self.start_timeout, give_up)
        seen = self._watch.add(name := f"lightsage-{secrets.token_hex(6)}")
        try:
            pod = pods.manifest(name, labels, options, self._cluster.pods)
            self._create(pod, give_up, is_owed=cancel is None)
            self._holds_room |= options.role in ("shared", "witness")
            socket = self._connect(name, seen, give_up, witness, early=options.role == "attempt")
        except BaseException:
            self._delete(name, not (seen.pod and pods.state(seen.pod, "running")))
            raise
        stream = PodStream(socket, seen, partial(self._delete, name))
        if witness and witness.gone.is_set():  # So not reaching it has shown nothing.
            stream.close()
            return self.start(options, cancel)
        return stream

    def _live_witness(self, image: Image, cancel: threading.Event | None) -> Witness:
        with self._witnessing:
            if not self._witness or self._witness.gone.is_set():
                self._witness = Witness(self, image, cancel)
            return self._witness

    def _connect(
        self, name: str, seen: Seen, give_up: GiveUp, witness: Witness | None, *, early: bool
    ) -> WebSocket:
        # Some plugins apply a policy only a moment after the pod has started.
        bridge = sandbox_program("bridge")
        command = witness.once_cut_off(bridge) if witness else bridge
        connect = partial(self._cluster.execute, name, pods.CONTAINER, command)
        for pause in _EARLY_TRIES if early else ():
            time.sleep(pause)
            if not (seen.pod and pods.state(seen.pod, "waiting")) or pods.obstacle(seen.pod):
                break
            with suppress(ApiError):
                return connect()
        self._await_running(seen, give_up)
        try:
            seconds = min(self.start_timeout, _CONNECT_SECONDS)
            return patiently(connect, seconds, lambda: give_up() or _is_dead(seen))
        except (ApiError, CancelledError) as error:
            cause = seen.pod and pods.death(seen.pod)
            if not cause and isinstance(error, ApiError) and error.status >= 500:
                # One bad node must not stop the run.
                cause = SandboxLostError("pod_failed", f"Its node gives no exec: {error.cause}.")
                if witness and "non-zero exit code" in error.cause:
                    cause = unproven(f"this one still reached another after {seconds:g} s")
            raise cause or error from None

    def _say_once(self, topic: str, text: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._notes.note(text)

    def _create(self, pod: Json, give_up: GiveUp, *, is_owed: bool) -> None:
        create, turns = partial(self._cluster.call, "POST", "pods", pod), 0
        with self._asking:
            while not give_up():
                try:
                    patiently(create, self.start_timeout, give_up)
                    return
                except ApiError as error:
                    if "already exists" in error.cause:  # The first answer was lost.
                        return
                    if _is_full(error):
                        self._say_once("quota", "The namespace's quota is full, so attempts wait.")
                        # We may be waiting for room that we hold ourselves.
                        looks = (turns := turns + 1) % round(self.start_timeout) == 0
                        if looks and (is_owed or self._holds_room) and not self._room_will_come():
                            raise _too_small(
                                "The run needs more pods at once than fit", error
                            ) from None
                    elif error.status != 409 and "status unknown for quota" not in error.cause:
                        raise
                self._freed.acquire(timeout=1)
        raise CancelledError

    def _await_running(self, seen: Seen, give_up: GiveUp) -> None:
        """Time is counted in steps, so a suspended runner's does not count."""
        waited = failing = 0.0
        trouble = None
        while not give_up():
            if pod := seen.pod:
                if cause := pods.death(pod):
                    raise cause
                if pods.state(pod, "running") is not None:
                    return
                # Between its tries, a node may report only that it backs off.
                if not (trouble and "Back-off" in str(pods.state(pod, "waiting"))):
                    trouble = pods.obstacle(pod)
            if trouble and pods.lacks_room(trouble):
                self._say_once("room", "The cluster has no room for more pods, so attempts wait.")
            if trouble and (trouble.code == "image_unavailable" or failing > _PULL_SECONDS):
                raise trouble
            if waited > self.start_timeout:
                if not (trouble and pods.lacks_room(trouble) and self._room_will_come()):
                    raise self._watch.trouble or trouble or start_timeout(self.start_timeout)
                waited = 0
            began = time.monotonic()
            seen.wait(0.2)
            waited += (step := min(time.monotonic() - began, 1))
            failing += step * bool(trouble and trouble.code != "unschedulable")
        raise CancelledError

    def _room_will_come(self) -> bool:
        query = {"labelSelector": f"{pods.ROLE_LABEL}=attempt", "limit": 1}
        query["fieldSelector"] = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        return bool(patiently(partial(self._cluster.call, "GET", "pods", **query), 60)["items"])

    def _delete(self, name: str, is_idle: bool) -> None:
        """One that may still run keeps its place in the cluster until its node has ended it."""
        self._watch.forget(name)
        with suppress(ApiError):  # It is gone, or `close` sees to it.
            self._cluster.call("DELETE", f"pods/{name}", gracePeriodSeconds=0 if is_idle else 1)
            if "quota" in self._said:
                self._freed.release()

    def others_running(self, live_workers: set[str]) -> bool:
        def is_orphan(pod: Json) -> bool:
            return pod["metadata"]["labels"].get(WORKER_LABEL) not in live_workers

        found = patiently(partial(self._list, f"{RUN_LABEL}={self._run_id}"), self.start_timeout)
        return any(pod["status"]["phase"] == "Running" and is_orphan(pod) for pod in found)

    def _list(self, selector: str) -> list[Json]:
        return list(self._cluster.call("GET", "pods", labelSelector=selector)["items"])

    def remove_all(self) -> None:
        self._remove(f"{RUN_LABEL}={self._run_id},{WORKER_LABEL}={self._labels[WORKER_LABEL]}")

    def _remove(self, selector: str) -> bool:
        deadline = time.monotonic() + _DELETE_SECONDS
        with suppress(ApiError):
            if not patiently(partial(self._list, selector), _DELETE_SECONDS):
                return True
            query = {"labelSelector": selector, "gracePeriodSeconds": 1}
            patiently(partial(self._cluster.call, "DELETE", "pods", **query), _DELETE_SECONDS)
            while time.monotonic() < deadline:
                if not self._list(selector):
                    return True
                time.sleep(0.2)
        return False

    def close(self) -> None:
        with self._closing:
            if not self._closed:
                self._closed = True
                if self._witness:
                    self._witness.close()
                self._undertaker.leave(work_left=not self._remove(self._own))
                self._watch.close()


def _is_dead(seen: Seen) -> bool:
    return bool(seen.pod and pods.death(seen.pod))


def _is_full(error: ApiError) -> bool:
    """True if it is a matter of waiting."""
    if not (match := _QUOTA.search(error.cause)):
        return False
    wanted, most = (dict(pair.split("=") for pair in side.split(",")) for side in match.groups())
    if any(parse_quantity(wanted[name]) > parse_quantity(most[name]) for name in most):
        raise _too_small("Not even one pod fits", error)
    return True


def _too_small(what: str, error: ApiError) -> SandboxLostError:
    message = f"{what} the namespace's quota: {error.cause}."
    return SandboxLostError("quota_too_small", message, "Raise it, or ask for less.")
