# A server and its workers. An overlay sets the image, and makes the Secret `lightsage`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - rbac.yaml
  - server.yaml
  - worker.yaml
configMapGenerator:
  - name: lightsage
    namespace: lightsage
    literals:
      - LIGHTSAGE_BACKEND=kubernetes
      - LIGHTSAGE_KUBERNETES_NAMESPACE=lightsage-sandboxes
