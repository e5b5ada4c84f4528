# Required: the text of a settings file (--set-file settings=shop.yaml), or the same as a mapping.
# The chart adds `http`, and keeps `data_dir` on its own volume.
settings: null

image:
  repository: topstream
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# false: one workload, `worker`, runs every role. true: `count`, `merge` and `serve` are a workload each.
split: false

# A worker uses about one core. `maxReplicas` applies under KEDA, where `replicas` is the least.
worker:
  replicas: 1
  maxReplicas: 8
  resources: &resources
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
count:
  replicas: 2
  maxReplicas: 8
  resources: *resources
merge:
  replicas: 1
  maxReplicas: 4
  resources: *resources
serve:
  replicas: 2
  resources: *resources

# The token for the API and /metrics. The chart makes one at the first install, and keeps it.
token:
  enabled: true
  existingSecret: ""
  key: token

# Variables for ${NAME} in the settings, and volumes for TLS files, as a container and a pod spell them.
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []

host: 0.0.0.0 # "[::]" where pods have IPv6 only
logFormat: json

service:
  type: ClusterIP
  port: 6066
  annotations: {}

# A volume for each pod that keeps a pane store. Without one, a new pod rebuilds its store from Kafka.
persistence:
  enabled: false
  size: 10Gi
  storageClass: ""

# /healthz also fails while Kafka is down, which no restart mends. So a restart waits for ten minutes.
livenessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 60}
readinessProbe: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}
# The last flush and leaving the groups can take 20 s.
terminationGracePeriodSeconds: 45

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # Who may connect. Prometheus has to be among them.
  from: [{podSelector: {}}]
  # Rules for the brokers and the registry, to which DNS is added. Empty: pods may connect anywhere.
  egress: []

keda:
  enabled: false
  # The lag that one replica may have, in records.
  lagThreshold: {count: 2000000, merge: 2000}
  # KEDA has its own Kafka client: a TriggerAuthentication for it, and more of its triggers' metadata.
  authenticationRef: {}
  metadata: {}
