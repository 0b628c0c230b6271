# Airflow on PostgreSQL, with Spark inside the scheduler's container. It reads and writes your own bucket.
# Put the variables below in infra/.env, then: docker compose -f infra/compose.yaml up --build
name: flakypipe

x-airflow: &airflow
  build:
    context: ..
    dockerfile: infra/Dockerfile
  environment: &environment
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?use letters and digits}@postgres/airflow
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "2"
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_SECRET:?make one with openssl rand -hex 32}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET}
  volumes:
    - logs:/opt/airflow/logs
  depends_on:
    migrate:
      condition: service_completed_successfully
  restart: unless-stopped

services:
  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --username, airflow]
      interval: 5s
      retries: 12
    restart: unless-stopped

  migrate:
    <<: *airflow
    command: [db, migrate]
    depends_on:
      postgres:
        condition: service_healthy
    restart: "no"

  # Its log shows the password of the user `admin`.
  api-server:
    <<: *airflow
    command: [api-server]
    ports:
      - 127.0.0.1:8080:8080

  dag-processor:
    <<: *airflow
    command: [dag-processor]

  # Tasks run here, so only this service gets the keys.
  scheduler:
    <<: *airflow
    command: [scheduler, --skip-serve-logs]
    environment:
      <<: *environment
      AIRFLOW_CONN_FLAKYPIPE_SPARK: '{"conn_type": "spark", "host": "local[*]"}'
      AIRFLOW_CONN_FLAKYPIPE: >-
        {"conn_type": "generic", "extra": {
        "source": "${FLAKYPIPE_SOURCE:?an s3 prefix}",
        "warehouse": "${FLAKYPIPE_WAREHOUSE:?an s3 prefix}",
        "endpoint_url": "${AWS_ENDPOINT_URL:-}",
        "region_name": "${AWS_DEFAULT_REGION:-us-east-1}",
        "spark_conf": {"spark.driver.memory": "${SPARK_MEMORY:-6g}"}}}
      # With no value here, these are passed on only where they are set. Without keys, the machine's role is used.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      FLAKYPIPE_ANONYMIZATION_KEY:

volumes:
  database:
  logs:
