"""Checks what a run on Kubernetes needs, up to one real pod."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from kubernetes.utils.quantity import parse_quantity

from lightsage.backends.base import Image, Notes
from lightsage.backends.engine import Engine
from lightsage.backends.host_network import HostNetwork
from lightsage.backends.images import Images
from lightsage.core.errors import CancelledError, LightsageError
from lightsage.core.settings import REGISTRY, Settings
from lightsage.runner.cluster import Trial, connect, pushed, trial
lazy from lightsage.backends.kubernetes.api import Cluster

_RIGHTS = {
    "pods": ["create", "list", "watch", "delete", "deletecollection"],
    "pods/exec": ["get", "create"],
}


class ClusterChecks:
    """Each check needs those before it to have passed."""

    _cluster: Cluster
    _image: Image

    def __init__(self, settings: Settings, notes: Notes) -> None:
        self._settings, self._notes = settings, notes

    def steps(self) -> list[tuple[str, Callable[[], str], bool]]:
        """Each with its name, and whether every run needs it."""
        return [
            ("cluster", self._reach, True),
            ("rights", self._rights, True),
            ("quota", self._quota, False),
            ("registry", self._registry, True),
            ("pod", self._pod, True),
            ("network", self._network, False),
        ]

    def _reach(self) -> str:
        cluster = self._cluster = connect(self._settings)
        version = cluster.call("GET", "/version").get("gitVersion")
        return f"Kubernetes {version} at {cluster.address}, namespace {cluster.namespace}."

    def _may(self, verb: str, resource: str) -> bool:
        name, _, part = resource.partition("/")
        what = {"namespace": self._cluster.namespace, "verb": verb, "resource": name}
        what |= {"subresource": part}
        review = {"spec": {"resourceAttributes": what}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self._cluster.call("POST", path, review)["status"]["allowed"])

    def _rights(self) -> str:
        needed = [(verb, what) for what, verbs in _RIGHTS.items() for verb in verbs]
        if missing := [f"{verb} {what}" for verb, what in needed if not self._may(verb, what)]:
            message = f"This account may not: {', '.join(missing)}."
            raise LightsageError("forbidden", message, "Bind it to deploy/kubernetes's Role.")
        return "It may run pods."

    def _quota(self) -> str:
        shares, full = [], False
        for quota in self._cluster.call("GET", "resourcequotas")["items"]:
            for name, most in quota["status"].get("hard", {}).items():
                used = quota["status"].get("used", {}).get(name, "0")
                shares.append(f"{name} {used} of {most}")
                counts = name.endswith(("pods", "cpu", "memory"))
                full |= counts and parse_quantity(used) >= parse_quantity(most)
        message = f"In use: {', '.join(shares)}." if shares else "The namespace has none."
        if full:
            raise LightsageError("quota_full", message, "Attempts wait until there is room.")
        return message

    def _registry(self) -> str:
        settings, name = self._settings, self._settings.get("LIGHTSAGE_IMAGE")
        if settings.registry:
            images = Images(Engine(settings), HostNetwork(settings), self._notes, name)
            self._image = pushed(images.for_run([], []), settings, self._notes)
            return f"An image was pushed to {settings.registry}."
        if not name:
            remedy = f"Set {REGISTRY}, or LIGHTSAGE_IMAGE to what `lightsage prebuild` prints."
            raise LightsageError("invalid_setting", "No registry or image is named.", remedy)
        self._image = Image(name, "", None, reference=name)
        return f"Runs use the prebuilt {name}, and need no Docker."

    @contextmanager
    def _trial(self) -> Iterator[Trial]:
        """A run would wait for room for ever, which a check must not."""
        seconds, late = self._cluster.pods.start_timeout + 5, threading.Event()
        (timer := threading.Timer(seconds, late.set)).start()
        try:
            with trial(self._cluster, self._settings, self._notes, late) as pods:
                yield pods
        except CancelledError:
            message = f"There was no room for a pod in {seconds} s."
            raise LightsageError(
                "no_room", message, "Free some of the quota or the nodes."
            ) from None
        finally:
            timer.cancel()

    def _pod(self) -> str:
        with self._trial() as pods:
            self._image = pods.inspect(self._image.reference, [])
        return "One pulled the image, ran a command and was deleted."

    def _network(self) -> str:
        with self._trial() as pods:
            pods.prove_isolation(self._image)
        return "NetworkPolicy is enforced, so --network none and --allow-host work."
