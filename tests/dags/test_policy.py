"""What must hold for every Dag, checked on the parsed file."""

import pytest

from infra.airflow_variables import DAGS
from tests.dags.inside_airflow import describe
from tests.support.environment import PROJECT


@pytest.fixture(scope="module")
def parsed(in_airflow):
    return in_airflow(describe, DAGS / "flakypipe_dags.py")


def test_every_dag_runs_alone_and_says_what_to_do_when_a_task_fails(parsed):
    assert set(parsed["dags"]) == {"flakypipe_nightly", "flakypipe_dataset", "flakypipe_backtest"}
    for dag in parsed["dags"].values():
        assert (dag["max_active_runs"], dag["catchup"]) == (1, False)
        assert [name for name in dag["tasks"] if f"`{name}`" not in dag["doc"]] == []


def test_every_job_is_submitted_with_retries_and_a_timeout(parsed):
    tasks = {name: task for dag in parsed["dags"].values() for name, task in dag["tasks"].items()}
    assert set(tasks) == {job.stem for job in (PROJECT / "jobs").glob("[a-z]*.py")}
    for task in tasks.values():
        assert task["retries"] > 0
        assert task["has_timeout"]
        assert "SparkSubmitOperator" in task["kinds"]


def test_the_nightly_dag_has_the_stages_of_a_local_run_in_their_order(parsed):
    from flakypipe.pipeline.night import STAGES

    stages, tasks = [*STAGES, "report"], parsed["dags"]["flakypipe_nightly"]["tasks"]
    assert [tasks[stage]["after"] for stage in stages] == [[], *([stage] for stage in stages[:-1])]
    assert tasks["notify"]["after"] == ["publish"]


def test_publishing_triggers_the_data_set(parsed):
    outlets = parsed["dags"]["flakypipe_nightly"]["tasks"]["publish"]["outlets"]
    assert outlets == parsed["dags"]["flakypipe_dataset"]["assets"] == ["flakypipe_tables"]


def test_the_day_is_the_one_asked_for_or_the_logical_date_or_yesterday(parsed):
    assert parsed["days"] == ["2026-01-02", "2026-03-04", "2026-03-09"]


def test_the_dags_and_the_jobs_agree_on_exit_codes(parsed):
    from flakypipe.pipeline.job import NOTHING_TO_DO, RETRY_IS_FUTILE

    assert parsed["exit_codes"] == [str(NOTHING_TO_DO), str(RETRY_IS_FUTILE)]


def test_the_dags_know_every_setting_that_is_a_secret(parsed):
    from flakypipe.config import Settings

    secret = [name for name, field in Settings.model_fields.items() if "SecretStr" in str(field.annotation)]
    assert {f"FLAKYPIPE_{name.upper()}" for name in secret} == {s for s in parsed["secrets"] if s[:4] != "AWS_"}
