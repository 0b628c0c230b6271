"""What a job does when it is the driver of an application on YARN."""

import json
import os
import runpy
from unittest.mock import patch

import pytest

from flakypipe.pipeline.job import RETRY_IS_FUTILE
from tests.support.environment import PROJECT

JOBS = sorted(job.stem for job in (PROJECT / "jobs").glob("[a-z]*.py"))
ON_YARN = {"SPARK_YARN_STAGING_DIR": "hdfs:///staging"}


@pytest.fixture
def run_job(tmp_path, monkeypatch):
    """Returns the exit code, and the properties of each Spark session that the job asked for."""
    monkeypatch.chdir(tmp_path)

    def run(job, environment, shipped):
        (tmp_path / "variables.json").write_text(json.dumps(shipped))
        is_stage = job not in ("backtest", "dataset", "notify", "report", "tickets")
        monkeypatch.setattr("sys.argv", [job, *(["--run-id", "run"] if is_stage else [])])
        with (
            patch.dict(os.environ, environment, FLAKYPIPE_VARIABLES_FILE="variables.json"),
            patch("flakypipe.pipeline.job.start_spark") as start_spark,
            pytest.raises(SystemExit) as ending,
        ):
            runpy.run_path(str(PROJECT / f"jobs/{job}.py"), run_name="__main__")
        return ending.value.code, [call.kwargs["conf"] for call in start_spark.call_args_list]

    return run


def test_a_job_with_no_use_for_spark_starts_it_only_on_yarn_with_the_shipped_settings(run_job, tmp_path):
    (tmp_path / "shop.toml").write_text('[spark_conf]\n"spark.task.cpus" = 2')
    assert run_job("notify", ON_YARN, {"FLAKYPIPE_CONFIG": "shop.toml"}) == (0, [{"spark.task.cpus": 2}])
    assert run_job("notify", {}, {"FLAKYPIPE_CONFIG": "shop.toml"}) == (0, [])


@pytest.mark.parametrize("job", JOBS)
def test_every_job_starts_spark_on_yarn_even_to_report_a_bad_setting(run_job, job, caplog):
    assert run_job(job, ON_YARN, {"FLAKYPIPE_WINDOW_DAYS": "many"}) == (RETRY_IS_FUTILE, [None])
    assert "Setting window_days" in caplog.text
