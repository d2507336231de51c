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
