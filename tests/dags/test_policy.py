"""What must hold for every Dag, checked on the parsed file."""

import json
import subprocess
import sys

import pytest

from infra.airflow_variables import DAGS
from tests.support.environment import PROJECT

# Runs where flakypipe and its libraries cannot be imported, as on an Airflow that has only its providers.
DESCRIBE = """
import json, runpy, sys
from datetime import UTC, datetime
from types import SimpleNamespace

sys.modules.update(dict.fromkeys(["flakypipe", "great_expectations", "deltalake", "boto3"]))
from airflow.sdk import DAG
from airflow.sdk.execution_time import macros

module = runpy.run_path(sys.argv[1])
dags = {dag.dag_id: dag for dag in module.values() if isinstance(dag, DAG)}

def day(as_of, logical_date):
    run = SimpleNamespace(logical_date=logical_date, run_after=datetime(2026, 3, 10, 9, tzinfo=UTC))
    template = dags["flakypipe_nightly"].get_template_env().from_string(module["DAY"])
    return template.render(params={"as_of": as_of}, dag_run=run, macros=macros)

print(json.dumps({
    "days": [day("2026-01-02", None), day(None, datetime(2026, 3, 4, 2, tzinfo=UTC)), day(None, None)],
    "exit_codes": [module["NOTHING_TO_DO"], module["RETRY_IS_FUTILE"]],
    "dags": {
        name: {
            "doc": dag.doc_md, "catchup": dag.catchup, "max_active_runs": dag.max_active_runs,
            "assets": [asset.name for asset in getattr(getattr(dag.timetable, "asset_condition", None), "objects", [])],
            "tasks": {
                task.task_id: {
                    "retries": task.retries, "has_timeout": bool(task.execution_timeout),
                    "after": sorted(task.upstream_task_ids), "outlets": [asset.name for asset in task.outlets],
                    "kinds": [kind.__name__ for kind in type(task).__mro__],
                }
                for task in dag.tasks
            },
        }
        for name, dag in dags.items()
    },
}))
"""


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        command = [sys.executable, "-c", DESCRIBE, DAGS / "flakypipe_dags.py"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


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
