apiVersion: apps/v1
kind: Deployment
metadata:
  name: lightsage-server
  namespace: lightsage
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lightsage-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lightsage-server
    spec:
      automountServiceAccountToken: false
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
        - name: server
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
          args: [studio, serve, --host, 0.0.0.0, --no-worker]
          ports:
            - name: http
              containerPort: 8750
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: lightsage
  namespace: lightsage
spec:
  selector:
    app.kubernetes.io/name: lightsage-server
  ports:
    - port: 80
      targetPort: http
