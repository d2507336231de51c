# Whoever can make a pod in a namespace can read its Secrets, so sandboxes have one of their own.
apiVersion: v1
kind: Namespace
metadata:
  name: lightsage
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: lightsage-sandboxes
  labels:
    # Not restricted: the supervisor is root in its container, and agents use sudo.
    pod-security.kubernetes.io/enforce: baseline
