apiVersion: v1
kind: ServiceAccount
metadata:
  name: lightsage-worker
  namespace: lightsage
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lightsage-worker
  namespace: lightsage-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, delete, deletecollection]
  # A WebSocket opens with GET, and newer clusters ask for create too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, create]
  # Our policy against the metadata service must not widen one of a network plugin's own.
  - apiGroups:
      [cilium.io, crd.projectcalico.org, projectcalico.org, networking.gke.io, networking.k8s.aws]
    resources:
      [ciliumnetworkpolicies, networkpolicies, fqdnnetworkpolicies, applicationnetworkpolicies]
    verbs: [list]
  # Only for `doctor`.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lightsage-worker
  namespace: lightsage-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lightsage-worker
subjects:
  - kind: ServiceAccount
    name: lightsage-worker
    namespace: lightsage
---
# Nor one that holds for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lightsage-worker
rules:
  - apiGroups:
      - cilium.io
      - crd.projectcalico.org
      - projectcalico.org
      - crd.antrea.io
      - networking.k8s.aws
      - policy.networking.k8s.io
    resources:
      - ciliumclusterwidenetworkpolicies
      - globalnetworkpolicies
      - clusternetworkpolicies
      - baselineadminnetworkpolicies
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lightsage-worker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lightsage-worker
subjects:
  - kind: ServiceAccount
    name: lightsage-worker
    namespace: lightsage
