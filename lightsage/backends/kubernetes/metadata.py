"""Keeps open pods from a cloud's metadata service, which hands out the node's credentials."""

import threading
import time
from collections.abc import Callable
from ipaddress import ip_address, ip_network

from lightsage.backends.kubernetes.api import ApiError, Cluster, Json
from lightsage.backends.kubernetes.pods import METADATA_LABEL
from lightsage.backends.kubernetes.policies import (
    add_policy,
    may_select,
    plugin_egress_policies,
    read_policies,
)

_NAME, _BLOCKED = "lightsage-no-metadata", {METADATA_LABEL: "blocked"}
# An administrator may add a policy during a run.
_FRESH_SECONDS = 5
_ADDRESSES = (
    *("169.254.169.254", "fe80::a9fe:a9fe"),  # Most clouds; OpenStack.
    *("fd00:ec2::254", "169.254.170.23", "fd00:ec2::23"),  # AWS, and its pod identities.
    *("169.254.169.252", "fd20:ce::254"),  # Google.
    *("168.63.129.16", "100.100.100.200", "169.254.0.23"),  # Azure, Alibaba, Tencent.
    *("fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1"),  # Oracle, Akamai.
    *("169.254.42.42", "fd00:42::42"),  # Scaleway.
)
# In halves, since Amazon's plugin mixes up two rules for one block, and DNS has the whole.
_EVERYWHERE = ("0.0.0.0/1", "128.0.0.0/1", "::/1", "8000::/1")


def _without_metadata(block: str) -> Json:
    inside = [str(ip_network(each)) for each in _ADDRESSES if ip_address(each) in ip_network(block)]
    return {"ipBlock": {"cidr": block, "except": inside}}


_POLICY = {
    "podSelector": {"matchLabels": _BLOCKED},
    "policyTypes": ["Egress"],
    "egress": [
        {"to": [_without_metadata(block) for block in _EVERYWHERE]},
        {"to": [{"namespaceSelector": {}}]},  # On Cilium, no block matches a pod.
        # A resolver may be on the node, or at the metadata service's own address.
        {"ports": [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")]},
    ],
}


class MetadataGuard:
    def __init__(self, cluster: Cluster, say: Callable[[str], None]) -> None:
        self._cluster, self._say = cluster, say
        self._lock = threading.Lock()
        self._stale_at = 0.0
        self._obstacle: str | None = None

    def labels(self) -> dict[str, str]:
        """For the next open pod."""
        with self._lock:
            if time.monotonic() >= self._stale_at:
                self._obstacle = self._put_policy()
                self._stale_at = time.monotonic() + _FRESH_SECONDS
            if self._obstacle:
                self._say(f"Pods may reach a cloud's metadata service. {self._obstacle}")
            return {} if self._obstacle else _BLOCKED

    def _put_policy(self) -> str | None:
        """Or says why not. Ours allows nearly all, so it would undo any other on egress."""
        try:
            found = read_policies(self._cluster)
            others = [name for name, spec in found.items() if name != _NAME and _governs(spec)]
            if other := next(iter(others or plugin_egress_policies(self._cluster)), None):
                return f"Ours would widen the network policy {other}, so block it there."
            if _NAME not in found:
                add_policy(self._cluster, _NAME, _POLICY)
        except ApiError as error:
            if error.is_passing:
                raise
            return f"Blocking it needs the rights in deploy/kubernetes/rbac.yaml: {error.cause}."
        return None


def _governs(spec: Json) -> bool:
    return "Egress" in spec["policyTypes"] and may_select(spec.get("podSelector", {}), "bridge")
