"""Run `flakypipe triage`, the gate that cannot rerun tests and so needs reports that account for the whole run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from flakypipe.ci.change import Change
from flakypipe.ci.git import Repository
from flakypipe.config import Settings
from flakypipe.experiments.exit_codes import unexplained_exits
from flakypipe.experiments.runs import Results, read_run
from flakypipe.gate.decide import decide_without_reruns
from flakypipe.gate.findings import Triage
from flakypipe.gate.history import History
from flakypipe.gate.known_tests import KnownTests
from flakypipe.gate.messages import mentions
from flakypipe.readers.reports import Report
from flakypipe.readers.reports.files import ReportFile, find_reports
from flakypipe.readers.reports.values import in_utc

# docs/gate.md says how to close each of these blind spots.
_BLIND_SPOTS = {
    "jest": "Jest leaves out a suite that does not load, unless reportTestSuiteErrors is set",
    "vitest": "Vitest leaves out unhandled errors, unless they are given an exit code of their own",
    "nextest": "nextest leaves out the tests after a failure, unless it runs with --no-fail-fast",
    "phpunit": "PHPUnit leaves out the warnings and deprecations that it may be set to fail on",
    "playwright": "Playwright leaves out errors outside any test, except in its JSON report",
    "go": "a check in TestMain may be made only when every test has passed",
    "maven": "Maven ends the same way for any error, unless it runs with -Dmaven.test.failure.ignore",
    "gradle": "Gradle ends the same way for any error, unless its test tasks have ignoreFailures",
}
_OLDEST = timedelta(days=1)
# Clocks differ a little, and a time with no zone may be from anywhere.
_SKEW, _ZONES = timedelta(minutes=5), timedelta(hours=14)


def triage(
    patterns: Sequence[str],
    settings: Settings,
    day: date,
    find_change: Callable[[], Change],
    *,
    variant: str = "",
    exit_codes: Sequence[int] = (),
    expected_reports: int | None = None,
) -> Triage:
    """Judge a run by its reports and by history. A run with no failure needs neither the tables nor git."""
    problems: list[str] = []
    files = find_reports(patterns, problems.append)
    results = Results.of(read_run(files, expected_reports, problems), variant, settings)
    problems += unexplained_exits(results, exit_codes, settings)
    history = History(settings, day, find_change, can_run=False)
    records = dict(zip(results.failures, history.records(list(results.failures.values())), strict=True))
    notices, known, doubt = history.notices.copy(), KnownTests(history, results.cases, variant), ""
    if records:
        doubt = (
            _old_report(files, results.reports, day)
            or _blind_spot(results.reports, exit_codes, settings)
            or _suspicious_skip(results, known, history)
        )
    answer = decide_without_reruns(settings, results, records, problems, doubt)
    missing = known.notice_of_missing(results.skipped)
    return replace(answer, notices=notices + [missing] * bool(missing))


def _suspicious_skip(results: Results, known: KnownTests, history: History) -> str:
    for test in (test for test in results.skipped if not history.mute_of(test)):
        reason = results.cases[test].message
        if known.usually_runs(test) or any(mentions(reason, failed) for failed, _ in results.failures):
            return f"{test[0]} was skipped, perhaps because of a failure"
    return ""


def _blind_spot(reports: Sequence[Report], exit_codes: Sequence[int], settings: Settings) -> str:
    """Say why the reports may hide an error. Exit codes name no runner, so a flake can hide another runner's error."""
    has_ended_well = bool(exit_codes) and not any(exit_codes)
    complete = {"pytest", *(report.runner for report in reports if report.shows_errors or report.is_authoritative)}
    for report in (report for report in reports if report.runner not in settings.trusted_runners):
        usual = f"{report.runner} reports are not known to show every error and every test that did not run"
        is_complete = has_ended_well or report.runner in complete or "bazel" in complete
        if doubt := report.doubt or ("" if is_complete else _BLIND_SPOTS.get(report.runner, usual)):
            return f"{doubt}. If that can hide nothing here, add {report.runner} to trusted_runners"
    return ""


def _old_report(files: Sequence[ReportFile], reports: Sequence[Report], day: date) -> str:
    """Say why the reports may be from an earlier run. Bazel is exempt, since it keeps the reports of cached tests."""
    if any(report.runner == "bazel" for report in reports):
        return ""
    now = min(datetime.now(UTC), datetime.combine(day, time.max, UTC))
    earliest = now - _OLDEST
    if committed := Repository(Path()).committed_at("HEAD"):
        earliest = max(earliest, min(committed, now) - _SKEW)
    times = [(file.name, datetime.fromtimestamp(file.path.stat().st_mtime, UTC)) for file in files]
    times += [(it.name, in_utc(it.started) + _ZONES * (not it.started.tzinfo)) for it in reports if it.started]
    return next((f"{name} is from an earlier run, of {at:%Y-%m-%d}" for name, at in times if at < earliest), "")
