# Production: shared GPUs, models on a volume, a secured Kafka, and every optional part.
model:
  profile: large
  bundle: /models/bundles/large
  existingClaim: groundwire-models
  offline: true

kafka:
  brokers: kafka-0.kafka.svc:9093,kafka-1.kafka.svc:9093
  tls:
    ca: {existingSecret: kafka-ca}
  sasl:
    existingSecret: kafka-user

tenants: {existingSecret: groundwire}

judge:
  url: http://llm.llm.svc:8000/v1
  model: judge
  apiKey: {existingSecret: groundwire}

review:
  enabled: true

# An Analyzer, an Entailment and an Aligner replica fill one GPU of 24 GB.
deployments:
  analyzer: {minReplicas: 2, maxReplicas: 8, cpus: 2, gpus: 0.6}
  entailment: {minReplicas: 2, maxReplicas: 8, cpus: 1, gpus: 0.25}
  aligner: {minReplicas: 2, maxReplicas: 8, cpus: 1, gpus: 0.15}

settings:
  # Ray does not limit a replica's GPU memory, and the default would depend on who loads first.
  cache_megabytes: 10000
  partitions: 24

workers:
  cpu:
    minReplicas: 0
    maxReplicas: 2
    minAvailable: 0
  gpu:
    enabled: true
    nodeSelector: {nvidia.com/gpu.present: "true"}

otlp:
  endpoint: http://otel-collector.observability.svc:4318
  sampleRatio: 0.05
  headers: {existingSecret: otlp}

networkPolicy:
  httpFrom:
    - namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: [chat, ingress, monitoring]}

podMonitor:
  enabled: true

ingress:
  enabled: true
  host: groundwire.example.com
  tlsSecret: groundwire-tls
