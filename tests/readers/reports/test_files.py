"""A file that may hold results is read or named. Any other file is passed over in silence."""

import bz2
import gzip
import json
import lzma

import pytest

from flakypipe.readers.reports import read_reports
from flakypipe.readers.reports.files import find_reports
from tests.support.reports import FAILURE, case, suite, tarred, zipped

PASSES, FAILS = suite(case("adds")), suite(case("pays", FAILURE))
RSPEC = json.dumps({"examples": [{"description": "pays", "status": "failed"}]})


@pytest.fixture
def problems(tmp_path):
    """What the gate would hear of a folder with these files, and the number of cases that it would see."""

    def problems(files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        heard = []
        found = find_reports([str(tmp_path)], heard.append)
        reports = [report for file in found for report in read_reports(file.path, file.name)]
        heard += [f"{report.name}: {report.problem}" for report in reports if report.problem]
        return heard, sum(len(report.cases) for report in reports)

    return problems


UNREADABLE = {
    "rspec.json": RSPEC,
    "cargo.log": '{ "type": "test", "event": "failed", "name": "pays" }\n',
    "pytest.jsonl": '{"pytest_version": "9"}\n{"nodeid": "t.py::pays", "outcome": "failed"}\n',
    "catch.xml": '<?xml version="1.0"?><Catch2TestRun name="t"><TestCase name="pays"/></Catch2TestRun>',
    "cppunit.xml": "<TestRun>\n<FailedTests><FailedTest/></FailedTests></TestRun>",
    "own.xml": '<run><test name="pays" result="FAIL"/></run>',
    "packed.json.gz": gzip.compress(RSPEC.encode()),
    "inside.zip": zipped({"a.json": RSPEC}),
    "beside.zip": zipped({"a.json": RSPEC, "b.xml": PASSES}),
    "empty.xml": "",
    "cucumber.json": "",
    "early.xml": "<?xml version='1.0'?>\n<testsu",
    "zeros.xml": bytes(100),
    "junit.xml": "Segmentation fault",
    "1f-result.json": '{"name": "pays", "sta',
    "cut.zip": zipped({"a.xml": FAILS})[:-30],
    "cut.tar.xz": tarred({"a.xml": FAILS}, "w:xz")[:40],
    "corrupt.tar.bz2": bz2.compress(b"x")[:12] + bytes(40),
    "error-page.zip": "<html>404</html>",
    "more.tar.zst": b"\x28\xb5\x2f\xfd" + bytes(20),
    "more.7z": b"7z\xbc\xaf\x27\x1c" + bytes(20),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_report_that_cannot_be_read_is_named(problems, name):
    (heard,), _ = problems({"unit.xml": PASSES, name: UNREADABLE[name]})
    assert name in heard


def test_ordinary_files_are_silent(problems):
    files = {
        "run.log": "FAILED test_pays\n",
        "empty.log": "",
        "cut.log.gz": gzip.compress(bytes(range(256)) * 9)[:60],
        "big.log.zst": b"\x28\xb5\x2f\xfd" + bytes(20),
        "shot.png": b"\x89PNG\0",
        "coverage.xml": '<?xml version="1.0"?><coverage line-rate="1"><packages/></coverage>',
        "coverage-final.json": '{"/a.js": {"path": "/a.js", "s": {"0": 1}}}',
        "index.html": '<!doctype html><html><test name="a" status="failed"></html>',
        "app.jar": zipped({"A.class": b"\xca\xfe", "pom.xml": "<project/>"}),
        "testng.xml": '<suite name="s"><test name="t"/></suite>',
        "Build.xml": '<Site Name="m"><Build/></Site>',
        "arm.xml": '<robot name="arm"><link/></robot>',
        ".last-run.json": '{"status": "failed", "failedTests": ["a"]}',
        "test-data.json": '{"status": "failed"}',
        "results.jsonl": '{"test_id": "t", "outcome": "failed", "tests": []}',
        f"{'a' * 36}-container.json": '{"uuid": "u", "befores": [{"status": "passed"}]}',
        f"{'a' * 36}-attachment.json": RSPEC,
    }
    assert problems({"unit.xml": PASSES, **files}) == ([], 1)


@pytest.mark.parametrize("pack", [dict, lambda files: {"all.zip": zipped(files)}])
def test_a_readable_report_of_the_same_tests_covers_an_unknown_format(problems, pack):
    assert problems(pack({"rspec.json": RSPEC, "rspec.xml": FAILS})) == ([], 1)
    assert problems(pack({"rspec.json": RSPEC, "rspec.xml": suite(case("pays"))}))[0]
    assert problems(pack({"rspec.json": RSPEC, "rspec.xml": suite(case("adds", FAILURE))}))[0]


def test_xz_and_bzip2_are_read(problems):
    files = {"a.tar.xz": tarred({"a": FAILS}, "w:xz"), "b.tbz": tarred({"b": FAILS}, "w:bz2")}
    assert problems(files | {"c.xml.xz": lzma.compress(FAILS.encode())}) == ([], 3)
