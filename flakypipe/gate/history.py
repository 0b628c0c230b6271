"""Look up a failure in the tables, today's uploads and people's marks. Each is read when it is first needed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import TypeVar

from flakypipe.ci.change import Change
from flakypipe.ci.marking import current_marks, published_marks
from flakypipe.config import Settings
from flakypipe.core.marks import Kind, Mark, latest_mark, mute_of
from flakypipe.errors import StorageError
from flakypipe.experiments.runs import Test
from flakypipe.gate.evidence import Record
from flakypipe.gate.excuses import Vetoes, by_history, withheld
from flakypipe.gate.findings import Finding, Label
from flakypipe.gate.main_line import BaseVerdict, MainLine
from flakypipe.gate.quarantine import Quarantine, flakes_like
from flakypipe.gate.rates import Tally
from flakypipe.gate.tables import damage_as_storage_error, fresh_tables, has_flaked, rows_by_test
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.storage import open_store
from flakypipe.tables.declaration import Row
from flakypipe.tables.judged import TESTS
from flakypipe.warehouse import Snapshot

T = TypeVar("T")

_COLUMNS = ["status", "rule_label", "reason", "file", "flakes", "flake_rate"]
# Persistence is the chance that a flake which has just failed fails again. The tables understate it for a known flake,
# because the night mistakes a long streak for a breakage.
_PERSISTENCE_IF_STEADY, _PERSISTENCE_IF_UNKNOWN, _PERSISTENCE_IF_FLAKY = 0.3, 0.4, 0.7
# This share of changes is assumed to break a given test.
_BREAK_RATE = 0.01
# Rates drift, so a test's history counts as at most `_MOST_RUNS` runs. No history counts as `_LEAST_RUNS` passes.
_LEAST_RUNS, _MOST_RUNS = 30, 100


class History:
    def __init__(self, settings: Settings, day: date, find_change: Callable[[], Change], *, can_run: bool) -> None:
        self.settings, self._day, self._find_change, self._can_run = settings, day, find_change, can_run
        self.notices: list[str] = []

    def note(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)

    @cached_property
    def change(self) -> Change:
        return self._find_change()

    @cached_property
    def snapshot(self) -> Snapshot | None:
        """Open the tables, or raise if they are missing or stale. `from_tables` then sets this to None."""
        return fresh_tables(self.settings, self._day) if self.settings.warehouse or not self._can_run else None

    def from_tables(self, read: Callable[[Snapshot], T], otherwise: T) -> T:
        """Return what `read` gives, or `otherwise` if there are no tables. Damaged tables are not read again."""
        try:
            with damage_as_storage_error():
                return read(self.snapshot) if self.snapshot else otherwise
        except StorageError as error:
            self.note(f"{error} {'Reruns go on' if self._can_run else 'Nothing is excused'} without them.")
            self.snapshot = None
            return otherwise

    @cached_property
    def _published_marks(self) -> list[Mark]:
        return self.from_tables(published_marks, [])

    @cached_property
    def marks(self) -> list[Mark]:
        published = self._published_marks
        try:
            return current_marks(self.settings, self.snapshot, self.note)
        except StorageError as error:
            # A mute that the tables hold may have been lifted since.
            self.note(f"The marks cannot be read, so nothing counts as muted. {error}")
            return [mark for mark in published if mark.kind != Kind.MUTED]

    @cached_property
    def _recent_marks(self) -> list[Mark]:
        """Return the marks that the night has not yet worked into the tables."""
        published = set(self._published_marks)
        return [mark for mark in self.marks if mark not in published]

    def mute_of(self, test: Test) -> Mark | None:
        now = datetime.now(UTC)
        return mute_of(
            self.marks, *test, now if self._day <= now.date() else datetime.combine(self._day, time.max, UTC)
        )

    def muted(self, test: FoldedTest) -> Finding | None:
        if not (mute := self.mute_of((test.test_id, test.variant))):
            return None
        return Finding(test, Label.MUTED, f"It is muted until {mute.expires_at:%Y-%m-%d}: {mute.reason}", True)

    def quarantine(self, snapshot: Snapshot, test_ids: set[str] | None = None) -> Quarantine:
        """Read the quarantine. A `fixed` mark releases a test at once, unless the test is on the manual list."""
        stored = Quarantine.read(snapshot, self.settings.quarantine_forbid, test_ids)
        recent = self._recent_marks
        fixed = {test for test in stored.entries if latest_mark(recent, [Kind.FIXED], *test)}
        entries = {test: rows for test, rows in stored.entries.items() if rows[0]["is_forced"] or test not in fixed}
        return replace(stored, entries=entries)

    def records(
        self, failures: Sequence[FoldedTest], old_ids: Callable[[Test], list[Test]] = lambda _test: []
    ) -> list[Record]:
        """Return a record for each failure. `old_ids` lists a test's possible ids before a move or a rename."""
        if not failures:
            return []
        records: list[Record] = self.from_tables(lambda snapshot: self._records(snapshot, failures, old_ids), [])
        for test in () if records else failures:
            unknown = Finding(test, Label.UNKNOWN, "There are no fresh tables to judge it by.")
            veto = Vetoes(self.change, is_base_known=False).of(test) if self._can_run else ""
            records.append(Record(unknown, veto, reruns=reruns_needed({}, self.settings), history=runs_in_history({})))
        return [replace(it, finding=self.muted(it.finding.test) or it.finding) for it in records]

    def _records(
        self, snapshot: Snapshot, failures: Sequence[FoldedTest], old_ids: Callable[[Test], list[Test]]
    ) -> list[Record]:
        tests = {(test.test_id, test.variant): test for test in failures}
        ids = {test_id for test in tests for test_id, _ in (test, *old_ids(test))}
        rows = {key: found[0] for key, found in rows_by_test(snapshot, TESTS, _COLUMNS, ids).items()}
        # Results from before the test's report named a variant are stored under the run's variant alone.
        keys = {own: (own[0], test.run_variant) for own, test in tests.items()}
        keys = {own: key if own not in rows and key in rows else own for own, key in keys.items()}
        outages = {mark.run_id for mark in self.marks if mark.kind == Kind.OUTAGE and mark.run_id}
        main_line, quarantine = MainLine(snapshot, self.change, outages), self.quarantine(snapshot, ids)
        vetoes = Vetoes(self.change, main_line.is_base_known)
        for text in vetoes.notices:
            self.note(text)
        at_base = self._at_base(main_line, keys)
        variants = {variant for test_id, variant in rows if any(test_id == key[0] for key in keys)}
        if variants and rows.keys().isdisjoint(keys.values()):
            listed = ", ".join(map(repr, sorted(variants)[:5]))
            self.note(f"The tables know these tests only in other variants ({listed}). Is --variant right?")

        records = []
        for own, test in tests.items():
            key = keys[own]
            row = rows.get(key, {})
            veto = vetoes.of(test, row.get("file") or "")
            finding = withheld(by_history(test, key, row, at_base.get(own), quarantine), veto)
            for old in old_ids(own) if not row and key not in quarantine.signatures else ():
                flakes = quarantine.signatures.get(old, [])
                has_same_name = old[0].partition("::")[2] == own[0].partition("::")[2]
                is_moved = has_same_name and vetoes.of(replace(test, test_id=old[0], attempts=()))
                # Unless the test was moved, only its message can show that it is the same test.
                if is_moved or (any(flake["signature"] for flake in flakes) and flakes_like(test, flakes)):
                    key, row = old, rows.get(old, {})
                    break
            finding = replace(finding, file=test.file or row.get("file") or "")
            record = self._record(finding, row, quarantine.signatures.get(key, []))
            old_id = key[0] if key[0] != own[0] else ""
            fails_on_main = own in at_base and at_base[own].is_failing
            records.append(replace(record, veto=veto, old_id=old_id, fails_on_main=fails_on_main))
        return records

    def _record(self, finding: Finding, row: Row, flakes: list[Row]) -> Record:
        test, is_flaky = finding.test, bool(flakes) or has_flaked(row)
        is_alike = not any(flake["signature"] for flake in flakes) or bool(flakes_like(test, flakes))
        fix = latest_mark(self.marks, [Kind.FIXED], *finding.key)
        is_fixed = fix and all(flake["last_seen_at"] and flake["last_seen_at"] <= fix.marked_at for flake in flakes)
        is_known = is_flaky and is_alike and not is_fixed
        # The night may have mistaken every streak of a test that flips often for a breakage.
        flips_often = row.get("rule_label") == "flaky" and not flakes
        reruns = reruns_needed(row, self.settings, is_known_flake=is_known or flips_often)
        history = runs_in_history(row if is_known or not is_flaky else {})
        return Record(finding, is_flaky=is_flaky, is_known_flake=is_known, reruns=reruns, history=history)

    def _at_base(self, main_line: MainLine, keys: dict[Test, Test]) -> dict[Test, BaseVerdict]:
        if not main_line.is_base_known:
            instead = (
                "Their newest commit stands in." if main_line.can_answer else "Only its uploads can show it broken."
            )
            self.note(f"The merge base is not known to the tables. {instead}")
        judged = main_line.in_tables(set(keys.values()))
        at_base = {test: judged[key] for test, key in keys.items() if key in judged}
        if self.settings.source:
            try:
                uploaded = main_line.in_uploads(open_store(self.settings.source), keys, self.settings)
            except StorageError as error:
                self.note(f"Today's uploads cannot be read, so nothing counts as already broken. {error}")
                return {}
            at_base |= {test: verdict.after(at_base.get(test)) for test, verdict in uploaded.items()}
        for test, verdict in at_base.items():
            if (named := latest_mark(self._recent_marks, [Kind.CULPRIT], *test)) and named.commit:
                at_base[test] = replace(verdict, culprit=named.commit)
        return at_base


def reruns_needed(row: Row, settings: Settings, *, is_known_flake: bool = False) -> int:
    """Return how many failed reruns rule out a flake, given the test's row in `tests`. docs/gate.md derives this."""
    persistence = (
        _PERSISTENCE_IF_FLAKY if is_known_flake else _PERSISTENCE_IF_STEADY if row else _PERSISTENCE_IF_UNKNOWN
    )
    odds = max((row.get("flake_rate") or 0) / _BREAK_RATE, 1)
    risk = settings.rerun_flake_risk
    needed = math.log(risk / (1 - risk) / odds) / math.log(persistence)
    return min(max(math.ceil(needed), 1), settings.rerun_max_attempts)


def runs_in_history(row: Row) -> Tally:
    rate = row.get("flake_rate") or 0
    runs = min((row.get("flakes") or 1) / rate, _MOST_RUNS) if rate else _MOST_RUNS if row else _LEAST_RUNS
    return Tally(rate * runs, (1 - rate) * runs)
