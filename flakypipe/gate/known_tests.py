"""Compare a run's tests with the tables, to find which are new, edited, reached by the change, or missing."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.ci.git import Repository
from flakypipe.core.arrow import texts
from flakypipe.core.identity import split_id
from flakypipe.core.privacy import mask_id
from flakypipe.core.text import counted
from flakypipe.errors import StorageError
from flakypipe.experiments.runs import Test
from flakypipe.gate.history import History
from flakypipe.gate.known_flakes import polluters
from flakypipe.gate.main_line import MainLine
from flakypipe.gate.tables import has_flaked, rows_by_test
from flakypipe.readers.reports import Case
from flakypipe.storage import open_store
from flakypipe.tables.declaration import Row
from flakypipe.tables.flakes import FLAKE_SIGNATURES
from flakypipe.tables.judged import TESTS
from flakypipe.warehouse import Snapshot

# Where more tests than this are unknown, and they are most of the run, the tables lack the suite.
_MOST_NEW = 50


class KnownTests:
    def __init__(self, history: History, cases: Mapping[Test, Case], variant: str) -> None:
        self._history, self._cases, self._variant = history, cases, variant

    @cached_property
    def _rows(self) -> dict[Test, Row]:
        """Return the rows of `tests` in the variants of this run."""

        def read(snapshot: Snapshot) -> dict[Test, Row]:
            variants = texts({self._variant, *(variant for _, variant in self._cases)})
            batches = snapshot.batches(TESTS, ["test_id", "variant", "status", "rule_label", "is_gone"])
            rows = (row for batch in batches for row in batch.filter(pc.is_in(batch["variant"], variants)).to_pylist())
            return {(row["test_id"], row["variant"]): row for row in rows}

        return self._history.from_tables(read, {})

    @cached_property
    def _flaky(self) -> set[Test]:
        with_flakes: dict[Test, list[Row]] = self._history.from_tables(
            lambda snapshot: rows_by_test(snapshot, FLAKE_SIGNATURES, []), {}
        )
        return {*with_flakes, *(test for test, row in self._rows.items() if has_flaked(row))}

    def _keys(self, test: Test) -> tuple[Test, Test]:
        return test, (test[0], self._variant)

    def is_flaky(self, test: Test) -> bool:
        return not self._flaky.isdisjoint(self._keys(test))

    def never_runs(self, test: Test) -> bool:
        return any(self._rows.get(key, {}).get("rule_label") == "no_verdict" for key in self._keys(test))

    def usually_runs(self, test: Test) -> bool:
        return not self.never_runs(test) and not self._rows.keys().isdisjoint(self._keys(test))

    def notice_of_missing(self, skipped: Collection[Test], left_out: Collection[str] = ()) -> str:
        """Return a notice of tests that run on main but not here. `left_out` holds the ids that a selection skips."""
        ran = {key for test in self._cases.keys() - skipped for key in self._keys(test)}
        usual = (test for test, row in self._rows.items() if not row["is_gone"] and row["rule_label"] != "no_verdict")
        missing = sorted(
            test_id for test_id, variant in usual if (test_id, variant) not in ran and test_id not in left_out
        )
        if not missing:
            return ""
        return (
            f"This run lacks or skips {counted(len(missing), 'test')} that ran on main, such as {mask_id(missing[0])}."
        )

    def new_or_edited(self) -> list[Test]:
        """Return the new or edited tests in run order. A known flaky test does not count, even if edited or moved."""
        unknown = set(self._history.from_tables(self._unknown, list[Test]()))
        edits = self._history.change.edits.editing_path
        touched = (test for test, case in self._cases.items() if test in unknown or edits(test[0], case.file))

        def is_moved_flake(test: Test) -> bool:
            return any(split_id(old)[1] == split_id(test[0])[1] and edits(old) for old, _ in self.old_ids(test))

        return [test for test in touched if not (is_moved_flake(test) if test in unknown else self.is_flaky(test))]

    def edited_flakes(self) -> dict[str, Sequence[str]]:
        """Return the known flakes that the change edits, or whose polluters it edits, each with its polluters."""
        if not self._history.change.paths:
            return {}
        known = self._history.from_tables(polluters, dict[str, Sequence[str]]())
        edits = self._history.change.edits.editing_path
        return {
            case.test_id: known.get(test[0], ())
            for test, case in self._cases.items()
            if (test[0] in known or self.is_flaky(test))
            and (edits(test[0], case.file) or any(map(edits, known.get(test[0], ()))))
        }

    def old_ids(self, test: Test) -> list[Test]:
        """Return the flaky tests that this run lacks, and that share the given test's name or group."""
        found = (key for part in reversed(split_id(test[0])) for key in self._vanished_flakes.get(part, ()))
        return [key for key in found if key[1] in (test[1], self._variant)]

    @cached_property
    def _vanished_flakes(self) -> dict[str, list[Test]]:
        present, by_id_part = {test_id for test_id, _ in self._cases}, dict[str, list[Test]]()
        for test in sorted(test for test in self._flaky if test[0] not in present):
            for part in filter(None, split_id(test[0])):
                by_id_part.setdefault(part, []).append(test)
        return by_id_part

    def _unknown(self, snapshot: Snapshot) -> list[Test]:
        variants, history = {variant for _, variant in self._rows}, self._history
        unknown = [test for test in self._cases if self._rows.keys().isdisjoint(self._keys(test))]
        unknown = [test for test in unknown if variants & {test[1], self._variant}]
        if len(unknown) > max(_MOST_NEW, len(self._cases) / 2):
            history.note("The tables lack most of these tests, so only edited ones count as new.")
            return []
        if unknown and history.settings.source and history.change.line:
            # Tests that reached main since last night do not belong to this change.
            with suppress(StorageError):
                source = open_store(history.settings.source)
                on_main = MainLine(snapshot, history.change).in_uploads(source, unknown, history.settings)
                return [test for test in unknown if test not in on_main]
        return unknown

    def reached(self) -> list[Test]:
        """Return the steady tests that run changed code, by their recorded dependencies. The closest come first."""
        return self._history.from_tables(self._reached, []) if self._history.change.paths else []

    def _reached(self, snapshot: Snapshot) -> list[Test]:
        from flakypipe.ci.select.diffs import Diffs
        from flakypipe.ranking.graph import Graph
        from flakypipe.ranking.reach import Link, Reach

        if not (graph := Graph.stored(snapshot)):
            return []
        change, tests = self._history.change, [test for test in self._cases if not self.is_flaky(test)]
        columns = [[test[0] for test in tests], [test[1] for test in tests], [self._cases[it].file for it in tests]]
        table = pa.table(list(map(texts, columns)), names=["test_id", "variant", "file"])
        diff = Diffs(Repository(Path())).of_work_tree(change.base, change.paths or ())
        found = Reach(graph, table, self._history.settings).of(diff, time.time())
        return [tests[at] for at in (-found.odds).argsort(kind="stable") if found.link[at] >= Link.FILE]
