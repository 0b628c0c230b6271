"""Runs in a process of its own, because importing Airflow takes over logging."""

import json
import logging
import os
import runpy
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch
from urllib.parse import unquote, urlsplit

NOT_BESIDE_AIRFLOW = ["flakypipe", "great_expectations", "deltalake", "boto3"]


def parse(file):
    """As on a Dag processor that has only Airflow and its providers, and no network."""
    from airflow.sdk import DAG

    hidden = {name: sys.modules.pop(name, None) for name in NOT_BESIDE_AIRFLOW}
    sys.modules.update(dict.fromkeys(NOT_BESIDE_AIRFLOW))
    try:
        with patch("socket.socket.connect", side_effect=AssertionError("parsing used the network")):
            module = runpy.run_path(str(file))
    finally:
        for name, original in hidden.items():
            del sys.modules[name]
            sys.modules.update({name: original} if original else {})
    return module, {dag.dag_id: dag for dag in module.values() if isinstance(dag, DAG)}


def describe(file):
    from airflow.sdk.execution_time import macros

    module, dags = parse(file)

    def day(as_of, logical_date):
        run = SimpleNamespace(logical_date=logical_date, run_after=datetime(2026, 3, 10, 9, tzinfo=UTC))
        template = next(iter(dags.values())).get_template_env().from_string(module["DAY"])
        return template.render(params={"as_of": as_of}, dag_run=run, macros=macros)

    return {
        "days": [day("2026-01-02", None), day(None, datetime(2026, 3, 4, 2, tzinfo=UTC)), day(None, None)],
        "exit_codes": [module["NOTHING_TO_DO"], module["RETRY_IS_FUTILE"]],
        "secrets": module["SECRETS"],
        "dags": {name: _describe_dag(dag) for name, dag in dags.items()},
    }


def _describe_dag(dag):
    return {
        "doc": dag.doc_md,
        "catchup": dag.catchup,
        "max_active_runs": dag.max_active_runs,
        "assets": [asset.name for asset in getattr(getattr(dag.timetable, "asset_condition", None), "objects", [])],
        "tasks": {
            task.task_id: {
                "retries": task.retries,
                "has_timeout": bool(task.execution_timeout),
                "after": sorted(task.upstream_task_ids),
                "outlets": [asset.name for asset in task.outlets],
                "kinds": [kind.__name__ for kind in type(task).__mro__],
            }
            for task in dag.tasks
        },
    }


def execute(file, connections, dag="flakypipe_nightly", job="report", output="", returncode=0, has_kubernetes=True):
    """Run a task through the real provider, up to the process that it would start."""
    from airflow.providers.apache.spark.hooks import spark_submit as provider
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

    task = parse(file)[1][dag].get_task(job)
    seen = SimpleNamespace(command=None, state="success", error="")
    logged = []

    def popen(command, env=None, **_options):
        seen.command = command
        seen.environment = dict((env or os.environ).items() - os.environ.items())
        uris = command[command.index("--files") + 1].split(",") if "--files" in command else []
        files = [Path(unquote(urlsplit(uri).path)) for uri in uris if uri.startswith("file:")]
        seen.files = {file.name: SimpleNamespace(path=file, text=file.read_text(), stat=file.stat()) for file in files}
        return Mock(stdout=(output or "A line of output").splitlines(keepends=True), wait=lambda: returncode)

    def connection(name, *_arguments):
        return Connection.from_json(json.dumps(connections[name]), name)

    with ExitStack() as patches:
        patches.enter_context(patch.object(provider.subprocess, "Popen", popen))
        patches.enter_context(patch.object(Connection, "get", connection))
        log = Mock(logging.Logger, info=lambda *parts: logged.append(parts), debug=lambda *parts: logged.append(parts))
        patches.enter_context(patch.object(provider.SparkSubmitHook, "log", log))
        # The provider only checks that the Kubernetes client was imported.
        patches.enter_context(patch.dict(vars(provider), kube_client=object()))
        if not has_kubernetes:
            del provider.kube_client
        try:
            task.execute({})
        except AirflowSkipException:
            seen.state = "skipped"
        except (AirflowFailException, AirflowException) as error:
            seen.state, seen.error = "failed" if isinstance(error, AirflowFailException) else "retried", str(error)
    seen.shown = str([seen.command, seen.error, logged, [getattr(task, name) for name in task.template_fields]])
    return seen
