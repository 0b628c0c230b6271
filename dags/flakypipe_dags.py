"""flakypipe's Airflow Dags. This one file needs only Airflow and its Spark provider, so it can be copied anywhere.

Two connections configure it: `flakypipe_spark` says where Spark is, and `flakypipe` says where the data is.
"""

import json
import os
import re
import sys
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Asset, Connection, Context, CronDataIntervalTimetable, Param, chain
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from airflow.sdk.log import mask_secret

TABLES = Asset("flakypipe_tables")

NOTHING_TO_DO, RETRY_IS_FUTILE = "99", "65"
AWS_EXTRAS = {"endpoint_url": "AWS_ENDPOINT_URL", "region_name": "AWS_DEFAULT_REGION"}

# A scheduled run's logical date is the day that has just ended. A manual run may have none.
DAY = (
    "{{ params.as_of or (dag_run.logical_date or dag_run.run_after - macros.timedelta(days=1)).strftime('%Y-%m-%d') }}"
)


class FlakypipeJob(SparkSubmitOperator):
    """Submits the job that is named like the task. The connection is read as it runs, so no secret is rendered."""

    def execute(self, context: Context) -> None:
        connection = Connection.get("flakypipe")
        extra = dict(connection.extra_dejson)
        self.conf = {**extra.pop("spark_conf", {}), **(self.conf or {})}
        jobs_folder = extra.pop("jobs_folder", None)
        self.application = f"{jobs_folder or _installed_jobs()}/{self.task_id}.py"
        self.env_vars = _variables(connection, extra) | ({} if jobs_folder else _this_python())
        try:
            super().execute(context)
        except AirflowException as error:
            exit_code = re.search(r"Error code is: (\d+)", str(error))
            if exit_code and exit_code[1] == NOTHING_TO_DO:
                raise AirflowSkipException("There is nothing to do; the job's log says why.") from None
            if exit_code and exit_code[1] == RETRY_IS_FUTILE:
                raise AirflowFailException(str(error)) from None
            raise


def _variables(connection: Connection, extra: dict[str, Any]) -> dict[str, str]:
    """Each extra field is a setting, which the job reads from a variable."""
    variables = {"AWS_ACCESS_KEY_ID": connection.login, "AWS_SECRET_ACCESS_KEY": connection.password}
    for name, value in extra.items():
        text = value if isinstance(value, str) else json.dumps(value)
        variables[AWS_EXTRAS.get(name, f"FLAKYPIPE_{name.upper()}")] = text
    if key := variables.get("FLAKYPIPE_ANONYMIZATION_KEY"):
        mask_secret(key)
    for name in ("FLAKYPIPE_NOTIFY_TO", "FLAKYPIPE_NOTIFY_OWNERS"):
        for url in re.findall(r"\w+://[^\s\"]+", variables.get(name) or ""):
            mask_secret(url)
    return {name: value for name, value in variables.items() if value}


def _installed_jobs() -> Path:
    spec = find_spec("flakypipe") and find_spec("flakypipe.jobs")
    if not spec or not spec.origin:
        raise AirflowFailException("Install flakypipe beside Airflow, or set jobs_folder in the flakypipe connection.")
    return Path(spec.origin).parent


def _this_python() -> dict[str, str]:
    """Outside an activated environment, spark-submit finds neither itself nor the Python that has flakypipe."""
    return {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PYSPARK_PYTHON": sys.executable}


def submit(job: str, *arguments: str, **task_options: Any) -> SparkSubmitOperator:
    """The one place that submits. To use a managed Spark service, return its operator here instead."""
    return FlakypipeJob(
        task_id=job,
        name=f"flakypipe-{job}",
        conn_id="flakypipe_spark",
        application_args=list(arguments),
        **task_options,
    )


COMMON: dict[str, Any] = {
    "start_date": datetime(2026, 1, 1, tzinfo=UTC),
    "catchup": False,
    "max_active_runs": 1,
    "dagrun_timeout": timedelta(hours=12),
    "tags": {"flakypipe"},
    "default_args": {"retries": 2, "retry_delay": timedelta(minutes=5), "execution_timeout": timedelta(hours=3)},
}

with DAG(
    "flakypipe_nightly",
    schedule=CronDataIntervalTimetable("0 2 * * *", timezone="UTC"),
    params={"as_of": Param(None, type=["null", "string"], format="date", description="Default: the logical date.")},
    doc_md="""
Reads new CI results and publishes flakypipe's tables. Do not backfill: one run loads all history.

Until `publish` succeeds, readers keep the previous release. Each job's log ends with the reason it failed.

| What you see | What to do |
|---|---|
| `ingest` is skipped | Nothing. The tables are already as of a later day. |
| `ingest` fails | Check the `flakypipe` connection. If too many rows were rejected, mend the file that the log names. |
| `classify`, `attribute` or `schedule` fails | Usually memory: raise it under `spark_conf`, and clear the task. |
| `audit` fails | The log names the check. Do not mark the task a success; `publish` would refuse. |
| `publish` fails | If another run published first, trigger a new run. Otherwise clear the task; it is safe to repeat. |
| `report` fails | The tables are published; only the page is old. Clear the task. |
| `notify` fails | The tables are published. Mend the setting that the log names. A failed delivery only warns. |
""",
    **COMMON,
) as nightly:
    RUN = ("--run-id", "{{ run_id }}")
    chain(
        submit("ingest", *RUN, "--as-of", DAY),
        submit("classify", *RUN),
        submit("attribute", *RUN),
        submit("schedule", *RUN),
        submit("audit", *RUN),
        submit("publish", *RUN, outlets=[TABLES]),
        [submit("report"), submit("notify")],
    )

with DAG(
    "flakypipe_dataset",
    schedule=[TABLES],
    doc_md="""
Exports the anonymized data set whenever new tables are published, to `dataset_out`.

| What you see | What to do |
|---|---|
| `dataset` is skipped | Nothing. The history is still too short to split. |
| `dataset` fails | The log names the cause. If it is a privacy check, nothing was written; do not work around it. |
""",
    **COMMON,
) as dataset:
    submit("dataset")

with DAG(
    "flakypipe_backtest",
    schedule="0 12 * * 0",
    doc_md="""
Replays history through test selection each Sunday, and stores the scores for the report.

If `backtest` fails, the log names the cause. Nothing depends on it but one chart, so clear the task when convenient.
""",
    **COMMON,
) as backtest:
    submit("backtest")
