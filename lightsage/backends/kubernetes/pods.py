"""A sandbox's pod: what is asked for, and what its status means."""

import re
from typing import Any

from kubernetes.utils.quantity import parse_quantity

from lightsage.backends.base import SandboxOptions, sandbox_program, shared_memory
from lightsage.backends.kubernetes.api import Json
from lightsage.backends.kubernetes.config import PREFIX, PodSettings
from lightsage.core.errors import SandboxLostError, out_of_memory
from lightsage.core.text import one_line

CONTAINER = "sandbox"
ROLE_LABEL, NETWORK_LABEL, OWNER_LABEL = "lightsage.role", "lightsage.network", "lightsage.owner"
METADATA_LABEL = "lightsage.metadata"
# An autoscaler would otherwise end paid work to save a node.
_STAY = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
# A mesh's sidecar would outlive the sandbox, and bring an identity with it.
NO_MESH = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}
_NEVER_PULLS = re.compile(
    r"(?i)not found|manifest unknown|unauthorized|denied|forbidden|no basic auth"
    "|InvalidImageName|ErrImageNeverPull|no match for platform"
)
# So that the runner gives up first, and can say why.
_LAST_TRY_SECONDS = 15
_PULL_REMEDY = f"Check that nodes reach the registry, and {PREFIX}PULL_SECRETS."


def manifest(name: str, labels: dict[str, str], options: SandboxOptions, own: PodSettings) -> Json:
    """It holds no variable and no command of the user's. Those travel on the stream."""
    image, memory = options.image, options.memory or 2**30
    limits = own.limits | {"memory": str(memory)}
    limits |= {"cpu": f"{round(1000 * options.cpus)}m"} if options.cpus else {}
    requests = own.requests | ({"cpu": limits["cpu"]} if options.cpus else {})
    container = {
        "name": CONTAINER,
        "image": image.reference,
        # Its argument: how long it waits for a runner that may have died by then.
        "command": [*sandbox_program("pod"), str(own.start_timeout + _LAST_TRY_SECONDS)],
        "workingDir": "/",
        "resources": {
            "requests": {
                key: min(value, limits.get(key, value), key=parse_quantity)
                for key, value in requests.items()
            },
            "limits": limits,
        },
        "securityContext": {"privileged": False, "capabilities": {"drop": ["MKNOD", "NET_RAW"]}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    platform = {"kubernetes.io/arch": image.architecture} if image.architecture else {}
    shm = {"medium": "Memory", "sizeLimit": str(shared_memory(memory))}
    spec: dict[str, Any] = {
        "containers": [container],
        "volumes": [{"name": "shm", "emptyDir": shm}],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": round(options.cleanup_seconds) + 5,
        "securityContext": {
            "runAsUser": 0,
            "runAsGroup": 0,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "nodeSelector": {"kubernetes.io/os": "linux", **platform, **own.node_selector},
        "tolerations": own.tolerations,
        "imagePullSecrets": [{"name": secret} for secret in own.pull_secrets],
    }
    spec |= {"runtimeClassName": own.runtime_class} if own.runtime_class else {}
    labels = labels | {ROLE_LABEL: options.role, NETWORK_LABEL: options.network}
    metadata = {"name": name, "labels": labels | NO_MESH, "annotations": _STAY | NO_MESH}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def container_status(pod: Json) -> Json:
    statuses = pod["status"].get("containerStatuses", ())
    return next((each for each in statuses if each["name"] == CONTAINER), {})


def state(pod: Json, name: str) -> Json | None:
    found: Json | None = container_status(pod).get("state", {}).get(name)
    return found


def _condition(pod: Json, kind: str, status: str) -> Json:
    conditions = pod["status"].get("conditions", ())
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), {})


def _said(status: Json) -> str:
    words = ": ".join(status[name] for name in ("reason", "message") if status.get(name))
    words = " ".join(words.split()).partition(" preemption: ")[0]
    return (words if len(words) < 400 else f"{words[:100]}…{words[-299:]}").rstrip(".")


def obstacle(pod: Json) -> SandboxLostError | None:
    """What keeps it from starting for now."""
    if refusal := _condition(pod, "PodScheduled", "False"):
        remedy = "Check the nodes' room, the node selector and the tolerations."
        message = f"The pod cannot be scheduled: {_said(refusal)}."
        return SandboxLostError("unschedulable", message, remedy)
    said = _said(waiting := state(pod, "waiting") or {})
    if re.search("Image|Pull|Registry", waiting.get("reason", "")):
        code = "image_unavailable" if _NEVER_PULLS.search(said) else "image_pull_failed"
        return SandboxLostError(code, f"The node cannot pull the image: {said}.", _PULL_REMEDY)
    if waiting.get("reason", "").endswith("Error"):
        return SandboxLostError("pod_failed", f"The node cannot start the pod: {said}.")
    return None


def lacks_room(error: SandboxLostError) -> bool:
    full = re.search("Insufficient|Too many pods|SchedulingGated", error.message)
    return error.code == "unschedulable" and bool(full)


def is_taken_away(pod: Json) -> bool:
    return bool(
        pod["metadata"].get("deletionTimestamp") or _condition(pod, "DisruptionTarget", "True")
    )


def death(pod: Json) -> SandboxLostError | None:
    """What ended it, or is ending it, if that was not its own supervisor."""
    ended, status = state(pod, "terminated") or {}, pod["status"]
    if cause := _condition(pod, "DisruptionTarget", "True") or (
        status.get("reason") == "Evicted" and status
    ):
        words = _said(status if status.get("message") else cause)
        return SandboxLostError("evicted", f"The sandbox's pod was evicted: {words}.")
    if ended.get("reason") == "OOMKilled" and ended.get("exitCode"):
        return out_of_memory()
    if pod["metadata"].get("deletionTimestamp"):
        return SandboxLostError("sandbox_stopped", "The sandbox's pod was deleted from outside.")
    if "ld.so" in ended.get("message", ""):
        message = f"The image cannot start the supervisor: {_said(ended)}."
        return SandboxLostError("image_unsuitable", message, "Make one with `lightsage prebuild`.")
    if status.get("phase") == "Failed" or ended.get("exitCode"):
        cause = one_line(_said(status) or f"{_said(ended)}, exit {ended.get('exitCode')}", 400)
        return SandboxLostError("sandbox_lost", f"The sandbox's pod failed: {cause}.")
    return None
