"""Run each role's commands through a proxy that refuses whatever the role's policy does not allow."""

import json
from contextlib import contextmanager
from fnmatch import fnmatchcase
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from deltalake import DeltaTable

from flakypipe.errors import StorageError
from flakypipe.storage import open_store
from flakypipe.tables.judged import FAILURES
from flakypipe.tables.store import READ_RESULTS
from tests.support.environment import PROJECT
from tests.support.pipeline import run_pipeline
from tests.support.s3 import copy_to
from tests.support.s3_proxy import proxied

ACTIONS = {"GET": "GetObject", "HEAD": "GetObject", "PUT": "PutObject", "POST": "PutObject", "DELETE": "DeleteObject"}


def allows(policy, method, path):
    url = urlsplit(path)
    key = unquote(url.path).lstrip("/").partition("/")[2]
    action, resource = (ACTIONS[method], f"BUCKET/{key}") if key else ("ListBucket", "BUCKET")
    [prefix] = parse_qs(url.query).get("prefix", [""])

    def matches(text, patterns):
        return any(fnmatchcase(text, pattern) for pattern in patterns)

    effects = {
        statement["Effect"]
        for statement in policy["Statement"]
        if f"s3:{action}" in statement["Action"]
        and matches(f"arn:aws:s3:::{resource}", statement["Resource"])
        and matches(prefix, statement["Condition"]["StringLike"]["s3:prefix"] if "Condition" in statement else ["*"])
    }
    return effects == {"Allow"}


@pytest.fixture
def acting_as(s3_endpoint, monkeypatch):
    @contextmanager
    def role(name):
        policy = json.loads((PROJECT / f"infra/policies/{name}.json").read_text())
        with (
            proxied(s3_endpoint, lambda method, path: None if allows(policy, method, path) else "denied") as proxy,
            monkeypatch.context() as patch,
        ):
            patch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
            yield

    return role


def test_an_uploader_can_upload_twice_or_after_a_withdrawal_and_read_nothing(acting_as, bucket, cli, tmp_path):
    (tmp_path / "report.xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    upload = ("upload", tmp_path / "report.xml", "--to", f"{bucket}/source", "--commit", "c1", "--run-id", "1")
    with acting_as("uploader"):
        assert [cli(*upload, "--strict").exit_code for _ in range(2)] == [0, 0]
        assert "refused the credentials" in cli("table", "tests", "--warehouse", f"{bucket}/warehouse").stderr
    source = open_store(f"{bucket}/source")
    [entry] = source.entries()

    source.write(entry.key, b"")
    with acting_as("uploader"):
        assert "Uploaded 1 report" in cli(*upload, "--strict").stderr
    assert source.read(entry.key)


def test_only_a_marker_can_mute_and_a_reader_sees_it(acting_as, bucket, cli, tmp_path):
    (tmp_path / "report.xml").write_text(
        '<testsuite name="pytest"><testcase name="a"><failure/></testcase></testsuite>'
    )
    places = ("--source", f"{bucket}/source", "--warehouse", f"{bucket}/warehouse")
    for role, code in (("uploader", 1), ("marker", 0)):
        with acting_as(role):
            assert cli("mark", "muted", "a", "--reason", "why", "--to", f"{bucket}/source").exit_code == code
        with acting_as("reader"):
            assert cli("triage", tmp_path / "report.xml", *places).exit_code == code


def test_a_reader_gets_all_but_the_authors(acting_as, bucket, cli, demo, tmp_path):
    copy_to(demo.warehouse, f"{bucket}/warehouse")
    warehouse = ("--warehouse", f"{bucket}/warehouse")
    test_id = demo.snapshot.read(FAILURES)["test_id"][0].as_py()
    with acting_as("reader"):
        for command in (
            ("table", "tests"),
            ("releases",),
            ("explain", test_id),
            ("select", "--budget", "25%", "--changed", "a.py"),
            ("report", "--out", tmp_path),
        ):
            result = cli(*command, *warehouse)
            assert (result.exit_code, "refused" in result.stderr) == (0, False), result.output
        store = open_store(warehouse[1])
        assert DeltaTable(store.uri_of(FAILURES.folder), storage_options=store.delta_options()).file_uris()
        assert "refused the credentials" in cli("table", "author_attribution", *warehouse).stderr
        with pytest.raises(StorageError, match="refused the credentials"):
            store.read(demo.snapshot.files(READ_RESULTS)[0].key)


@pytest.mark.slow
def test_the_pipeline_can_run_and_cannot_change_the_source(acting_as, bucket, cli, demo):
    copy_to(demo.source, f"{bucket}/source")
    with acting_as("pipeline"):
        assert run_pipeline(f"{bucket}/source", f"{bucket}/warehouse", grace_hours=0).warehouse.current()
        report = next(demo.source.rglob("*.xml"))
        result = cli("upload", report, "--to", f"{bucket}/source", "--commit", "c1", "--strict")
        assert "refused the credentials" in result.stderr
