# Airflow with Java and flakypipe. Build from the repository's root: docker build -f infra/Dockerfile -t flakypipe .
FROM apache/airflow:slim-3.3.2-python3.11

USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

USER airflow
COPY --chown=airflow:root pyproject.toml constraints.txt README.md /tmp/flakypipe/
COPY --chown=airflow:root flakypipe /tmp/flakypipe/flakypipe
COPY --chown=airflow:root jobs /tmp/flakypipe/jobs
COPY --chown=airflow:root dags /tmp/flakypipe/dags
RUN pip install --no-cache-dir --constraint /tmp/flakypipe/constraints.txt \
        "/tmp/flakypipe[airflow]" "apache-airflow[postgres]" psycopg2-binary asyncpg \
    && rm -rf /tmp/flakypipe
COPY --chown=airflow:root dags/flakypipe_dags.py /opt/airflow/dags/
