# Two workers of one consumer. Change the image and the settings, and create the secret:
#   kubectl create secret generic braidstream --from-literal PGPASSWORD=...
apiVersion: v1
kind: ServiceAccount
metadata:
  name: braidstream
  annotations:
    # Workload Identity on GKE: the Google account that may read the change stream.
    iam.gke.io/gcp-service-account: braidstream@shop.iam.gserviceaccount.com
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: braidstream
# Each is a flag of `tail` and of `doctor`.
data:
  BRAIDSTREAM_PROJECT: shop
  BRAIDSTREAM_INSTANCE: main
  BRAIDSTREAM_TABLE: orders
  BRAIDSTREAM_NAME: orders
  BRAIDSTREAM_STORE: postgres://braidstream@db.internal/streams
  BRAIDSTREAM_TO: kafka://kafka.internal:9092/orders
  # After the first start, make this resume-or-fail: a lost store must not pass for a first run.
  BRAIDSTREAM_ON_START: resume-or-new
  BRAIDSTREAM_LOG_FORMAT: json
  BRAIDSTREAM_METRICS: 0.0.0.0:9100
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: braidstream
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: braidstream}
  # A new worker joins before an old one hands over.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 10
  template:
    metadata:
      labels: {app.kubernetes.io/name: braidstream}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      serviceAccountName: braidstream
      # A service named braidstream would otherwise add BRAIDSTREAM_* variables of its own.
      enableServiceLinks: false
      # A stop takes up to 5 s for the destination, or 13 s for a bucket, and 15 s for the store.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: braidstream}
      containers:
        - name: worker
          image: braidstream:0.1.0
          args: [tail]
          envFrom:
            - configMapRef: {name: braidstream}
            - secretRef: {name: braidstream, optional: true}
          ports:
            - {name: metrics, containerPort: 9100}
          # The port opens once the store has, which a worker gives a minute.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart mends no outage of the store or of Bigtable.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # A CPU limit could throttle a worker out of its lease.
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: braidstream
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: braidstream}
