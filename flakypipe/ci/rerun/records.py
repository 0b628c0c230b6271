"""What the tables know of a test's flakes: how many reruns it needs, and whether it is new."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow.compute as pc

from flakypipe.ci.triage.excuses import has_flaked
from flakypipe.ci.triage.gate import Gate
from flakypipe.ci.triage.main_line import MainLine
from flakypipe.ci.triage.quarantine import Quarantine, flakes_like
from flakypipe.ci.triage.tables import Row, Test, rows_by_test
from flakypipe.config import Settings
from flakypipe.core.arrow import texts
from flakypipe.core.edits import Edits
from flakypipe.core.identity import split_id
from flakypipe.core.marks import Kind, latest_mark
from flakypipe.errors import StorageError
from flakypipe.readers.reports import Case
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.storage import open_store
from flakypipe.tables.flakes import FLAKE_SIGNATURES
from flakypipe.tables.judged import TESTS
from flakypipe.warehouse import Snapshot

# The chance that a flake which has just failed fails again: the least that is assumed, and where nothing is known.
_LEAST_PERSISTENCE, _UNKNOWN_PERSISTENCE = 0.3, 0.4
_MOST_PERSISTENCE = 0.95
# The share of changes that are taken to break a given test.
_BREAK_RATE = 0.01
# Where more tests than this are unknown, and they are most of the run, the tables lack the suite.
_MOST_NEW = 50


@dataclass(frozen=True)
class Record:
    # Its row in `tests`, and its rows in `flake_signatures`.
    standing: Row = field(default_factory=dict)
    flakes: Sequence[Row] = ()
    # The test whose record this is, if it was moved or renamed.
    former_id: str = ""

    @property
    def is_flaky(self) -> bool:
        return bool(self.flakes) or has_flaked(self.standing)

    def explains(self, failure: FoldedTest) -> bool:
        """The test has flaked before, and with these messages, if any of its flakes left one."""
        has_messages = any(row["signature"] for row in self.flakes)
        return self.is_flaky and (not has_messages or bool(flakes_like(failure, list(self.flakes))))

    def reruns(self, settings: Settings) -> int:
        """After so many more failures, a flake is less likely than `rerun_flake_risk`. docs/reruns.md derives it."""
        lengths = (row[name] for row in self.flakes for name in ("longest_failed_attempts", "longest_failed_commits"))
        longest, count = max(lengths, default=0), sum(row["flakes"] for row in self.flakes)
        persistence = max(
            _LEAST_PERSISTENCE if self.standing else _UNKNOWN_PERSISTENCE,
            (self.standing.get("flake_rate_high") or 0) * self.is_flaky,
            (count + 2) ** (-1 / longest) if longest else 0,
        )
        odds = max((self.standing.get("flake_rate") or 0) / _BREAK_RATE, 1)
        risk = settings.rerun_flake_risk
        needed = math.log(risk / (1 - risk) / odds) / math.log(min(persistence, _MOST_PERSISTENCE))
        return min(max(math.ceil(needed), longest, 1), settings.rerun_max_attempts)


class Records:
    """`run` holds the tests of the command, and grows if a later round gets further than the first."""

    def __init__(self, gate: Gate, run: Mapping[Test, Case], variant: str) -> None:
        self._gate, self._run, self._variant = gate, run, variant
        self._edits = Edits(gate.change.paths or ())

    def of(self, failures: Sequence[FoldedTest]) -> list[Record]:
        found = self._gate.from_tables(lambda snapshot: self._of(snapshot, failures)) if failures else []
        return found or [Record() for _ in failures]

    def is_fixed(self, failure: FoldedTest) -> bool:
        """Someone says that its flakes are over, and it has had none since."""
        fix = latest_mark(self._gate.decisions.marks, [Kind.FIXED], failure.test_id, failure.variant)
        flakes = (row for key in self._keys((failure.test_id, failure.variant)) for row in self._flaky.get(key, ()))
        return bool(fix and all(row["last_seen_at"] and row["last_seen_at"] <= fix.marked_at for row in flakes))

    def new_or_edited(self) -> list[Test]:
        """In the order they ran, without known flaky tests that were only edited or moved."""
        unknown = set(self._gate.from_tables(self._unknown))
        touched = [test for test, case in self._run.items() if test in unknown or self._is_edited(test[0], case.file)]
        return [test for test in touched if not self._was_flaky(test, is_unknown=test in unknown)]

    def _was_flaky(self, test: Test, *, is_unknown: bool) -> bool:
        if not is_unknown:
            return any(key in self._flaky for key in self._keys(test))
        namesakes = (key for key in self._forebears(test) if split_id(key[0])[1] == split_id(test[0])[1])
        return any(self._is_edited(test_id) for test_id, _ in namesakes)

    def _is_edited(self, test_id: str, file: str = "") -> bool:
        return bool(self._gate.change.paths and self._edits.editing_path(test_id, file))

    def _keys(self, test: Test) -> tuple[Test, Test]:
        return test, (test[0], self._variant)

    @cached_property
    def _flaky(self) -> dict[Test, list[Row]]:
        """When each flaky test last flaked, for each of its messages."""

        def read(snapshot: Snapshot) -> list[tuple[Test, list[Row]]]:
            rows = rows_by_test(snapshot, FLAKE_SIGNATURES, ["last_seen_at"])
            for batch in snapshot.batches(TESTS, ["test_id", "variant", "status", "rule_label"]):
                labelled = batch.filter(pc.is_in(batch["rule_label"], texts(["flaky"]))).to_pylist()
                rows = {(row["test_id"], row["variant"]): [] for row in labelled if has_flaked(row)} | rows
            return list(rows.items())

        return dict(self._gate.from_tables(read))

    @cached_property
    def _vanished(self) -> dict[str, list[Test]]:
        """The flaky tests that this run lacks, by their names and by their groups."""
        present, by_part = {test_id for test_id, _ in self._run}, dict[str, list[Test]]()
        for test in (test for test in self._flaky if test[0] not in present):
            for part in filter(None, split_id(test[0])):
                by_part.setdefault(part, []).append(test)
        return by_part

    def _forebears(self, test: Test) -> list[Test]:
        """What it may have been before it was moved or renamed."""
        found = (key for part in reversed(split_id(test[0])) for key in self._vanished.get(part, ()))
        return [key for key in found if key[1] in (test[1], self._variant)]

    def _of(self, snapshot: Snapshot, failures: Sequence[FoldedTest]) -> list[Record]:
        tests = [(failure.test_id, failure.variant) for failure in failures]
        ids = {test_id for test in tests for test_id, _ in (test, *self._forebears(test))}
        standings = rows_by_test(
            snapshot, TESTS, ["status", "rule_label", "flake_rate", "flake_rate_high", "file"], ids
        )
        signatures = Quarantine.read(snapshot, (), ids).signatures
        streaks = rows_by_test(snapshot, FLAKE_SIGNATURES, ["longest_failed_commits"], ids)

        def record(key: Test, former_id: str = "") -> Record:
            rows = zip(signatures.get(key, []), streaks.get(key, []), strict=True)
            flakes = [row | {"longest_failed_commits": more["longest_failed_commits"] or 0} for row, more in rows]
            return Record(standings.get(key, [{}])[0], flakes, former_id)

        def of(test: Test, failure: FoldedTest) -> Record:
            if own := [key for key in self._keys(test) if key in standings or key in signatures]:
                return record(own[0])
            for key in self._forebears(test):
                former = record(key, key[0])
                is_moved = split_id(key[0])[1] == split_id(test[0])[1] and self._is_edited(key[0])
                # Otherwise only its message can show that it is the same test.
                if is_moved or (any(row["signature"] for row in former.flakes) and former.explains(failure)):
                    return former
            return Record()

        return list(map(of, tests, failures))

    def _unknown(self, snapshot: Snapshot) -> list[Test]:
        wanted, known = texts({test_id for test_id, _ in self._run}), set[Test]()
        variants: set[str] = set()
        for batch in snapshot.batches(TESTS, ["test_id", "variant"]):
            variants.update(batch["variant"].unique().to_pylist())
            ours = batch.filter(pc.is_in(batch["test_id"], wanted))
            known.update(zip(ours["test_id"].to_pylist(), ours["variant"].to_pylist(), strict=True))
        unknown = [
            test for test in self._run if known.isdisjoint(self._keys(test)) and variants & {test[1], self._variant}
        ]
        if len(unknown) > max(_MOST_NEW, len(self._run) / 2):
            self._gate.note("The tables lack most of these tests, so only edited ones count as new.")
            return []
        settings = self._gate.settings
        if unknown and settings.source and self._gate.change.line:
            # Those that reached main since last night are not this change's.
            with suppress(StorageError):
                on_main = MainLine(snapshot, self._gate.change).in_uploads(
                    open_store(settings.source), unknown, settings
                )
                return [test for test in unknown if test not in on_main]
        return unknown
