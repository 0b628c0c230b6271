import json
import os
import subprocess
import time
from itertools import cycle

import pytest

from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse import Warehouse
from tests.support.delta import delta_rows
from tests.support.environment import BIN
from tests.support.pipeline import KEY, published_tables
from tests.support.processes import descendants_running
from tests.support.s3 import copy_to
from tests.support.s3_proxy import proxied

pytestmark = pytest.mark.slow

FAULTS = ("throttled", "failed", "reply lost")


def start_run(source, warehouse, as_of, **variables):
    command = [BIN / "flakypipe", "run", source, "--warehouse", warehouse, "--as-of", as_of]
    variables = os.environ | {"FLAKYPIPE_ANONYMIZATION_KEY": KEY, **variables}
    return subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True)


def test_errors_throttling_and_paged_listings_change_no_result(local_run, bucket, s3_endpoint):
    copy_to(local_run.source, f"{bucket}/source")
    faults, troubled = cycle([each for fault in FAULTS for each in (*[None] * 11, fault)]), set()

    def fault_for(method, path):
        """A request is troubled once at most. The reply to the write that publishes is always lost."""
        if (method, path) in troubled:
            return None
        fault = "reply lost" if method == "PUT" and path.endswith("/warehouse/release.json") else next(faults)
        troubled.update([(method, path)] if fault else [])
        return fault

    with proxied(s3_endpoint, fault_for) as proxy:
        run = start_run(f"{bucket}/source", f"{bucket}/warehouse", local_run.as_of, AWS_ENDPOINT_URL=proxy.endpoint)
        _, log = run.communicate()
    assert run.returncode == 0, log
    assert set(proxy.seen) == {*FAULTS, "further pages"}
    snapshot = Warehouse(f"{bucket}/warehouse").published()
    assert published_tables(snapshot) == local_run.tables
    assert {name: delta_rows(snapshot.store, table) for name, table in PUBLISHED.items()} == local_run.tables


def executors_of(run):
    return descendants_running(run, "org.apache.spark.executor.CoarseGrainedExecutorBackend")


def test_a_lost_executor_changes_no_result(local_run, tmp_path):
    cluster = json.dumps({"spark.master": "local-cluster[2,1,1024]", "spark.master.rest.enabled": False})
    with start_run(local_run.source, tmp_path, local_run.as_of, FLAKYPIPE_SPARK_CONF=cluster) as run:
        # Executors are at work once this file is there, and most tasks are still to come.
        while run.poll() is None and not list(tmp_path.glob("tables/edges/*.parquet")):
            time.sleep(0.05)
        assert run.poll() is None, run.stderr.read()
        executors_of(run)[0].kill()
        _, log = run.communicate()
    assert run.returncode == 0, log
    assert published_tables(Warehouse(str(tmp_path)).published()) == local_run.tables


def test_of_two_runs_at_once_one_wins_and_the_other_says_so(local_run, tmp_path):
    runs = [start_run(local_run.source, tmp_path, local_run.as_of) for _ in range(2)]
    logs = [run.communicate()[1] for run in runs]
    (won, _), (lost, log) = sorted(zip((run.returncode for run in runs), logs, strict=True))
    assert (won, lost) == (0, 1)
    assert "Another run published" in log
    assert published_tables(Warehouse(str(tmp_path)).published()) == local_run.tables
