"""`airflow dags test`, with real spark-submit, from S3 to S3."""

import json
import os
import re
import shutil
import subprocess
from datetime import date

import pytest

from flakypipe.pipeline.engines.spark_session import QUICK_START
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse import Warehouse
from infra.airflow_variables import DAGS, airflow_variables
from tests.support.delta import delta_rows
from tests.support.environment import BIN, LOOPBACK_ONLY
from tests.support.pipeline import KEY, publish_rows, published_tables
from tests.support.s3 import copy_to

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    subprocess.run([BIN / "airflow", "db", "migrate"], env=os.environ | {"AIRFLOW_HOME": str(home)}, check=True)
    return home


@pytest.fixture
def dags_folder(tmp_path):
    (tmp_path / "dags").mkdir()
    shutil.copy(DAGS / "flakypipe_dags.py", tmp_path / "dags")
    return tmp_path / "dags"


@pytest.fixture
def dags_test(home, dags_folder, bucket, s3_endpoint):
    """The keys and the endpoint come from the connection alone, and the environment is not activated."""
    settings = {
        "source": f"{bucket}/source",
        "warehouse": f"{bucket}/warehouse",
        "anonymization_key": KEY,
        "endpoint_url": s3_endpoint,
        "spark_conf": {"spark.ui.enabled": "false", **QUICK_START},
    }
    variables = os.environ | LOOPBACK_ONLY | airflow_variables(home, "local[2]", "testing", "s3-secret", settings)
    variables["PATH"] = os.pathsep.join(part for part in variables["PATH"].split(os.pathsep) if part != str(BIN))
    variables["AIRFLOW__CORE__DAGS_FOLDER"] = str(dags_folder)
    del variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]

    def run(dag_id, *arguments):
        command = [BIN / "airflow", "dags", "test", dag_id, *arguments]
        return subprocess.run(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return run


def test_of_two_repositories_one_fails_at_once_and_the_other_publishes_what_a_local_run_does(
    dags_test, dags_folder, bucket, local_run
):
    places = '[{0}]\nsource = "{1}/source"\nwarehouse = "{1}/warehouse"\n'
    listed = places.format("default", bucket) + places.format("shop", f"{bucket}/shop")
    (dags_folder / "flakypipe_repositories.toml").write_text(listed)
    copy_to(local_run.source, f"{bucket}/source")
    result = dags_test("flakypipe_shop_nightly")
    assert result.returncode == 1
    assert "/shop/source is empty" in result.stdout
    assert result.stdout.count("Spark-Submit cmd") == 1

    result = dags_test("flakypipe_nightly", local_run.as_of)
    assert result.returncode == 0, result.stdout[-8000:]

    snapshot = Warehouse(f"{bucket}/warehouse").published()
    assert published_tables(snapshot) == local_run.tables
    assert {name: delta_rows(snapshot.store, table) for name, table in PUBLISHED.items()} == local_run.tables
    assert not re.search(f"{KEY}|s3-secret|@example.org", result.stdout)

    for dag_id in ("flakypipe_dataset", "flakypipe_backtest"):
        result = dags_test(dag_id)
        assert result.returncode == 0, result.stdout[-8000:]
    keys = {entry.key for entry in snapshot.store.entries()}
    assert keys >= {"report/index.html", "private/datasets/dataset.json", "backtests/latest.json"}


def test_a_day_older_than_the_release_is_skipped_and_says_why(dags_test, bucket):
    release = publish_rows(f"{bucket}/warehouse", date(2026, 3, 5), {}).release
    result = dags_test("flakypipe_nightly", "--conf", json.dumps({"as_of": "2026-03-04"}))
    assert result.returncode == 0, result.stdout[-8000:]
    assert "Nothing was published: this run is as of 2026-03-04" in result.stdout
    assert Warehouse(f"{bucket}/warehouse").published().release == release
