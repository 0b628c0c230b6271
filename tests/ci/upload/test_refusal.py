import pytest

from flakypipe.ci.upload.runs import uploads_of
from flakypipe.storage import open_store
from tests.support.git import leave_ci
from tests.support.reports import case, suite

UNREADABLE = {
    "empty.xml": b"",
    "cut.xml": b'<testsuite name="s"><testcase na',
    "results.7z": b"7z\xbc\xaf\x27\x1c" + bytes(40),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_what_no_reader_takes_is_refused_and_the_rest_is_sent(cli, tmp_path, monkeypatch, name):
    leave_ci(monkeypatch)
    monkeypatch.chdir(tmp_path)
    (reports := tmp_path / "reports").mkdir()
    (reports / "unit.xml").write_text(suite(case("t")))
    (reports / "run.log").write_text("started")
    (reports / name).write_bytes(UNREADABLE[name])
    result = cli("upload", "reports", "--to", "source", "--commit", "c1")
    assert result.exit_code == 1
    assert f"{name} is left out" in result.stderr
    [upload] = uploads_of(open_store("source"), "c1")
    assert [report.name for report in upload.reports] == ["reports/unit.xml"]
