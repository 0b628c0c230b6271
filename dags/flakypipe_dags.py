"""flakypipe's Airflow Dags. This one file needs only Airflow and its Spark provider, so it can be copied anywhere.

Two connections configure it: `flakypipe_spark` says where Spark is, and `flakypipe` says where the data is.
To serve several repositories, list them in `flakypipe_repositories.toml` beside this file.
"""

import json
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.util import find_spec
from itertools import permutations
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Asset, Connection, Context, CronDataIntervalTimetable, Param, chain
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from airflow.sdk.log import mask_secret

NOTHING_TO_DO, RETRY_IS_FUTILE = "99", "65"
AWS_EXTRAS = {"endpoint_url": "AWS_ENDPOINT_URL", "region_name": "AWS_DEFAULT_REGION"}
NOTIFY_URLS = ("FLAKYPIPE_NOTIFY_TO", "FLAKYPIPE_NOTIFY_OWNERS")
KEYS = ("FLAKYPIPE_ANONYMIZATION_KEY", "FLAKYPIPE_TICKETS_TOKEN")
SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", *KEYS, *NOTIFY_URLS)
MANAGERS = {"local": r"local(-cluster)?(\[.+\])?", "standalone": "spark://.+", "YARN": "yarn", "Kubernetes": "k8s://.+"}

# A scheduled run's logical date is the day that has just ended. A manual run may have none.
DAY = (
    "{{ params.as_of or (dag_run.logical_date or dag_run.run_after - macros.timedelta(days=1)).strftime('%Y-%m-%d') }}"
)


class Repository(NamedTuple):
    """Each field that is given takes the place of the connection's."""

    name: str = "default"
    connection: str = "flakypipe"
    source: str | None = None
    warehouse: str | None = None
    dataset_out: str | None = None
    config: str | None = None

    @property
    def prefix(self) -> str:
        return "flakypipe" if self.name == "default" else f"flakypipe_{self.name}"

    def fields(self, connection: Connection) -> dict[str, Any]:
        extra = dict(connection.extra_dejson)
        if self.name != "default":
            # Otherwise all who share the connection would write to one place, and close each other's issues.
            extra.pop("dataset_out", None)
            extra["tickets_label"] = f"{extra.get('tickets_label', 'flakypipe')}:{self.name}"[:50]
        return extra | {key: value for key in self._fields[2:] if (value := getattr(self, key))}


DEFAULT = Repository()


def read_repositories(file: Path) -> list[Repository]:
    if not file.exists():
        return [DEFAULT]
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        if not tables:
            raise ValueError("It lists no repository. Add one, or delete the file.")
        repositories = [_repository(name, table) for name, table in tables.items()]
        _check_apart(repositories)
    except ValueError as error:
        raise ValueError(f"Cannot use {file}: {error}") from None
    return repositories


def _repository(name: str, table: object) -> Repository:
    if not isinstance(table, dict):
        raise ValueError(f"`{name}` is no repository. Give each a heading of its own, such as [shop].")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise ValueError(f"[{name}] needs a name of up to 40 lower-case letters, digits, _ and -.")
    keys = Repository._fields[1:]
    if unknown := [key for key in table if key not in keys]:
        raise ValueError(f"[{name}] has `{unknown[0]}`, but takes only {', '.join(keys)}.")
    for key in ("source", "warehouse", *table):
        if not isinstance(table.get(key), str) or not table[key].strip():
            raise ValueError(f"[{name}] needs text for `{key}`.")
    return Repository(name, **{key: value.strip() for key, value in table.items()})


def _check_apart(repositories: list[Repository]) -> None:
    written = [(each.name, place) for each in repositories for place in (each.warehouse, each.dataset_out) if place]
    for (name, place), (other, outer) in permutations(written, 2):
        if name != other and PurePosixPath(os.path.normpath(place)).is_relative_to(os.path.normpath(outer)):
            raise ValueError(f"[{name}] and [{other}] would both write to {place}. Give each a place of its own.")


class FlakypipeJob(SparkSubmitOperator):
    """Submits the job that is named like the task. The connection is read as it runs, so no secret is rendered."""

    conf: dict[str, Any]

    def __init__(self, *, repository: Repository = DEFAULT, **options: Any) -> None:
        # The provider's durable tracking learns that a job failed, but not with which exit code.
        super().__init__(**{"durable": False, **options})
        self.repository = repository

    def execute(self, context: Context) -> None:
        connection = Connection.get(self.repository.connection)
        fields = self.repository.fields(connection)
        self.conf = {**fields.pop("spark_conf", {}), **(self.conf or {})}
        jobs_folder = fields.pop("jobs_folder", None)
        variables = _variables(connection, fields)
        manager, self._deploy_mode = self._mode()
        self.application = f"{jobs_folder or _installed_jobs()}/{self.task_id}.py"
        # Outside an activated environment, spark-submit would not be found.
        environment = {} if jobs_folder else {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        with TemporaryDirectory() as outbox:
            if self._deploy_mode == "client":
                environment |= variables | ({} if jobs_folder else self._this_python(manager))
                self._submit(context, environment)
            elif manager == "YARN":
                self._drive_on_yarn(variables, Path(outbox))
                self._submit(context, environment, exit_line=r"User application exited with (?:status )?(\d+)")
            else:
                self._drive_on_kubernetes(variables, jobs_folder, Path(outbox))
                # spark-submit exits with 0 whatever became of the pod, and the provider may read a sidecar's code.
                self._submit(context, environment, exit_line=r"^\s*exit code: (\d+)", success_line="phase: Succeeded")

    def _mode(self) -> tuple[str, str]:
        """The deploy mode is always passed on, so that spark-defaults.conf cannot change it unseen."""
        try:
            spark = self._get_hook()._connection
        except NameError as error:  # The Spark provider's way of saying that it lacks a Kubernetes client.
            raise AirflowFailException("Kubernetes needs apache-airflow-providers-cncf-kubernetes.") from error
        master = spark["master"]
        manager = next((name for name, pattern in MANAGERS.items() if re.fullmatch(pattern, master)), None)
        mode = spark["deploy_mode"] or self.conf.get("spark.submit.deployMode") or "client"
        use = "Use local[*], spark://HOST:PORT, yarn or k8s://URL as the host of the Spark connection."
        is_connect = "spark.remote" in self.conf or str(self.conf.get("spark.api.mode")).lower() == "connect"
        if is_connect or re.match("(sc|spark.connect)://", master):
            raise AirflowFailException(f"Spark Connect cannot run these jobs, which need a SparkContext. {use}")
        if not manager:
            raise AirflowFailException(f"flakypipe does not know the Spark master {master}. {use}")
        if mode not in ("client", "cluster"):
            raise AirflowFailException(f"Spark has no deploy mode {mode}. Set deploy-mode to client or cluster.")
        if mode == "cluster" and manager in ("local", "standalone"):
            raise AirflowFailException(f"Spark runs no Python in {manager} cluster mode. Set deploy-mode to client.")
        return manager, mode

    def _this_python(self, manager: str) -> dict[str, str]:
        """Airflow's Python has flakypipe. Executors look for it at the same path; pods use their image's."""
        if manager in ("YARN", "Kubernetes"):
            self.conf.setdefault("spark.pyspark.driver.python", sys.executable)
        return {} if manager == "Kubernetes" else {"PYSPARK_PYTHON": sys.executable}

    def _drive_on_yarn(self, variables: dict[str, str], outbox: Path) -> None:
        """The variables go as a file: as properties they would be on the command line, and pass through a shell."""
        content = json.dumps(self._with_config_shipped(variables, outbox)).encode()
        name = self._ship(outbox / "flakypipe-variables.json", content)
        self.conf["spark.yarn.appMasterEnv.FLAKYPIPE_VARIABLES_FILE"] = name
        self.conf["spark.yarn.submit.waitAppCompletion"] = "true"
        self.conf.setdefault("spark.yarn.maxAppAttempts", "1")  # Airflow retries, and knows when not to.

    def _drive_on_kubernetes(self, variables: dict[str, str], jobs_folder: str | None, outbox: Path) -> None:
        if secrets := [name for name in SECRETS if name in variables]:
            raise AirflowFailException(
                f"Kubernetes cluster mode would show {', '.join(secrets)} on the command line and in the pod's spec. "
                f"Take each out of the connection {self.repository.connection}, and name a Secret under spark_conf: "
                f'"spark.kubernetes.driver.secretKeyRef.{secrets[0]}": "SECRET:KEY". Or use client mode.'
            )
        if "spark.kubernetes.file.upload.path" in self.conf:
            variables = self._with_config_shipped(variables, outbox)
        elif not jobs_folder:
            raise AirflowFailException(
                "Kubernetes cluster mode cannot reach the jobs on this machine. Set jobs_folder to their folder in the "
                "image, such as local:///opt/flakypipe/jobs, or spark.kubernetes.file.upload.path under spark_conf."
            )
        elif jobs_folder.startswith("/"):
            self.application = f"local://{self.application}"
        self.conf |= {f"spark.kubernetes.driverEnv.{name}": value for name, value in variables.items()}
        self.conf["spark.kubernetes.submission.waitAppCompletion"] = "true"

    def _with_config_shipped(self, variables: dict[str, str], outbox: Path) -> dict[str, str]:
        """A settings file that is not on this machine is taken to be on the driver's."""
        config = Path(variables.get("FLAKYPIPE_CONFIG", ""))
        if not config.is_file():
            return variables
        # Under a plain name, because Spark's upload to Kubernetes breaks on a space.
        return variables | {"FLAKYPIPE_CONFIG": self._ship(outbox / "flakypipe.toml", config.read_bytes())}

    def _ship(self, file: Path, content: bytes) -> str:
        """Returns its name in the driver's working folder."""
        file.touch(mode=0o600)
        file.write_bytes(content)
        self.files = ",".join(filter(None, [self.files or self.conf.get("spark.files"), file.as_uri()]))
        return file.name

    def _submit(
        self, context: Context, environment: Mapping[str, str], exit_line: str = "", success_line: str = ""
    ) -> None:
        """A driver on the cluster has its exit code only in a line of spark-submit's output."""
        self.env_vars = None  # On YARN and Kubernetes, the provider would put these on the command line.
        hook = self._hook = self._get_hook()
        hook._env = dict(environment)
        exit_codes: set[str] = set()
        has_succeeded = not success_line

        def watched(lines: Iterable[str]) -> Iterator[str]:
            nonlocal has_succeeded
            for line in lines:
                exit_codes.update(re.findall(exit_line, line) if exit_line else ())
                has_succeeded |= success_line in line
                yield line

        read = hook._process_spark_submit_log
        hook._process_spark_submit_log = lambda itr: read(watched(itr))  # type: ignore[method-assign]
        try:
            super().execute(context)
            if not has_succeeded:
                raise AirflowException("The driver's pod did not succeed; its log says why.")
        except AirflowException as error:
            if not exit_line:
                exit_codes.update(re.findall(r"Error code is: (-?\d+)", str(error))[:1])
            if exit_codes - {"0"} == {NOTHING_TO_DO}:
                raise AirflowSkipException("There is nothing to do; the job's log says why.") from None
            if RETRY_IS_FUTILE in exit_codes:
                raise AirflowFailException(str(error)) from None
            raise


def _variables(connection: Connection, extra: dict[str, Any]) -> dict[str, str]:
    """Each extra field is a setting, which the job reads from a variable."""
    variables = {"AWS_ACCESS_KEY_ID": connection.login, "AWS_SECRET_ACCESS_KEY": connection.password}
    for name, value in extra.items():
        text = value if isinstance(value, str) else json.dumps(value)
        variables[AWS_EXTRAS.get(name, f"FLAKYPIPE_{name.upper()}")] = text
    for key in filter(None, map(variables.get, KEYS)):
        mask_secret(key)
    for name in NOTIFY_URLS:
        for url in re.findall(r"\w+://[^\s\"]+", variables.get(name) or ""):
            mask_secret(url)
    return {name: value for name, value in variables.items() if value}


def _installed_jobs() -> Path:
    spec = find_spec("flakypipe") and find_spec("flakypipe.jobs")
    if not spec or not spec.origin:
        raise AirflowFailException("Install flakypipe beside Airflow, or set jobs_folder in the flakypipe connection.")
    return Path(spec.origin).parent


def submit(job: str, *arguments: str, repository: Repository = DEFAULT, **task_options: Any) -> SparkSubmitOperator:
    """The one place that submits. To use a managed Spark service, return its operator here instead."""
    return FlakypipeJob(
        task_id=job,
        name=f"{repository.prefix}-{job}".replace("_", "-"),
        conn_id="flakypipe_spark",
        application_args=list(arguments),
        repository=repository,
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

NIGHTLY_DOC = """
Reads new CI results and publishes flakypipe's tables. Do not backfill: one run loads all history.

Until `publish` succeeds, readers keep the previous release. Each job's log ends with the reason it failed.

| What you see | What to do |
|---|---|
| `ingest` is skipped | Nothing. The tables are already as of a later day. |
| `ingest` fails | Check the connections. If too many rows were rejected, fix the file that the log names. |
| `classify`, `attribute` or `schedule` fails | Usually memory: raise it under `spark_conf`, and clear the task. |
| `audit` fails | The log names the check. Do not mark the task a success; `publish` would refuse. |
| `publish` fails | If another run published first, trigger a new run. Otherwise clear the task; it is safe to repeat. |
| `report` fails | The tables are published; only the page is old. Clear the task. |
| `notify` fails | The tables are published. Fix the setting that the log names. A failed delivery only warns. |
| `tickets` fails | The tables are published. Check `tickets_token`, and clear the task; it makes no duplicates. |
"""

DATASET_DOC = """
Exports the anonymized data set whenever new tables are published, to `dataset_out`.

| What you see | What to do |
|---|---|
| `dataset` is skipped | Nothing. The history is still too short to split. |
| `dataset` fails | The log names the cause. If it is a privacy check, nothing was written; do not work around it. |
"""

BACKTEST_DOC = """
Replays history through test selection each Sunday, and stores the scores for the report.

If `backtest` fails, the log names the cause. Nothing depends on it but one chart, so clear the task when convenient.
"""


def dags_of(repository: Repository) -> list[DAG]:
    prefix, job = repository.prefix, partial(submit, repository=repository)
    tables = Asset(f"{prefix}_tables")
    with DAG(
        f"{prefix}_nightly",
        schedule=CronDataIntervalTimetable("0 2 * * *", timezone="UTC"),
        params={"as_of": Param(None, type=["null", "string"], format="date", description="Default: the logical date.")},
        doc_md=NIGHTLY_DOC,
        **COMMON,
    ) as nightly:
        run = ("--run-id", "{{ run_id }}")
        chain(
            job("ingest", *run, "--as-of", DAY),
            job("classify", *run),
            job("attribute", *run),
            job("schedule", *run),
            job("audit", *run),
            job("publish", *run, outlets=[tables]),
            [job("report"), job("notify"), job("tickets")],
        )
    with DAG(f"{prefix}_dataset", schedule=[tables], doc_md=DATASET_DOC, **COMMON) as dataset:
        job("dataset")
    with DAG(f"{prefix}_backtest", schedule="0 12 * * 0", doc_md=BACKTEST_DOC, **COMMON) as backtest:
        job("backtest")
    return [nightly, dataset, backtest]


REPOSITORIES = read_repositories(Path(__file__).with_name("flakypipe_repositories.toml"))
DAGS = {dag.dag_id: dag for repository in REPOSITORIES for dag in dags_of(repository)}
globals().update(DAGS)

# The default repository's, for other Dag files to import.
TABLES = Asset("flakypipe_tables")
nightly, dataset, backtest = (DAGS.get(f"flakypipe_{name}") for name in ("nightly", "dataset", "backtest"))
