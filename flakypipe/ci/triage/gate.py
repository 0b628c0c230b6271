"""Triage: from the reports of a run to a finding for each failure."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import TypeVar

from flakypipe.ci.change import Change
from flakypipe.ci.triage.completeness import doubts_by_runner, read_run, unexplained_exits
from flakypipe.ci.triage.decisions import Decisions
from flakypipe.ci.triage.excuses import Evidence, Vetoes, judge, unless_it_hides
from flakypipe.ci.triage.findings import Finding, Label, Triage, failures_among, fold_only, stored_as, troubled_ids
from flakypipe.ci.triage.main_line import MainLine
from flakypipe.ci.triage.quarantine import Quarantine
from flakypipe.ci.triage.tables import damage_as_storage_error, fresh_tables, rows_by_test
from flakypipe.config import Settings
from flakypipe.core.outcomes import Outcome
from flakypipe.errors import StorageError
from flakypipe.readers.reports.files import find_reports
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.storage import open_store
from flakypipe.tables.judged import TESTS
from flakypipe.warehouse import Snapshot

T = TypeVar("T")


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
    problems: list[str] = []
    reports = read_run(find_reports(patterns, problems.append), expected_reports, problems)
    troubled = fold_only(reports, troubled_ids(reports, settings), variant, settings)
    failures = failures_among(troubled)
    problems += unexplained_exits(reports, failures, exit_codes, settings)
    doubts = doubts_by_runner(reports, settings.trusted_runners)
    if doubts and any(exit_codes):
        # Nothing says whose exit code it is, so one runner's flake could explain another's error.
        doubts = dict.fromkeys((test.runner for test in failures), next(iter(doubts.values()))) | doubts
    gate = Gate(settings, day, find_change)
    findings = gate.findings(failures, doubts)
    tests = len({(case.test_id, case.variant) for report in reports for case in report.cases})
    retried = sum(test.verdict is Outcome.FLAKY and not test.failure for test in troubled)
    return Triage(sorted(findings, key=lambda found: found.rank), problems, gate.notices, tests, retried)


class Gate:
    """Judges failures by the tables, today's uploads and people's marks. Each is read when it is first needed."""

    def __init__(
        self, settings: Settings, day: date, find_change: Callable[[], Change], *, needs_tables: bool = True
    ) -> None:
        self.settings, self.day, self._find_change, self._needs_tables = settings, day, find_change, needs_tables
        self.notices: list[str] = []

    def note(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)

    @cached_property
    def change(self) -> Change:
        return self._find_change()

    @cached_property
    def snapshot(self) -> Snapshot | None:
        if not self.settings.warehouse and not self._needs_tables:
            return None
        try:
            with damage_as_storage_error():
                return fresh_tables(self.settings, self.day)
        except StorageError as error:
            self._note_no_tables(error)
            return None

    @cached_property
    def decisions(self) -> Decisions:
        marked = self.from_tables(lambda snapshot: [Decisions.read(self.settings, snapshot, self.day, self.note)])
        return marked[0] if marked else Decisions.read(self.settings, None, self.day, self.note)

    def from_tables(self, read: Callable[[Snapshot], list[T]]) -> list[T]:
        """Empty where there are no fresh tables. Once they prove damaged, there are none."""
        try:
            with damage_as_storage_error():
                return read(self.snapshot) if self.snapshot else []
        except StorageError as error:
            self._note_no_tables(error)
            self.snapshot = None
            return []

    def findings(self, failures: Sequence[FoldedTest], doubts: Mapping[str, str]) -> list[Finding]:
        """In the order of `failures`."""
        if not failures:
            return []
        findings = self.from_tables(lambda snapshot: self._by_history(snapshot, failures, doubts)) or [
            Finding(test, Label.UNKNOWN, "There are no fresh tables to judge it by.") for test in failures
        ]
        mutes = map(self.decisions.muted, failures)
        return [unless_it_hides(mute, doubts) if mute else found for found, mute in zip(findings, mutes, strict=True)]

    def _note_no_tables(self, error: StorageError) -> None:
        self.note(f"{error} {'Nothing is excused' if self._needs_tables else 'Reruns go on'} without them.")

    def _by_history(
        self, snapshot: Snapshot, failures: Sequence[FoldedTest], doubts: Mapping[str, str]
    ) -> list[Finding]:
        settings, decisions = self.settings, self.decisions
        ids = {test.test_id for test in failures}
        standings = rows_by_test(snapshot, TESTS, ["status", "rule_label", "reason", "file"], ids)
        keys = {(test.test_id, test.variant): stored_as(test, standings) for test in failures}
        main_line = MainLine(snapshot, self.change, decisions.outages)
        vetoes = Vetoes.of(self.change, main_line, doubts)
        for text in vetoes.notices:
            self.note(text)
        if not main_line.is_placed:
            instead = (
                "Their newest commit stands in." if main_line.can_answer else "Only its uploads can show it broken."
            )
            self.note(f"The merge base is not known to the tables. {instead}")
        judged = main_line.in_tables(set(keys.values()))
        at_base = {test: judged[key] for test, key in keys.items() if key in judged}
        if settings.source:
            try:
                uploaded = main_line.in_uploads(open_store(settings.source), keys, settings)
                at_base |= {test: sighting.after(at_base.get(test)) for test, sighting in uploaded.items()}
            except StorageError as error:
                self.note(f"Today's uploads cannot be read, so nothing counts as already broken. {error}")
                at_base = {}
        at_base = {test: decisions.with_culprit(sighting, test) for test, sighting in at_base.items()}

        if standings and standings.keys().isdisjoint(keys.values()):
            variants = ", ".join(repr(name) for name in sorted({name for _, name in standings})[:5])
            self.note(f"The tables know these tests only in other variants ({variants}). Is --variant right?")
        quarantine = decisions.without_fixed(Quarantine.read(snapshot, settings.quarantine_forbid, ids))
        findings = []
        for test in failures:
            key, sighting = keys[test.test_id, test.variant], at_base.get((test.test_id, test.variant))
            standing = standings[key][0] if key in standings else None
            finding = judge(test, quarantine, Evidence(key, sighting, standing, main_line.can_answer))
            findings.append(vetoes.apply(finding, (standing or {}).get("file") or ""))
        return findings
