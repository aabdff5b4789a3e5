# Build the images from deploy/Dockerfile and push them to your registry.
image:
  repository: groundwire
  # Empty: the chart's appVersion. GPU workers use cudaTag, which is by default the tag with -cuda.
  tag: ""
  cudaTag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

model:
  # small, fast, large or paper. Without `bundle`, the bundle that the image ships for this profile is used.
  profile: small
  # A bundle's folder, as the pods see it. The model volume is at /models.
  bundle: ""
  # A claim that all pods can mount. Empty: each pod downloads the base models into an emptyDir.
  existingClaim: ""
  # Download nothing: the claim is mounted read-only, and its hub/ folder holds the base models.
  offline: false

kafka:
  # HOST:PORT, or several with commas between. Topics and the group are under `settings`.
  brokers: kafka:9092
  tls:
    # Either Secret turns TLS on too.
    enabled: false
    # Authorities to trust in place of the system's.
    ca: {existingSecret: "", key: ca.crt}
    clientCertificate: {existingSecret: "", certificateKey: tls.crt, keyKey: tls.key}
  sasl:
    # SCRAM-SHA-512, SCRAM-SHA-256, PLAIN, OAUTHBEARER or AWS_MSK_IAM. The last two turn TLS on.
    mechanism: SCRAM-SHA-512
    # The user and password, or an OAuth client's id and secret. A Secret turns SASL on.
    existingSecret: ""
    # Empty: read from the Secret.
    username: ""
    usernameKey: username
    passwordKey: password
    oauth:
      # Where the client's id and secret get a token, and the scope to ask for.
      tokenUrl: ""
      scope: ""
      # In place of tokenUrl: send the pod's service account token, made for this audience.
      audience: ""
      # As in logicalCluster=lkc-1,identityPoolId=pool-1.
      extensions: ""
    # For AWS_MSK_IAM. The role is that of serviceAccountName.
    awsRegion: ""

# The key that HTTP callers and Prometheus must send. The pods do not start without it.
apiKey: {existingSecret: groundwire, key: api-key}
# The key of the LLM behind the proxy (`settings.upstream`). Empty: each caller's own is passed on.
upstreamApiKey: {existingSecret: "", key: upstream-api-key}
# More keys, each with a policy of its own: the TOML file of `groundwire serve --tenants`.
tenants: {existingSecret: "", key: tenants.toml}

# An OpenAI-compatible LLM that settles the doubtful sentences. They are sent to it, with their evidence.
judge:
  # As in http://llm:8000/v1. Empty: no judge. judge_share, judge_seconds and judge_calls are under `settings`.
  url: ""
  model: ""
  apiKey: {existingSecret: "", key: judge-api-key}

# Keeps streams, with their text, for review. The Review replica and its volume are in the head pod.
review:
  enabled: false
  # Empty: the chart makes a claim, which `helm uninstall` leaves. It must be ReadWriteOnce, and not on NFS.
  existingClaim: ""
  storageClassName: ""
  # Twice the setting review_megabytes, which leaves room for SQLite's journal.
  size: 2Gi

port: 8400

# Any other setting of docs/settings.md, by name, as in `idle_seconds: 300`.
settings: {}

# Ray Serve's replicas. `cpus` and `gpus` are for each replica; replicas whose `gpus` add up to 1 share a GPU.
deployments:
  analyzer: {minReplicas: 2, maxReplicas: 6, cpus: 2, gpus: 0}
  entailment: {minReplicas: 2, maxReplicas: 6, cpus: 1, gpus: 0}
  aligner: {minReplicas: 2, maxReplicas: 4, cpus: 0.5, gpus: 0}
  # Runs only with a profile that has an observer of its own: paper.
  observer: {minReplicas: 1, maxReplicas: 4, cpus: 1, gpus: 0}
  ingress: {minReplicas: 2, maxReplicas: 4}

# The head runs no model. It imports torch once, to read the bundle.
head:
  resources:
    requests: {cpu: "1", memory: 4Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Pods, which Ray's autoscaler adds when replicas find no room. Ray takes its cores from `limits.cpu`.
workers:
  cpu:
    enabled: true
    minReplicas: 2
    maxReplicas: 8
    # The disruption budget. At minReplicas or above, it stops the draining of nodes.
    minAvailable: 1
    resources:
      limits: {cpu: "4", memory: 16Gi}
    nodeSelector: {}
    tolerations: []
    affinity: {}
  gpu:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    minAvailable: 1
    resources:
      limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
    nodeSelector: {}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    affinity: {}
    runtimeClassName: ""

# How long a worker stays after its last replica has gone.
workerIdleSeconds: 300
# How long a pod that is told to stop may take to finish its requests and hand its partitions over.
# The setting shutdown_seconds is 30 s less, and at least half of this.
drainSeconds: 60

otlp:
  # As in http://otel-collector:4318. Empty: nothing is exported.
  endpoint: ""
  protocol: http/protobuf
  # Jaeger takes only traces.
  signals: [traces, metrics, logs]
  # Of the streams that come without a sampling decision in their traceparent.
  sampleRatio: 1
  # The value of OTEL_EXPORTER_OTLP_HEADERS.
  headers: {existingSecret: "", key: headers}

networkPolicy:
  enabled: true
  # Where the KubeRay operator runs. If this is wrong, the service is never deployed.
  operatorNamespace: kuberay-system
  # NetworkPolicy peers that may call the HTTP port, Prometheus among them. Empty: all.
  httpFrom: []

podMonitor:
  enabled: false
  interval: 15s
  labels: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

# For every Ray pod.
podAnnotations: {}
priorityClassName: ""
# An existing account, as for a cloud role. KubeRay gives it the autoscaler's rights; only the head mounts its token.
serviceAccountName: ""
extraEnv: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
