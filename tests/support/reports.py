"""Write a report in a line or two, and see how it is read."""

import io
import json
import tarfile
import tempfile
import zipfile
from pathlib import Path

from flakypipe.core.outcomes import LETTERS
from flakypipe.readers.reports import read_reports
from flakypipe.readers.reports.folding import fold_reports
from flakypipe.readers.reports.rows import new_attempts, rows_of

FAILURE = '<failure message="boom"/>'
GRADLE = (
    'name="a.B" tests="1" skipped="0" failures="0" errors="0" timestamp="2026-03-01T10:00:00" hostname="h" time="1"'
)


def result_rows(reports, run):
    return rows_of(new_attempts(reports, run), run)


def case(name, children="", classname="a.B", attributes=""):
    return f'<testcase classname="{classname}" name="{name}" {attributes}>{children}</testcase>'


def suite(*cases, header='name="s"', root=""):
    return f"<testsuites {root}><testsuite {header}>{''.join(cases)}</testsuite></testsuites>"


def json_lines(*events):
    return "".join(f"{event if isinstance(event, str) else json.dumps(event)}\n" for event in events)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in members.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def read_all(content, name="report"):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "content")
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_reports(file, name))


def read(content, name="report"):
    (report,) = read_all(content, name)
    return report


def attempts(content):
    """{"a.B::t": "FP"}, with a variant in brackets after the id, and a bar between distinct tests of one name."""
    marks = {}
    for test in fold_reports(read_all(content)):
        occurrences = sorted({attempt.occurrence for attempt in test.attempts})
        marks[f"{test.test_id} [{test.variant}]" if test.variant else test.test_id] = "|".join(
            "".join(LETTERS[attempt.outcome] for attempt in test.attempts if attempt.occurrence == occurrence)
            for occurrence in occurrences
        )
    return marks


def verdicts(*contents, **settings):
    reports = [report for content in contents for report in read_all(content)]
    return {test.test_id: test.verdict for test in fold_reports(reports, **settings)}


def bazel_event(kind, label="//a:t", key=None, **body):
    return {"id": {kind: {"label": label, "configuration": {"id": "c"}, **(key or {})}}, **body}


def bazel_result(status, attempt=1, shard=1, **fields):
    key = {"run": 1, "shard": shard, "attempt": attempt}
    return bazel_event("testResult", key=key, testResult={"status": status, **fields})


def bazel_summary(status):
    return bazel_event("testSummary", testSummary={"overallStatus": status})


def bazel_build(*events):
    return json_lines({"id": {"started": {}}, "started": {"command": "test"}}, *events, {"id": {"buildFinished": {}}})
