import gzip
import io
import json
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from flakypipe.ci.upload.runs import store_run, uploads_of, with_reports
from flakypipe.errors import InputError
from flakypipe.readers.reports.files import ReportFile
from flakypipe.readers.uploads.manifest import RunManifest
from flakypipe.storage import open_store
from tests.support.objects import junit, read, read_source

REPORT = junit(test_a="pass", test_b="fail")


@pytest.fixture
def report(tmp_path):
    (tmp_path / "report.xml").write_text(REPORT)
    return tmp_path / "report.xml"


def test_flags_reach_every_result(cli, report, source):
    stated = {"commit": "007", "branch": "a/b", "run_id": "9", "job": "unit", "shard": "2", "variant": "3.10"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in stated.items()]
    assert cli("upload", report, "--to", source, *flags, "--attempt=2", "--time=2026-03-01T10:00").exit_code == 0
    expected = stated | {"attempt": 2, "timestamp": datetime(2026, 3, 1, 10, tzinfo=UTC)}
    assert [{name: row[name] for name in expected} for row in read_source(source).rows()] == [expected] * 2


def test_a_repeat_from_another_folder_changes_nothing(cli, report, bucket, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_SOURCE", bucket)
    cli("upload", report, "--commit=c1", "--run-id=1")
    before = read_source(bucket).rows()
    Path("elsewhere").mkdir()
    report.rename("elsewhere/renamed.xml")
    assert "already has" in cli("upload", "elsewhere", "--commit=c1", "--run-id=1").stderr
    assert read_source(bucket).rows() == before
    cli("upload", "elsewhere", "--commit=c1", "--run-id=1", "--attempt=2")
    assert len(read_source(bucket).rows()) == 4


def test_parallel_shards_and_their_repeats_are_each_stored_once(report, source):
    files = [ReportFile("report.xml", report)]

    def upload(shard):
        run = RunManifest(uploaded_at=datetime.now(UTC), commit="c1", shard=shard)
        return store_run(open_store(str(source)), with_reports(run, files), files)

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(upload, "112233")) == 3
    assert sorted(read_source(source).column("shard")) == list("112233")


def test_folders_and_wildcards_send_reports_and_nothing_else(cli, source):
    Path("out/deep").mkdir(parents=True)
    Path("out/a[1].xml").write_text(junit(test_a="pass"))
    Path("out/deep/b.xml.gz").write_bytes(gzip.compress(junit(test_b="pass").encode()))
    Path("out/.env").write_text("TOKEN=hunter2")
    with zipfile.ZipFile("out/trace.zip", "w") as trace:
        trace.writestr("cookies.txt", "hunter2")
    result = cli("upload", "out", "out/**/*.gz", "out/a[1].xml", "gone.xml", "--to", source, "--commit=c1")
    assert "There is no file gone.xml" in result.stderr
    assert read_source(source).column("test_id") == ["Suite::test_a", "Suite::test_b"]
    with tarfile.open(next(source.rglob("*.tar.gz"))) as archive:
        assert archive.getnames() == ["flakypipe-upload.json", "reports/out/a[1].xml", "reports/out/deep/b.xml.gz"]
        assert archive.extractfile("reports/out/a[1].xml").read() == Path("out/a[1].xml").read_bytes()


def test_a_job_that_died_is_recorded_only_when_asked(cli, report, source):
    Path("empty.xml").touch()
    flags = ("--to", source, "--commit=c1", "--job=unit", "--shard=3")
    refused = cli("upload", "empty.xml", *flags)
    assert (refused.exit_code, "--missing-as" in refused.stderr, source.exists()) == (1, True, False)
    cli("upload", "empty.xml", *flags, "--missing-as=internal_error")
    cli("upload", report, *flags, "--missing-as=internal_error")
    rows = [row for row in read_source(source).rows() if row["outcome"] == "INTERNAL_ERROR"]
    assert [(row["test_id"], row["shard"]) for row in rows] == [("(job) unit", "3")]


@pytest.mark.parametrize(("flags", "message"), [(["--to=source"], "--commit"), (["--commit=c1"], "--to")])
def test_what_cannot_be_found_out_is_asked_for(cli, report, flags, message):
    result = cli("upload", report, *flags)
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_an_unreachable_bucket_warns_and_fails_only_if_strict(cli, report, bucket):
    arguments = ("upload", report, "--to", f"{bucket}-gone", "--commit=c1")
    result = cli(*arguments)
    assert (result.exit_code, "Warning: Nothing was uploaded. There is no bucket" in result.stderr) == (0, True)
    assert cli(*arguments, "--strict").exit_code == 1


@pytest.fixture
def put_only_bucket(monkeypatch):
    """Answers as S3 does to credentials that may only put."""
    stored = {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            data = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path in stored and self.headers["If-None-Match"] == "*":
                return self.answer(412, "<Error><Code>PreconditionFailed</Code></Error>")
            stored[self.path] = data
            return self.answer(200, "")

        def do_GET(self):
            self.answer(403, "<Error><Code>AccessDenied</Code></Error>")

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield stored
        server.shutdown()


def test_permission_to_put_is_enough(cli, report, repo, put_only_bucket):
    repo.commit("a.py")
    for arguments in (["upload", report], ["upload-git"]):
        assert "Uploaded 1" in cli(*arguments, "--to=s3://bucket", "--strict").stderr
        assert "already has" in cli(*arguments, "--to=s3://bucket", "--strict").stderr
    assert len(put_only_bucket) == 2


@pytest.mark.parametrize("commit", ["c1", "..", "a/b c"])
def test_the_uploads_of_one_commit_are_found_by_their_keys(cli, report, source, commit):
    for each, variant in [(commit, "linux"), (commit + "0", "other"), (commit, "windows")]:
        cli("upload", report, "--to", source, "--commit", each, "--variant", variant)
    uploads = uploads_of(open_store(str(source)), commit)
    assert [(upload.run.variant, len(upload.reports[0].cases)) for upload in uploads] == [("linux", 2), ("windows", 2)]
    assert all(upload.key.startswith("uploads/") for upload in uploads)


def by_hand(manifest, *members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, text in [("flakypipe-upload.json", json.dumps(manifest)), *members]:
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return file.getvalue()


# Buckets hold uploads like these. Never edit them to make a test pass.
RUN_OF_VERSION_1 = {
    "format_version": 1,
    "kind": "run",
    "uploaded_at": "2026-03-01T10:00:00Z",
    "commit": "c1",
    "branch": "topic",
    "base_commit": "c0",
    "changed_paths": ["a.py"],
    "reports": [{"name": "a.xml", "sha256": "00"}],
    "added_by_a_later_release": True,
}
COMMIT_OF_VERSION_1 = '{"commit": "c1", "timestamp": "2026-03-01T10:00:00Z", "position": 4, "paths": ["a.py"]}\n'


def test_version_1_stays_readable():
    run = read(by_hand(RUN_OF_VERSION_1, ("reports/a.xml", REPORT)))
    assert (run.column("base_commit"), run.column("path", "changes")) == (["c0", "c0"], ["a.py"])
    git = read(by_hand({"format_version": 1, "kind": "git"}, ("commits.jsonl", COMMIT_OF_VERSION_1)))
    assert (git.column("position", "commits"), git.column("path", "changes")) == ([4], ["a.py"])


@pytest.mark.parametrize(
    ("manifest", "message"),
    [(RUN_OF_VERSION_1 | {"format_version": 2}, "Upgrade"), (RUN_OF_VERSION_1, "cut short"), ([], "damaged")],
)
def test_a_newer_or_damaged_upload_is_refused(manifest, message):
    with pytest.raises(InputError, match=message):
        read(by_hand(manifest))
