import re
import subprocess
import sys
from datetime import timedelta

import boto3
import pytest
from click.testing import CliRunner

from flakypipe.tables.judged import AUTHOR_ATTRIBUTION
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.retention import clean
from tests.exports.report.conftest import Report
from tests.support.pipeline import results_of, run_pipeline, write_csv
from tests.support.releases import publish_histories


def test_the_nightly_job_publishes_html_in_the_bucket_and_clean_up_leaves_it(bucket):
    from jobs.report import job

    publish_histories(f"{bucket}/warehouse", {"a test": "PfP"})
    assert CliRunner().invoke(job, env={"FLAKYPIPE_WAREHOUSE": f"{bucket}/warehouse"}).exit_code == 0
    clean(Warehouse(f"{bucket}/warehouse"), keep_releases=1, grace=timedelta(days=-1))

    page = boto3.Session().client("s3").get_object(Bucket=bucket[5:], Key="warehouse/report/index.html")
    assert b"<bdi>a test</bdi>" in page["Body"].read()
    assert page["ContentType"].startswith("text/html")


def test_the_page_and_the_codeowners_file_may_lie_in_a_bucket(cli, bucket, tmp_path):
    client = boto3.Session().client("s3")
    client.put_object(Bucket=bucket[5:], Key="repo/.github/CODEOWNERS", Body=b"/test_a.py @shop/root")
    publish_histories(tmp_path, {"test_a::test_b": "PfP"})
    flags = ("report", "--warehouse", tmp_path, "--out", f"{bucket}/site/", "--codeowners")
    assert f"no CODEOWNERS file at {bucket}/CODEOWNERS" in cli(*flags, f"{bucket}/CODEOWNERS").stderr
    assert cli(*flags, f"{bucket}/repo/.github/CODEOWNERS").stdout == f"{bucket}/site/index.html\n"
    page = client.get_object(Bucket=bucket[5:], Key="site/index.html")
    assert b"<div>@shop/root</div>" in page["Body"].read()
    assert page["ContentType"].startswith("text/html")


def test_the_command_does_not_import_spark(tmp_path):
    publish_histories(tmp_path, {"a test": "PfP"})
    command = [sys.executable, "-X", "importtime", "-m", "flakypipe", "report", "--warehouse", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "jinja2" in imports
    assert "pyspark" not in imports


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "Nothing is published"),
        (("--run-url", "ci.example.com/{run_id}"), "Setting run_url: must start with https:// or http://"),
        (("--run-url", "https://ci.example.com/{run}"), "must hold {run_id} or {commit}, and nothing else in braces"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(cli, tmp_path, flags, message):
    result = cli("report", "--warehouse", tmp_path, "--out", tmp_path / "out", *flags)
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr
    assert not (tmp_path / "out").exists()


def test_the_demo_ends_by_pointing_at_a_report_of_its_story_with_no_author(demo):
    file = demo.warehouse.parent / "report" / "index.html"
    assert demo.output.splitlines()[-1].endswith(file.as_uri())
    page = Report(file)
    assert "3 tests are broken now" in page.text("broke")
    assert page.names("became-flaky") == ["tests.test_accounts::test_session_expiry"]
    assert page.tests["tests.test_payments::test_webhook_retry"]["owners"] == ["@shop/payments"]
    assert re.search(r"\ball red\b", page.text("projects"))

    pseudonyms = {name[:12] for name in demo.snapshot.read(AUTHOR_ATTRIBUTION)["author"].to_pylist()}
    authors = {line.split(",")[2] for line in (demo.source / "commits.csv").read_text().splitlines()[1:]}
    assert len(pseudonyms) == len(authors) > 1
    assert [name for name in (*pseudonyms, *authors) if name in file.read_text(encoding="utf-8")] == []


def test_the_rule_judge_gets_a_report_too(tmp_path, report):
    histories = {"broken": "PPPPPFF", "flips": "PFPFPPP", "retried": ["P", "FP", *"PPPPP"], "skipped": "SSSSSSS"}
    write_csv(tmp_path / "source" / "results.csv", results_of(histories))
    run_pipeline(tmp_path / "source", tmp_path / "warehouse", judge="rule")
    page = report(warehouse=tmp_path / "warehouse")

    assert {name: (test["status"], test["strip"]) for name, test in page.tests.items()} == {
        "broken": ("broken", "1111177"),
        "flips": ("flaky", "1414111"),
        "retried": ("flaky", "1411111"),
        "skipped": ("unknown", "0000000"),
    }
    assert page.names("broke") == ["broken"]
    assert "29% of commits met a flake 2 of 7" in page.text("cost")
    assert "Judged by the transition rule." in page.text("tests")
