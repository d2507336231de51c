apiVersion: apps/v1
kind: Deployment
metadata:
  name: lightsage-worker
  namespace: lightsage
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lightsage-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lightsage-worker
    spec:
      serviceAccountName: lightsage-worker
      # On SIGTERM it finishes its attempts. Keep this above your longest --timeout.
      terminationGracePeriodSeconds: 3600
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: tmp
          emptyDir: {}
      containers:
        - name: worker
          image: lightsage
          envFrom:
            - configMapRef:
                name: lightsage
            - secretRef:
                name: lightsage
          volumeMounts:
            - name: tmp
              mountPath: /tmp
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args: [studio, worker, --concurrency, "100", --pulse, /tmp/pulse]
          startupProbe:
            exec:
              command: [test, -e, /tmp/pulse]
            periodSeconds: 2
            failureThreshold: 150
          # A worker waits ten minutes for its database, and must not be killed for that.
          livenessProbe:
            exec:
              command: [sh, -c, "find /tmp/pulse -mmin -15 | grep -q ."]
            periodSeconds: 60
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 4Gi}
