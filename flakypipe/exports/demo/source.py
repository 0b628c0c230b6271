"""Write the simulated month as a source: CSV files, then pytest's JUnit reports under a key pattern."""

import csv
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

from lxml import etree

from flakypipe.core.identity import pytest_test_id
from flakypipe.core.outcomes import Outcome
from flakypipe.exports.demo.simulation import Commit, simulate
from flakypipe.exports.demo.story import JUNIT_FROM_DAY

KEY_PATTERN = "reports/{branch}/{commit}/{run_id}/**"

_RUN_STARTS_AFTER = timedelta(minutes=4)
_BETWEEN_RUNS = timedelta(hours=3)


def write_source(folder: Path, last_day: date) -> None:
    commits = list(simulate(last_day))
    folder.mkdir(parents=True, exist_ok=True)
    listed = (
        (c.id, c.time.isoformat(), c.author, f"Change {c.paths[0].removeprefix('shop/')} (#{number})")
        for number, c in enumerate(commits, start=401)
    )
    _write_csv(folder / "commits.csv", "commit,timestamp,author,title", listed)
    _write_csv(folder / "changes.csv", "commit,path", ((c.id, path) for c in commits for path in c.paths))
    runs = dict(enumerate((commit for commit in commits if commit.attempts), start=1001))
    results = (
        (
            pytest_test_id(f"tests/test_{attempt.suite}.py::test_{attempt.test}"),
            commit.id,
            (commit.time + _RUN_STARTS_AFTER + attempt.run * _BETWEEN_RUNS).isoformat(),
            attempt.outcome,
            f"{run_id}-{attempt.run}" if attempt.run else run_id,
            attempt.duration_s,
            attempt.message,
        )
        for run_id, commit in runs.items()
        for attempt in commit.attempts
        if commit.day < JUNIT_FROM_DAY
    )
    _write_csv(folder / "results.csv", "test_id,commit,timestamp,outcome,run_id,duration_s,message", results)
    for run_id, commit in runs.items():
        if commit.day >= JUNIT_FROM_DAY:
            _write_junit(folder / f"reports/main/{commit.id}/{run_id}/junit.xml", commit)


def _write_csv(file: Path, header: str, rows: Iterable[Iterable[object]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header.split(","), *rows])


def _write_junit(file: Path, commit: Commit) -> None:
    root = etree.Element("testsuites", name="pytest tests")
    suite = etree.SubElement(root, "testsuite", name="pytest", timestamp=(commit.time + _RUN_STARTS_AFTER).isoformat())
    last_attempts = {(attempt.suite, attempt.test): attempt for attempt in commit.attempts}
    for attempt in commit.attempts:
        names = {"classname": f"tests.test_{attempt.suite}", "name": f"test_{attempt.test}"}
        case = etree.SubElement(suite, "testcase", {**names, "file": f"tests/test_{attempt.suite}.py"})
        case.set("time", str(attempt.duration_s))
        # pytest writes an attempt that it retried as a bare case.
        if attempt.outcome == Outcome.FAILED and last_attempts[attempt.suite, attempt.test] is attempt:
            etree.SubElement(case, "failure", message=attempt.message)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(etree.tostring(root, encoding="utf-8", xml_declaration=True))
