"""Cuts pods off from the network, and proves it. A cluster may accept a policy and ignore it."""

import shlex
import threading
import time
from contextlib import ExitStack, closing, suppress

from lightsage.backends.base import Image, SandboxOptions, Starter, sandbox_program
from lightsage.backends.commands import Collector, Command
from lightsage.backends.kubernetes.api import Cluster, Json, patiently
from lightsage.backends.kubernetes.pods import NETWORK_LABEL, ROLE_LABEL
from lightsage.backends.kubernetes.policies import add_policy, may_select, read_policies
from lightsage.backends.kubernetes.stream import PodStream
from lightsage.backends.sandbox import LastWill, Sandbox, greeted
from lightsage.core.errors import SandboxLostError

# A policy takes a moment to reach the nodes.
_SETTLE_SECONDS = 10
_REACHED, _BLOCKED = 0, 10
_MEMORY = 2**28
_POLICIES: dict[str, Json] = {
    "lightsage-no-network": {
        "podSelector": {"matchLabels": {NETWORK_LABEL: "none"}},
        "policyTypes": ["Ingress", "Egress"],
    },
    # From anywhere, or a new pod that a slow plugin does not know yet would seem to be cut off.
    "lightsage-open-witness": {
        "podSelector": {"matchLabels": {ROLE_LABEL: "witness"}},
        "policyTypes": ["Ingress"],
        "ingress": [{}],
    },
}


def unproven(cause: str) -> SandboxLostError:
    remedy = "Use a network plugin that enforces NetworkPolicy, or run with the network open."
    return SandboxLostError("network_not_enforced", f"Pods cannot be cut off: {cause}.", remedy)


class Witness:
    """A pod that takes calls. While it lives, a pod that cannot reach it is cut off."""

    def __init__(self, backend: Starter, image: Image, cancel: threading.Event | None) -> None:
        """With no `cancel`, it is owed to a cleanup."""
        options = SandboxOptions(image, "bridge", memory=_MEMORY, role="witness")
        with ExitStack() as stack:
            sandbox = Sandbox(backend, options, cancel or threading.Event(), is_owed=not cancel)
            stack.enter_context(sandbox).greet(LastWill())
            assert isinstance(sandbox.stream, PodStream) and sandbox.stream.seen.pod
            self.address: str = sandbox.stream.seen.pod["status"].get("podIP", "")
            if _ask(sandbox, "listen", self.address) or _ask(sandbox, "call", self.address):
                raise unproven("the pod that is to be called does not listen")
            stack.pop_all()
        self.gone, self._done = sandbox.gone, threading.Event()
        self._keeper = threading.Thread(target=self._keep, args=[sandbox], daemon=True)
        self._keeper.start()

    def _keep(self, sandbox: Sandbox) -> None:
        with suppress(SandboxLostError), sandbox:
            sandbox.idle(self._done)
        self.gone.set()

    def once_cut_off(self, command: list[str]) -> list[str]:
        """A command line that fails while its pod reaches this one."""
        script = f'{_probe("call", self.address)}; [ $? = {_BLOCKED} ] && exec "$@"'
        return ["/bin/sh", "-c", script, "sh", *command]

    def close(self) -> None:
        self._done.set()
        self._keeper.join()


def prove_isolation(
    cluster: Cluster, backend: Starter, image: Image, cancel: threading.Event
) -> None:
    patiently(lambda: _put_policies(cluster), 60, cancel.is_set)
    with closing(Witness(backend, image, cancel)) as witness:
        for network, wanted, times, cause in (
            ("bridge", _REACHED, 1, "no pod reaches another here, so a policy cannot be tried"),
            ("none", _BLOCKED, 3, "this cluster accepts a NetworkPolicy, and does not enforce it"),
        ):
            options = SandboxOptions(image, network, memory=_MEMORY, role="probe")
            with greeted(backend, options, cancel) as caller:
                deadline = time.monotonic() + _SETTLE_SECONDS
                # Several in a row, since one lost packet also looks like a policy.
                while not all(
                    _ask(caller, "call", witness.address) == wanted for _ in range(times)
                ):
                    if cancel.wait(0.5) or time.monotonic() > deadline:
                        raise unproven(cause)
        if witness.gone.is_set():
            raise unproven("the pod that was called stopped listening, which proves nothing")


def _probe(verb: str, address: str) -> str:
    return shlex.join([*sandbox_program("probe"), verb, address])


def _ask(sandbox: Sandbox, verb: str, address: str) -> int:
    return sandbox.run(Command(_probe(verb, address), {}), Collector(30)).code


def _put_policies(cluster: Cluster) -> None:
    found = read_policies(cluster)
    for name, spec in found.items():
        # One that opens only the internet would pass the proof.
        if spec.get("egress") and may_select(spec.get("podSelector", {})):
            raise unproven(f"the namespace's policy {name} lets them out")
    for name in _POLICIES.keys() - found.keys():
        add_policy(cluster, name, _POLICIES[name])
