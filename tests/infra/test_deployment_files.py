"""What can be checked of the container files without a Docker engine."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.environment import PROJECT

VARIABLES = {
    "POSTGRES_PASSWORD": "p",
    "AIRFLOW_SECRET": "s",
    "FLAKYPIPE_SOURCE": "s3://ci/source",
    "FLAKYPIPE_WAREHOUSE": "s3://ci/warehouse",
    "FLAKYPIPE_ANONYMIZATION_KEY": "k",
}


def test_the_image_has_the_pinned_airflow_and_copies_files_that_exist():
    dockerfile = (PROJECT / "infra/Dockerfile").read_text()
    [version] = re.findall(r"^FROM apache/airflow:slim-([\d.]+)-", dockerfile, re.MULTILINE)
    assert f"apache-airflow=={version}" in (PROJECT / "constraints.txt").read_text().split()
    copied = [name for line in dockerfile.splitlines() if line.startswith("COPY") for name in line.split()[2:-1]]
    assert {(PROJECT / name).exists() for name in copied} == {True}


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose, which `make tools` installs")
def test_compose_accepts_the_file_and_only_the_scheduler_has_the_key():
    command = ["docker-compose", "--file", PROJECT / "infra/compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env=os.environ | VARIABLES))["services"]
    connection = json.loads(services["scheduler"]["environment"]["AIRFLOW_CONN_FLAKYPIPE"])
    assert connection["extra"]["warehouse"] == "s3://ci/warehouse"
    assert [name for name, each in services.items() if "FLAKYPIPE_ANONYMIZATION_KEY" in each["environment"]] == [
        "scheduler"
    ]
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", [])] == ["127.0.0.1"]
