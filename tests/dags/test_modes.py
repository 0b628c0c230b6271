"""What the real provider submits for each master and deploy mode, and what the task makes of the answer."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from infra.airflow_variables import DAGS
from tests.dags.inside_airflow import execute
from tests.support.environment import BIN

STANDALONE, KUBERNETES = "spark://127.0.0.1:7077", "k8s://https://127.0.0.1:6443"
REPORT = str(Path(find_spec("flakypipe.jobs").origin).with_name("report.py"))
PATH = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
KEYS = {"login": "made-up-id", "password": "made-up-word"}
SECRET_FIELDS = {"anonymization_key": "made-up-key", "notify_to": ["json://127.0.0.1/made-up-token"]}
VARIABLES = {
    "AWS_ACCESS_KEY_ID": "made-up-id",
    "AWS_SECRET_ACCESS_KEY": "made-up-word",
    "FLAKYPIPE_ANONYMIZATION_KEY": "made-up-key",
    "FLAKYPIPE_NOTIFY_TO": '["json://127.0.0.1/made-up-token"]',
    "FLAKYPIPE_WAREHOUSE": "s3://ci/warehouse",
}


@pytest.fixture
def submit(in_airflow):
    def submit(master, mode=None, keys=None, fields=None, **answer):
        connections = {
            "flakypipe_spark": {"conn_type": "spark", "host": master, "extra": {"deploy-mode": mode}},
            "flakypipe": {"conn_type": "generic", "extra": {"warehouse": "s3://ci/warehouse", **(fields or {})}},
        }
        connections["flakypipe"] |= keys or {}
        return in_airflow(execute, DAGS / "flakypipe_dags.py", connections, **answer)

    return submit


def command(master, mode, conf=(), files=None, job=REPORT):
    options = [part for each in conf for part in ("--conf", each)] + (["--files", files] if files else [])
    return ["spark-submit", "--master", master, *options, "--name", "flakypipe-report", "--deploy-mode", mode, job]


def yarn_said(diagnostics):
    return (
        f"ERROR Client: Application diagnostics message: {diagnostics}\n"
        'Exception in thread "main" org.apache.spark.SparkException: '
        "Application application_1_0001 finished with failed status\n"
    )


def pod_ended(phase, *exit_codes):
    containers = "".join(f"\t container state: terminated\n\t exit code: {code}\n" for code in exit_codes)
    return f"INFO LoggingPodStatusWatcherImpl: State changed, new state: \n\t phase: {phase}\n{containers}"


@pytest.mark.parametrize(
    ("master", "conf", "python"),
    [
        ("local[*]", [], {"PYSPARK_PYTHON": sys.executable}),
        (STANDALONE, [], {"PYSPARK_PYTHON": sys.executable}),
        ("spark://yarn-1:7077", [], {"PYSPARK_PYTHON": sys.executable}),
        ("yarn", [f"spark.pyspark.driver.python={sys.executable}"], {"PYSPARK_PYTHON": sys.executable}),
        (KUBERNETES, [f"spark.pyspark.driver.python={sys.executable}"], {}),
    ],
)
def test_a_driver_beside_airflow_gets_everything_from_its_environment(submit, master, conf, python):
    run = submit(master, keys=KEYS, fields=SECRET_FIELDS | {"config": "/etc/flakypipe.toml"})
    assert (run.state, run.command) == ("success", command(master, "client", conf))
    assert run.environment == VARIABLES | PATH | python | {"FLAKYPIPE_CONFIG": "/etc/flakypipe.toml"}
    assert "Spark-Submit cmd" in run.shown
    assert "made-up" not in run.shown


def test_jobs_from_a_folder_run_with_the_spark_and_python_that_the_machine_has(submit):
    run = submit("yarn", fields={"jobs_folder": "/opt/jobs", "spark_conf": {"spark.driver.memory": "6g"}})
    assert run.command == command("yarn", "client", ["spark.driver.memory=6g"], job="/opt/jobs/report.py")
    assert run.environment == {"FLAKYPIPE_WAREHOUSE": "s3://ci/warehouse"}


def test_a_driver_on_yarn_is_sent_its_settings_and_a_private_file_of_variables(submit, tmp_path):
    config = tmp_path / "my settings.toml"
    config.write_text("window_days = 7")
    conf = {"spark.files": "hdfs:///CODEOWNERS", "spark.yarn.submit.waitAppCompletion": "false"}
    run = submit("yarn", "cluster", KEYS, SECRET_FIELDS | {"config": str(config), "spark_conf": conf})
    settings, variables = run.files["flakypipe.toml"], run.files["flakypipe-variables.json"]
    assert run.command == command(
        "yarn",
        "cluster",
        [
            "spark.files=hdfs:///CODEOWNERS",
            "spark.yarn.submit.waitAppCompletion=true",
            "spark.yarn.appMasterEnv.FLAKYPIPE_VARIABLES_FILE=flakypipe-variables.json",
            "spark.yarn.maxAppAttempts=1",
        ],
        files=f"hdfs:///CODEOWNERS,{settings.path.as_uri()},{variables.path.as_uri()}",
    )
    assert (run.state, run.environment) == ("success", PATH)
    assert json.loads(variables.text) == VARIABLES | {"FLAKYPIPE_CONFIG": "flakypipe.toml"}
    assert settings.text == "window_days = 7"
    assert variables.stat.st_mode & 0o777 == 0o600
    assert not variables.path.exists()
    assert "made-up" not in run.shown


@pytest.mark.parametrize("folder", ["/opt/jobs", "local:///opt/jobs"])
def test_a_driver_pod_finds_the_job_and_the_settings_in_its_image(submit, folder):
    secret = "spark.kubernetes.driver.secretKeyRef.FLAKYPIPE_ANONYMIZATION_KEY"
    fields = {"jobs_folder": folder, "config": "/opt/flakypipe.toml", "spark_conf": {secret: "flakypipe:key"}}
    run = submit(KUBERNETES, "cluster", fields=fields, output=pod_ended("Succeeded", 0))
    conf = [
        f"{secret}=flakypipe:key",
        "spark.kubernetes.driverEnv.FLAKYPIPE_WAREHOUSE=s3://ci/warehouse",
        "spark.kubernetes.driverEnv.FLAKYPIPE_CONFIG=/opt/flakypipe.toml",
        "spark.kubernetes.submission.waitAppCompletion=true",
    ]
    assert run.command == command(KUBERNETES, "cluster", conf, job="local:///opt/jobs/report.py")
    assert (run.state, run.environment) == ("success", {})


def test_a_driver_pod_is_sent_the_job_and_the_settings_where_spark_can_upload(submit, tmp_path):
    config = tmp_path / "my settings.toml"
    config.touch()
    fields = {"config": str(config), "spark_conf": {"spark.kubernetes.file.upload.path": "hdfs:///uploads"}}
    run = submit(KUBERNETES, "cluster", fields=fields, output=pod_ended("Succeeded", 0))
    conf = [
        "spark.kubernetes.file.upload.path=hdfs:///uploads",
        "spark.kubernetes.driverEnv.FLAKYPIPE_WAREHOUSE=s3://ci/warehouse",
        "spark.kubernetes.driverEnv.FLAKYPIPE_CONFIG=flakypipe.toml",
        "spark.kubernetes.submission.waitAppCompletion=true",
    ]
    assert run.command == command(KUBERNETES, "cluster", conf, files=run.files["flakypipe.toml"].path.as_uri())
    assert (run.state, run.environment) == ("success", PATH)


@pytest.mark.parametrize("master", ["local[*]", STANDALONE, "yarn", KUBERNETES])
@pytest.mark.parametrize(("returncode", "state"), [(99, "skipped"), (65, "failed"), (1, "retried"), (-9, "retried")])
def test_in_client_mode_the_exit_code_is_spark_submits(submit, master, returncode, state):
    output = "A test printed: Error code is: 99. exit code: 99"
    assert submit(master, "client", returncode=returncode, output=output).state == state


@pytest.mark.parametrize(
    ("diagnostics", "state"),
    [
        ("User application exited with status 99", "skipped"),
        ("User application exited with status 65", "failed"),
        ("User application exited with status 1", "retried"),
        ("AM Container for appattempt_1_0001_000001 exited with  exitCode: -104", "retried"),
    ],
)
def test_on_yarn_the_exit_code_is_in_the_diagnostics(submit, diagnostics, state):
    assert submit("yarn", "cluster", returncode=1, output=yarn_said(diagnostics)).state == state


@pytest.mark.parametrize(
    ("output", "state"),
    [
        pytest.param(pod_ended("Failed", 99), "skipped", id="nothing to do"),
        pytest.param(pod_ended("Failed", 65), "failed", id="futile"),
        pytest.param(pod_ended("Failed", 137), "retried", id="out of memory"),
        pytest.param(pod_ended("Failed", 1, 0), "retried", id="a sidecar ends well"),
        pytest.param(pod_ended("Failed", 99, 0), "skipped", id="nothing to do, with a sidecar"),
        pytest.param(pod_ended("Failed", 1, 99), "retried", id="a sidecar has nothing to do"),
        pytest.param(pod_ended("Running", 0), "retried", id="deleted after a sidecar ended"),
        pytest.param(pod_ended("Pending"), "retried", id="deleted before it started"),
    ],
)
def test_on_kubernetes_the_pod_decides_although_spark_submit_succeeds(submit, output, state):
    assert submit(KUBERNETES, "cluster", fields={"jobs_folder": "/opt/jobs"}, output=output).state == state


def test_cluster_mode_may_be_asked_for_as_a_spark_property(submit):
    fields = {"jobs_folder": "/opt/jobs", "spark_conf": {"spark.submit.deployMode": "cluster"}}
    run = submit(KUBERNETES, fields=fields, output=pod_ended("Failed", 1))
    assert (run.state, run.command[-3:]) == ("retried", ["--deploy-mode", "cluster", "local:///opt/jobs/report.py"])


@pytest.mark.parametrize(
    ("master", "mode", "options", "message"),
    [
        (STANDALONE, "cluster", {}, "no Python in standalone cluster mode. Set deploy-mode to client."),
        ("local[*]", "cluster", {}, "no Python in local cluster mode. Set deploy-mode to client."),
        ("sc://127.0.0.1:15002", None, {}, "Spark Connect cannot run these jobs"),
        ("yarn", None, {"fields": {"spark_conf": {"spark.api.mode": "connect"}}}, "Spark Connect cannot run"),
        ("mesos://127.0.0.1:5050", None, {}, "does not know the Spark master mesos://127.0.0.1:5050. Use local[*], "),
        ("yarn-cluster", None, {}, "does not know the Spark master yarn-cluster"),
        ("yarn", "Cluster", {}, "no deploy mode Cluster"),
        (KUBERNETES, "client", {"has_kubernetes": False}, "needs apache-airflow-providers-cncf-kubernetes"),
        (KUBERNETES, "cluster", {}, "Kubernetes cluster mode cannot reach the jobs on this machine. Set jobs_folder"),
        (KUBERNETES, "cluster", {"keys": KEYS}, "would show AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY on the command"),
        (KUBERNETES, "cluster", {"fields": SECRET_FIELDS}, "driver.secretKeyRef.FLAKYPIPE_ANONYMIZATION_KEY"),
    ],
)
def test_what_cannot_work_is_refused_by_name_and_not_retried(submit, master, mode, options, message):
    run = submit(master, mode, **options)
    assert (run.state, run.command) == ("failed", None)
    assert message in run.error
    assert "made-up" not in run.shown
