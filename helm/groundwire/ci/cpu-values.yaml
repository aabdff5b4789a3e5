# The least that works: one worker with two cores, and a Kafka without TLS.
kafka:
  brokers: kafka.kafka.svc:9092

deployments:
  analyzer: {minReplicas: 1, maxReplicas: 4, cpus: 0.5}
  entailment: {minReplicas: 1, maxReplicas: 4, cpus: 0.5}
  aligner: {minReplicas: 1, maxReplicas: 2, cpus: 0.25}
  ingress: {minReplicas: 1, maxReplicas: 2}

workers:
  cpu:
    minReplicas: 1
    maxReplicas: 4
    minAvailable: 0
    resources:
      limits: {cpu: "2", memory: 12Gi}

settings:
  cache_megabytes: 2048
