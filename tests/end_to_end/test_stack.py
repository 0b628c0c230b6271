"""A triggered nightly run on the local stack: SeaweedFS, a Spark cluster and Airflow's scheduler."""

import ipaddress
import json
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from flakypipe.pipeline.night import STAGES
from flakypipe.tables.judged import FAILURES
from flakypipe.warehouse import Warehouse
from infra.stack import ANONYMIZATION_KEY, BUCKET
from tests.support.delta import delta_rows
from tests.support.environment import PROJECT
from tests.support.pipeline import published_tables, run_pipeline
from tests.support.processes import still_alive
from tests.support.s3 import copy_to

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS (`weed`), which `make tools` installs"),
]

# Apart from the defaults, so that a stack that is already running does no harm.
PORTS = ("--s3-port=18333", "--spark-port=17077", "--airflow-port=18080")


def airflow(*arguments):
    return subprocess.run(["airflow", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def listening_on(processes):
    hosts = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            hosts |= {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
    return {ipaddress.ip_address(host.removeprefix("::ffff:")) for host in hosts}


def executors_with_tasks(event_log):
    """The job's name, and how many. Each worker has one core, and so one executor."""
    events = [json.loads(line) for line in event_log.read_text().splitlines()]
    [name] = (event["App Name"] for event in events if "App Name" in event)
    return name, len({event["Task Info"]["Executor ID"] for event in events if "Task Info" in event})


def test_a_triggered_run_publishes_what_a_local_run_does(local_run, tmp_path, monkeypatch):
    expected = run_pipeline(local_run.source, tmp_path / "local", local_run.as_of, anonymization_key=ANONYMIZATION_KEY)
    # The scheduled run for yesterday could otherwise go first, and the triggered one would then be skipped.
    monkeypatch.setenv("AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE", "false")
    (events := tmp_path / "events").mkdir()
    log = {"enabled": True, "dir": str(events), "compress": False, "rolling.enabled": False}
    monkeypatch.setenv("FLAKYPIPE_SPARK_CONF", json.dumps({f"spark.eventLog.{name}": log[name] for name in log}))
    command = [sys.executable, "-m", "infra.stack", "--folder", tmp_path / "stack", *PORTS]
    with subprocess.Popen(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True) as stack:
        try:
            assert any(line.startswith("Ready") for line in stack.stdout)
            for export in shlex.split((tmp_path / "stack/env").read_text())[1::2]:
                monkeypatch.setenv(*export.split("=", 1))
            copy_to(local_run.source, f"s3://{BUCKET}/source")
            airflow("dags", "trigger", "flakypipe_nightly", "--logical-date", f"{local_run.as_of}T02:00:00+00:00")
            airflow("dags", "unpause", "flakypipe_nightly")
            warehouse, started, hosts = Warehouse(f"s3://{BUCKET}/warehouse"), set(), set()
            while not warehouse.store.read("report/index.html"):
                started.update(psutil.Process(stack.pid).children(recursive=True))
                hosts |= listening_on(started)
                assert not list((tmp_path / "stack/airflow/logs").rglob("attempt=2.log")), "a task was retried"
                assert "new_state=failed" not in (tmp_path / "stack/airflow-scheduler.log").read_text()
                time.sleep(2)

            snapshot = warehouse.published()
            assert published_tables(snapshot) == published_tables(expected.draft)
            assert delta_rows(snapshot.store, FAILURES) == published_tables(snapshot)["failures"]
            assert dict(map(executors_with_tasks, events.glob("app-*"))) == {
                f"flakypipe-{stage}": 2 for stage in STAGES if stage != "publish"
            }
            assert {host.is_loopback for host in hosts} == {True}
            started.update(psutil.Process(stack.pid).children(recursive=True))
        finally:
            stack.terminate()
    assert stack.returncode == 0
    assert still_alive(started) == []
