"""Network policies: ours, and those of others. They add up, so any may widen another."""

import json
from collections.abc import Iterator

from lightsage.backends.base import RUN_LABEL, WORKER_LABEL
from lightsage.backends.kubernetes.api import ApiError, Cluster, Json
from lightsage.backends.kubernetes.pods import (
    METADATA_LABEL,
    NETWORK_LABEL,
    NO_MESH,
    OWNER_LABEL,
    ROLE_LABEL,
)

_LABELS = (RUN_LABEL, WORKER_LABEL, ROLE_LABEL, NETWORK_LABEL, OWNER_LABEL, *NO_MESH)
# The kinds that a NetworkPolicy can widen. deploy/kubernetes/rbac.yaml has them too.
PLUGIN_KINDS = {
    "cilium.io": ("ciliumnetworkpolicies", "ciliumclusterwidenetworkpolicies"),
    "crd.projectcalico.org": ("networkpolicies", "globalnetworkpolicies"),
    "projectcalico.org": ("networkpolicies", "globalnetworkpolicies"),
    "crd.antrea.io": ("clusternetworkpolicies",),
    "networking.gke.io": ("fqdnnetworkpolicies",),
    "networking.k8s.aws": ("applicationnetworkpolicies", "clusternetworkpolicies"),
    "policy.networking.k8s.io": ("baselineadminnetworkpolicies", "clusternetworkpolicies"),
}


def read_policies(cluster: Cluster) -> dict[str, Json]:
    found = cluster.call("GET", "networkpolicies")["items"]
    return {policy["metadata"]["name"]: policy["spec"] for policy in found}


def add_policy(cluster: Cluster, name: str, spec: Json) -> None:
    try:
        cluster.call("POST", "networkpolicies", {"metadata": {"name": name}, "spec": spec})
    except ApiError as error:
        if error.status != 409:  # Another run was first.
            raise


def may_select(selector: Json, network: str = "none") -> bool:
    """Of our labels, only the network's value is the same in all such pods."""
    ours = _LABELS if network == "none" else (*_LABELS, METADATA_LABEL)

    def fits(key: str, operator: str, values: list[str]) -> bool:
        if key == NETWORK_LABEL and operator in ("In", "NotIn"):
            return (network in values) == (operator == "In")
        return operator != "DoesNotExist" if key in ours else operator in ("NotIn", "DoesNotExist")

    rules = [(key, "In", [value]) for key, value in selector.get("matchLabels", {}).items()]
    rules += [
        (e["key"], e["operator"], e.get("values", [])) for e in selector.get("matchExpressions", ())
    ]
    return all(fits(*rule) for rule in rules)


def plugin_egress_policies(cluster: Cluster) -> Iterator[str]:
    """Their names. Each plugin has its own selectors, so any is taken to select our pods."""
    for path in _plugin_paths(cluster):
        for policy in cluster.call("GET", path)["items"]:
            if '"egress' in json.dumps([policy.get("spec"), policy.get("specs")]).lower():
                yield policy["metadata"]["name"]


def _plugin_paths(cluster: Cluster) -> Iterator[str]:
    """Asked for, since a kind that does not exist is refused just like one we may not read."""
    groups = {group["name"]: group["versions"] for group in cluster.call("GET", "/apis")["groups"]}
    if "crd.projectcalico.org" in groups:  # The other is then a view of it.
        groups.pop("projectcalico.org", None)
    for group, kinds in PLUGIN_KINDS.items():
        for version in groups.get(group, ()):
            root = f"/apis/{version['groupVersion']}"
            for kind in cluster.call("GET", root)["resources"]:
                if kind["name"] in kinds:
                    scope = f"/namespaces/{cluster.namespace}" if kind["namespaced"] else ""
                    yield f"{root}{scope}/{kind['name']}"
