"""Triage: from the reports of a run to a finding for each failure."""

from collections.abc import Callable, Sequence
from datetime import date

from flakypipe.config import Settings
from flakypipe.errors import StorageError
from flakypipe.gate.change import Change
from flakypipe.gate.completeness import read_run, unexplained_exits
from flakypipe.gate.excuses import Evidence, Vetoes, judge
from flakypipe.gate.failures import NO_FAILURE, fold_only, troubled_ids
from flakypipe.gate.findings import Finding, Label, Triage
from flakypipe.gate.flakes import Quarantine
from flakypipe.gate.main_line import MainLine
from flakypipe.gate.tables import damage_as_storage_error, fresh_tables, rows_by_test
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.storage import open_store
from flakypipe.tables.judged import TESTS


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
    """A run with no failure needs neither the tables nor git."""
    reports, problems = read_run(patterns, expected_reports)
    troubled = fold_only(reports, troubled_ids(reports, settings), variant, settings)
    failures = [test for test in troubled if test.verdict not in NO_FAILURE]
    problems += unexplained_exits(reports, len(failures), exit_codes, settings.failure_exit_codes)
    notices: list[str] = []
    try:
        with damage_as_storage_error():
            findings = _findings(failures, settings, day, find_change, notices) if failures else []
    except StorageError as error:
        notices.append(f"{error} Nothing is excused.")
        findings = [Finding(test, Label.UNKNOWN, "There are no fresh tables to judge it by.") for test in failures]
    order = list(Label)
    findings.sort(
        key=lambda found: (found.is_excused, order.index(found.label), found.test.test_id, found.test.variant)
    )
    tests = len({(case.test_id, case.variant) for report in reports for case in report.cases})
    return Triage(findings, problems, notices, tests, sum(test.verdict is Outcome.FLAKY for test in troubled))


def _findings(
    failures: Sequence[FoldedTest], settings: Settings, day: date, find_change: Callable[[], Change], notices: list[str]
) -> list[Finding]:
    snapshot, change = fresh_tables(settings, day), find_change()
    tests = {(test.test_id, test.variant): test for test in failures}
    ids = {test.test_id for test in failures}
    main_line = MainLine(snapshot, change)
    vetoes = Vetoes.of(change, main_line)
    notices += vetoes.notices
    if not main_line.is_placed:
        instead = "Their newest commit stands in." if main_line.can_answer else "Only its uploads can show it broken."
        notices.append(f"The merge base is not known to the tables. {instead}")
    at_base = main_line.in_tables(tests)
    if settings.source:
        try:
            at_base |= main_line.in_uploads(open_store(settings.source), tests, settings)
        except StorageError as error:
            notices.append(f"Today's uploads cannot be read, so nothing counts as already broken. {error}")
            at_base = {}

    standings = rows_by_test(snapshot, TESTS, ["status", "rule_label", "reason", "file"], ids)
    if standings and not standings.keys() & tests.keys():
        variants = ", ".join(repr(name) for name in sorted({name for _, name in standings})[:5])
        notices.append(f"The tables know these tests only in other variants ({variants}). Is --variant right?")
    quarantine = Quarantine.read(snapshot, settings.quarantine_forbid, ids)
    findings = []
    for key, test in tests.items():
        standing = standings[key][0] if key in standings else None
        finding = judge(test, quarantine, Evidence(at_base.get(key), standing, main_line.can_answer))
        findings.append(vetoes.apply(finding, (standing or {}).get("file") or ""))
    return findings
