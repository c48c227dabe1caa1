# A whole pipeline on one machine: `docker compose -f deploy/compose/compose.yaml up --build`.
# Nothing here has a password, so every port is published on loopback only.
name: ksharp

x-service: &service
  image: ksharp-compose
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 60s
  depends_on:
    topic: {condition: service_completed_successfully}
  # Any setting goes here, as its KSHARP_* variable.
  environment: &settings
    KSHARP_BOOTSTRAP_SERVERS: kafka:19092
    KSHARP_TOPIC: vectors
    KSHARP_FORMAT: json
    KSHARP_FIELD: embedding
    KSHARP_K: "8"
    KSHARP_DIM: "16"
    KSHARP_MODEL_BY: key
    KSHARP_HALF_LIFE: 5m
    KSHARP_FLUSH_INTERVAL: 2s
    KSHARP_EMIT_INTERVAL: 5s
    KSHARP_TIERS: ${TIERS:-1}
    KSHARP_THREADS: "1"
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 10s
    start_period: 30s

services:
  kafka:
    image: &kafka apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,SERVICES://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      # With one broker, no transaction can start until these are 1.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      # The source never stops, and would fill the disk.
      KAFKA_LOG_RETENTION_HOURS: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      retries: 12

  topic:
    image: *kafka
    depends_on:
      kafka: {condition: service_healthy}
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic vectors --partitions 4

  source:
    <<: *service
    entrypoint: [python, /source.py]
    volumes: ["./source.py:/source.py:ro"]
    healthcheck: {disable: true}
    stop_signal: SIGINT

  worker:
    <<: *service
    command: [worker]
    deploy: {replicas: 2}

  # TIERS=2 docker compose --profile tiers up
  worker-2:
    <<: *service
    command: [worker, --tier, "2"]
    profiles: [tiers]

  merger:
    <<: *service
    build: ../.. # for all of them
    command: [merger]

  labeller:
    <<: *service
    command: [label]

  report:
    <<: *service
    command: [report, --serve, --listen, "0.0.0.0:8484"]
    ports: ["127.0.0.1:8484:8484"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8484))"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/ksharp/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/ksharp/dashboard.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../helm/ksharp/files/dashboard.json:/etc/grafana/ksharp/dashboard.json:ro
