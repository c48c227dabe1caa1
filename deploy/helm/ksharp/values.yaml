# Required:
#   bootstrapServers: kafka:9092
#   topic: vectors
#   k: 100 # or auto, with settings.max-k as its limit
#   dim: 128

# Any other setting, under its flag's name. Every service gets them all.
#   format: json
#   field: embedding
#   half-life: 6h
#   kafka-option: [client.rack=a]
settings: {}

# For settings.embed, a Hugging Face name or an absolute path. `dim` must then be the model's.
embed:
  sizeMiB: null # of its ONNX and tokenizer files together, which the memory follows from
  # Mounted read-only at /models, such as {persistentVolumeClaim: {claimName: models}}.
  volume: {}

# Settings that come from existing Secrets, each as {name: SECRET, key: KEY}.
secrets:
  # Mounted, and the setting gets the file's path: tls-ca, tls-cert, sasl-password-file, ...
  files: {}
  # Passed by value: sasl-username, sasl-password, tls-key-password, ...
  env: {}

image:
  repository: ksharp
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# A role's `cpu` and `memory` are its limits, and also its requests unless `requests` sets lower
# ones, such as {cpu: 100m, memory: 300Mi}. With no `cpu`, a pod requests 250m and may use 1.
# With no `memory`, it follows from k, dim and the settings.
worker:
  replicas: 2
  cpu: null
  memory: null
  requests: {}
merger:
  standby: false
  cpu: null
  memory: null
  requests: {}
labeller:
  replicas: null # 1 if a setting needs labellers, such as outliers or baseline-by; else 0
  cpu: null
  memory: null
  requests: {}
  lagThreshold: null # for KEDA, in place of keda.lagThreshold
# The live report. It has no login and shows example texts, so it gets a ClusterIP Service and a
# network policy that admits only `from`. `kubectl port-forward` needs no entry there.
report:
  enabled: false
  from: [] # such as [{podSelector: {matchLabels: {app: login-proxy}}}]
  cpu: null
  memory: null # the merger's, whose state it reads
  requests: {}
# Further tiers of workers between `worker` and the merger, such as [{replicas: 4}].
tiers: []

pod:
  annotations: {}
  labels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  env: [] # further variables, as Kubernetes writes them
  # Set to null where the platform picks the user, as OpenShift does.
  user: 10001
  listenHost: 0.0.0.0 # "[::]" in an IPv6 cluster
  terminationGracePeriodSeconds: 60

serviceAccount:
  annotations: {} # such as the IAM role for MSK

# Scale workers and labellers on their lag, from `replicas` up.
keda:
  enabled: false
  maxReplicas: 8
  # Records for each replica. By default two chunks for workers and 10,000 for labellers;
  # with settings.embed, 5,000 and 1,000.
  lagThreshold: null
  # For OAUTHBEARER, AWS_MSK_IAM or credentials in kafka-config: a TriggerAuthentication of your
  # own, and any further trigger metadata.
  authenticationRef: ""
  metadata: {}

# For a Strimzi cluster whose operators watch the release's namespace.
strimzi:
  cluster: ""
  topics:
    enabled: false
    replicas: 3
    partitions: 12 # of the labels topic, and of each further tier's input
  user:
    enabled: false
    authentication: scram-sha-512 # or tls

# For the Prometheus Operator. `labels` are what its selectors ask for.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
  overrides: {} # such as {KsharpStaleCenters: {for: 2h}, KsharpDrift: {enabled: false}}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # Who may read the metrics port.
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Open beside DNS and the ports in bootstrapServers and in any URL among the settings.
  egressPorts: []
