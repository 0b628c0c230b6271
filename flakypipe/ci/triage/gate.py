"""Triage: from the reports of a run to a finding for each failure."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date

from flakypipe.ci.change import Change
from flakypipe.ci.triage.completeness import doubts_by_runner, read_run, unexplained_exits
from flakypipe.ci.triage.excuses import Evidence, Vetoes, judge
from flakypipe.ci.triage.findings import Finding, Label, Triage, failures_among, fold_only, stored_as, troubled_ids
from flakypipe.ci.triage.main_line import MainLine
from flakypipe.ci.triage.quarantine import Quarantine
from flakypipe.ci.triage.tables import damage_as_storage_error, fresh_tables, rows_by_test
from flakypipe.config import Settings
from flakypipe.core.outcomes import Outcome
from flakypipe.errors import StorageError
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
    failures = failures_among(troubled)
    problems += unexplained_exits(reports, failures, exit_codes, settings)
    doubts = doubts_by_runner(reports, settings.trusted_runners)
    if doubts and any(exit_codes):
        # Nothing says whose exit code it is, so one runner's flake could explain another's error.
        doubts = dict.fromkeys((test.runner for test in failures), next(iter(doubts.values()))) | doubts
    notices: list[str] = []
    try:
        with damage_as_storage_error():
            findings = _findings(failures, settings, day, find_change, doubts, notices) if failures else []
    except StorageError as error:
        notices.append(f"{error} Nothing is excused.")
        findings = [Finding(test, Label.UNKNOWN, "There are no fresh tables to judge it by.") for test in failures]
    order = list(Label)
    findings.sort(
        key=lambda found: (found.is_excused, order.index(found.label), found.test.test_id, found.test.variant)
    )
    tests = len({(case.test_id, case.variant) for report in reports for case in report.cases})
    retried = sum(test.verdict is Outcome.FLAKY and not test.failure for test in troubled)
    return Triage(findings, problems, notices, tests, retried)


def _findings(
    failures: Sequence[FoldedTest],
    settings: Settings,
    day: date,
    find_change: Callable[[], Change],
    doubts: Mapping[str, str],
    notices: list[str],
) -> list[Finding]:
    snapshot, change = fresh_tables(settings, day), find_change()
    ids = {test.test_id for test in failures}
    standings = rows_by_test(snapshot, TESTS, ["status", "rule_label", "reason", "file"], ids)
    keys = {(test.test_id, test.variant): stored_as(test, standings) for test in failures}
    main_line = MainLine(snapshot, change)
    vetoes = Vetoes.of(change, main_line, doubts)
    notices += vetoes.notices
    if not main_line.is_placed:
        instead = "Their newest commit stands in." if main_line.can_answer else "Only its uploads can show it broken."
        notices.append(f"The merge base is not known to the tables. {instead}")
    judged = main_line.in_tables(set(keys.values()))
    at_base = {test: judged[key] for test, key in keys.items() if key in judged}
    if settings.source:
        try:
            uploaded = main_line.in_uploads(open_store(settings.source), keys, settings)
            at_base |= {test: sighting.after(at_base.get(test)) for test, sighting in uploaded.items()}
        except StorageError as error:
            notices.append(f"Today's uploads cannot be read, so nothing counts as already broken. {error}")
            at_base = {}

    if standings and standings.keys().isdisjoint(keys.values()):
        variants = ", ".join(repr(name) for name in sorted({name for _, name in standings})[:5])
        notices.append(f"The tables know these tests only in other variants ({variants}). Is --variant right?")
    quarantine = Quarantine.read(snapshot, settings.quarantine_forbid, ids)
    findings = []
    for test in failures:
        key, sighting = keys[test.test_id, test.variant], at_base.get((test.test_id, test.variant))
        standing = standings[key][0] if key in standings else None
        finding = judge(test, quarantine, Evidence(key, sighting, standing, main_line.can_answer))
        findings.append(vetoes.apply(finding, (standing or {}).get("file") or ""))
    return findings
