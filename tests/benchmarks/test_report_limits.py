"""Time and peak memory of `flakypipe inspect` on reports with 100 MB of output, and on files past each limit."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from tests.support.reports import case, suite

LINE = "2026-03-01 10:00:00 INFO a line of the log, with no end of others like it\n"
LINES = 100_000_000 // len(LINE) + 1
# From a fresh process, because a child starts with the peak memory of its parent.
MEASURE = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:]).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def junit_with(output):
    return suite(case("loud", f"<failure/><system-out>{output}</system-out>"), case("after"))


def go_with_output():
    events = [{"Action": "output", "Output": LINE * 10}, {"Action": "fail"}]
    output, end = (json.dumps(event | {"Package": "p", "Test": "loud"}) + "\n" for event in events)
    return output * (LINES // 10) + end


def playwright_with_output():
    test = {"results": [{"status": "failed", "stdout": [{"text": LINE * LINES}]}], "status": "unexpected"}
    return json.dumps({"config": {"rootDir": "/"}, "suites": [{"specs": [{"title": "loud", "tests": [test]}]}]})


def gzip_of_spaces(start, mebibytes):
    return gzip.compress(start) + gzip.compress(b" " * 2**20) * mebibytes


def zip_of_empty_members(file, count):
    with zipfile.ZipFile(file, "w") as archive:
        for index in range(count):
            archive.writestr(f"{index}.xml", "")


LOUD = {
    "JUnit, CDATA": lambda: junit_with(f"<![CDATA[{LINE * LINES}]]>"),
    "JUnit, to be repaired": lambda: junit_with(f"&#27;[31m{LINE}" * LINES),
    "go test -json": go_with_output,
    "Playwright JSON": playwright_with_output,
}
PAST_A_LIMIT = {
    "10 GiB report, gzipped": lambda file: file.write_bytes(gzip_of_spaces(b"<testsuite>", 10_240)),
    "10 GiB archive, gzipped": lambda file: file.write_bytes(gzip_of_spaces(b"PK\x03\x04", 10_240)),
    "200,000 members": lambda file: zip_of_empty_members(file, 200_000),
    "a million levels": lambda file: file.write_text("<testsuite>" * 1_000_000),
    "20 million elements": lambda file: file.write_text("<testsuite>" + "<a/>" * 20_000_000),
}


def inspect(name, file):
    command = [sys.executable, "-c", MEASURE, "flakypipe", "inspect", file, "--format", "csv"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    file.unlink()
    code, cpu_s, peak_mib = map(float, result.stdout.splitlines()[-1].split())
    print(f"\n{name}: {cpu_s:.1f} s of CPU, {peak_mib:.0f} MiB at the peak")
    assert peak_mib < 1024
    return code, cpu_s, result.stdout + result.stderr


@pytest.mark.parametrize("name", LOUD)
def test_a_report_with_100_mb_of_output_is_read(name, tmp_path):
    (tmp_path / "report").write_text(LOUD[name]())
    code, _, output = inspect(name, tmp_path / "report")
    assert code == 0
    assert "loud,,FAILED" in output


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_quickly(name, tmp_path):
    PAST_A_LIMIT[name](tmp_path / "file")
    code, cpu_s, output = inspect(name, tmp_path / "file")
    assert code == 1
    assert "past the limit" in output
    assert cpu_s < 10
