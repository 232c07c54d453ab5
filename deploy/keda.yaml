# Workers that scale on the queue's depth. The Secret `seatrial-worker` holds their variables.
# See docs/team/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: seatrial-worker
spec:
  selector:
    matchLabels: {app: seatrial-worker}
  template:
    metadata:
      labels: {app: seatrial-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service named seatrial-redis would else add variables that look like ours.
      hostUsers: false # Kubernetes allows an unmasked /proc only so.
      terminationGracePeriodSeconds: 150 # Trials under way finish first.
      containers:
        - name: worker
          image: registry.example.com/seatrial:0.1.0
          args: [worker, --concurrency, "16"]
          envFrom:
            - secretRef: {name: seatrial-worker}
          ports:
            - {name: monitor, containerPort: 9321}
          startupProbe:
            httpGet: {path: /health, port: monitor}
            timeoutSeconds: 6
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /health, port: monitor}
            timeoutSeconds: 6
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: seatrial-worker
spec:
  scaleTargetRef:
    name: seatrial-worker
  minReplicaCount: 1 # Workers also gate runs, and take up lost jobs.
  maxReplicaCount: 20
  triggers:
    - type: postgresql
      metadata:
        connectionFromEnv: SEATRIAL_STORE
        query: SELECT coalesce(sum(greatest(size, 1)), 0) FROM queue_batches
        targetQueryValue: "64" # Trials a worker: four rounds of its concurrency.
