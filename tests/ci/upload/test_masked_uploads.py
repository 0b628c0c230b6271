import gzip
import html
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.objects import read_source

SECRET = "Made" + "Up<Word>&77"
XML = (
    '<testsuite name="s"><testcase classname="s" name="{name}"><failure message="refused {value}"/>'
    "<system-out>{value}</system-out></testcase></testsuite>"
)
REPORT = XML.format(name="test_a", value=html.escape(SECRET)).encode()
GO_EVENTS = "".join(
    json.dumps({"Action": action, "Package": "s", "Test": "test_a", "Output": f"refused {SECRET}\n"}) + "\n"
    for action in ("run", "output", "fail")
)


def zipped(data, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("report.xml", data, zipfile.ZIP_DEFLATED)
        archive.writestr("job.log", SECRET, method)
    return file.getvalue()


def tarred(data):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        entry = tarfile.TarInfo("inner")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def unpacked(data):
    if data.startswith(b"\x1f\x8b"):
        return unpacked(gzip.decompress(data))
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return b"".join(unpacked(archive.read(name)) for name in archive.namelist())
    if data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            return b"".join(unpacked(archive.extractfile(member).read()) for member in archive)
    return data.replace(b"\0", b"")


@pytest.fixture
def upload(cli, source, monkeypatch):
    """What was said, and every byte that is stored."""

    def run(data, secret=SECRET):
        Path("report").write_bytes(data)
        with monkeypatch.context() as job:
            job.setenv("DB_PASSWORD", secret)
            said = cli("upload", "report", "--to", source, "--commit=c1", "--job", f"unit {SECRET}").stderr
            run.local = json.loads(cli("inspect", "report", "--format=json").stdout)
        return said, b"".join(unpacked(file.read_bytes()) for file in source.rglob("*.tar.gz"))

    return run


@pytest.mark.parametrize(
    "data",
    [
        REPORT,
        REPORT.decode().encode("utf-16"),
        GO_EVENTS.encode(),
        gzip.compress(REPORT),
        tarred(zipped(REPORT)),
        zipped(REPORT, zipfile.ZIP_BZIP2),
        zipped(gzip.compress(REPORT)[:-6]),
        XML.format(name=f"test_a[{html.escape(SECRET)}]", value=html.escape(SECRET)).encode(),
    ],
    ids=["xml", "utf-16", "json", "gzip", "zip in tar", "bzip2 in zip", "cut short", "in an id"],
)
def test_the_stored_results_have_no_secret_and_read_like_the_local_ones(upload, source, data):
    assert b"MadeUp" not in upload(data)[1]
    [stored], [local] = [row for row in read_source(source).rows() if "test_a" in row["test_id"]], upload.local[:1]
    assert (stored["test_id"], stored["outcome"], stored["message"]) == (local["test_id"], "FAILED", "refused <secret>")
    assert local["message"] == "refused <secret>"
    assert "already has" in upload(data)[0]


def test_an_archive_with_no_secret_is_stored_as_it_is(upload, source):
    upload(data := tarred(zipped(REPORT)), "Another" + "Word77")
    with tarfile.open(next(source.rglob("*.tar.gz"))) as archive:
        assert archive.extractfile("reports/report").read() == data


def test_a_plain_word_is_masked(upload):
    assert b"swordfish" not in upload(XML.format(name="test_a", value="swordfish").encode(), "swordfish")[1]


@pytest.mark.parametrize("word", ["failure", "checkout"])
def test_a_plain_word_that_the_results_need_stays(upload, source, word):
    said, _ = upload(XML.format(name="checkout", value="").encode(), word)
    assert "The value of DB_PASSWORD stays" in said
    assert [(row["test_id"], row["outcome"]) for row in read_source(source).rows()] == [("s::checkout", "FAILED")]
