"""Cuts pods off from the network, and proves it. A cluster may accept a policy and ignore it."""

import shlex
import threading
import time
from dataclasses import replace
from functools import partial

from lightsage.backends.base import (
    RUN_LABEL,
    WORKER_LABEL,
    Backend,
    Image,
    SandboxOptions,
    sandbox_program,
)
from lightsage.backends.commands import Collector, Command
from lightsage.backends.kubernetes.api import ApiError, Cluster, Json, patiently
from lightsage.backends.kubernetes.pods import NETWORK_LABEL, NO_MESH, OWNER_LABEL, ROLE_LABEL
from lightsage.backends.kubernetes.stream import PodStream
from lightsage.backends.sandbox import Sandbox, greeted
from lightsage.core.errors import SandboxLostError

# A policy takes a moment to reach the nodes.
_SETTLE_SECONDS = 10
_REACHED, _BLOCKED = 0, 10
_POLICIES: dict[str, Json] = {
    "lightsage-no-network": {
        "podSelector": {"matchLabels": {NETWORK_LABEL: "none"}},
        "policyTypes": ["Ingress", "Egress"],
    },
    # Or a namespace that denies all ingress would leave nothing to prove it with.
    "lightsage-witness": {
        "podSelector": {"matchLabels": {ROLE_LABEL: "witness"}},
        "policyTypes": ["Ingress"],
        "ingress": [
            {
                "from": [
                    {
                        "podSelector": {
                            "matchExpressions": [{"key": ROLE_LABEL, "operator": "Exists"}]
                        }
                    }
                ]
            }
        ],
    },
}


def _unproven(cause: str) -> SandboxLostError:
    remedy = "Use a network plugin that enforces NetworkPolicy, or run with the network open."
    return SandboxLostError("network_not_enforced", f"Pods cannot be cut off: {cause}.", remedy)


def prove_isolation(
    cluster: Cluster, backend: Backend, image: Image, cancel: threading.Event
) -> None:
    _put_policies(cluster)
    open_pod = SandboxOptions(image, "bridge", memory=2**28, role="probe")
    with greeted(backend, replace(open_pod, role="witness"), cancel) as witness:
        assert isinstance(witness.stream, PodStream) and witness.stream.seen.pod
        address = witness.stream.seen.pod["status"].get("podIP", "")
        _ask(witness, "listen", address)
        for network, wanted, times, cause in (
            ("bridge", _REACHED, 1, "no pod reaches another here, so a policy cannot be tried"),
            ("none", _BLOCKED, 3, "this cluster accepts a NetworkPolicy, and does not enforce it"),
        ):
            with greeted(backend, replace(open_pod, network=network), cancel) as caller:
                deadline = time.monotonic() + _SETTLE_SECONDS
                # Several in a row, since one lost packet also looks like a policy.
                while not all(_ask(caller, "call", address) == wanted for _ in range(times)):
                    if cancel.wait(0.5) or time.monotonic() > deadline:
                        raise _unproven(cause)
        if _ask(witness, "call", address) != _REACHED:
            raise _unproven("the pod that was called stopped listening, which proves nothing")


def _ask(sandbox: Sandbox, *arguments: str) -> int:
    script = shlex.join([*sandbox_program("probe"), *arguments])
    return sandbox.run(Command(script, {}), Collector(30)).code


def _put_policies(cluster: Cluster) -> None:
    found = patiently(partial(cluster.call, "GET", "networkpolicies"), 60)["items"]
    for policy in found:
        # Policies add up, and one that opens only the internet would pass the proof.
        if policy["spec"].get("egress") and may_select(policy["spec"].get("podSelector", {})):
            name = policy["metadata"]["name"]
            raise _unproven(f"the namespace's policy {name} lets them out")
    for name in _POLICIES.keys() - {policy["metadata"]["name"] for policy in found}:
        policy = {"metadata": {"name": name}, "spec": _POLICIES[name]}
        try:
            patiently(partial(cluster.call, "POST", "networkpolicies", policy), 60)
        except ApiError as error:
            if error.status != 409:
                raise


def may_select(selector: Json) -> bool:
    """Of our labels, only the network's value is the same in all pods that are cut off."""

    def fits(key: str, operator: str, values: list[str]) -> bool:
        if key == NETWORK_LABEL and operator in ("In", "NotIn"):
            return ("none" in values) == (operator == "In")
        ours = key in (RUN_LABEL, WORKER_LABEL, ROLE_LABEL, NETWORK_LABEL, OWNER_LABEL, *NO_MESH)
        return operator != "DoesNotExist" if ours else operator in ("NotIn", "DoesNotExist")

    rules = [(key, "In", [value]) for key, value in selector.get("matchLabels", {}).items()]
    rules += [
        (e["key"], e["operator"], e.get("values", [])) for e in selector.get("matchExpressions", ())
    ]
    return all(fits(*rule) for rule in rules)
