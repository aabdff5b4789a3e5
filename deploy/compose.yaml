# The whole stack on one machine, published on loopback only:
#
#   export GROUNDWIRE_API_KEY=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build
name: groundwire

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # A client is sent on to the advertised address, so the host and the containers need one each.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 30s
      start_period: 2m
      start_interval: 3s

  groundwire:
    image: groundwire:0.1.0
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    ports: ["127.0.0.1:8400:8400"]
    environment:
      GROUNDWIRE_KAFKA: kafka:19092
      GROUNDWIRE_API_KEY_FILE: /run/secrets/api_key
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces
    secrets: [api_key]
    volumes: [models:/models]
    shm_size: 512m
    init: true
    stop_grace_period: 1m
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      kafka: {condition: service_healthy}

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    # Its page, and OTLP for a chat product on the host.
    ports: ["127.0.0.1:16686:16686", "127.0.0.1:4318:4318"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [api_key]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/groundwire.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/groundwire.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/groundwire.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/groundwire.json:ro

secrets:
  api_key: {environment: GROUNDWIRE_API_KEY}

volumes:
  kafka:
  models:
