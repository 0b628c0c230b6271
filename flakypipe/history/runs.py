"""Read verdicts one commit at a time, to replay a history. A run here is all that was tested on one commit."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, Floats, Ints, numbers
from flakypipe.core.outcomes import UNFINISHED
from flakypipe.history.numbering import Numbering, in_large_chunks
from flakypipe.history.timeline import Timeline
from flakypipe.tables.declaration import TEST

NAMES = (*TEST, "file", "runner")


@dataclass(frozen=True)
class _Block:
    """A block holds rows of `verdict_bits`, in the order of their tests."""

    tests: Ints
    passing: Ints
    flaky: Ints
    failed: Ints
    # `decided` has the passing and failed bits, and those of tests that did not build or were killed at the time limit.
    decided: Ints
    duration_s: Floats


@dataclass(frozen=True)
class RunVerdicts:
    """Each property has a value for each of `tests`. A test that did not run is absent, so never counts as passing."""

    _block: _Block
    _slot: int
    _ends_block: bool
    _rows: Ints

    @cached_property
    def tests(self) -> Ints:
        return self._block.tests[self._rows]

    @cached_property
    def failed(self) -> Flags:
        return self._has(self._block.failed)

    @cached_property
    def passing(self) -> Flags:
        return self._has(self._block.passing)

    @property
    def flaky(self) -> Flags:
        return self._has(self._block.flaky)

    @property
    def duration_s(self) -> Floats:
        """Return each test's mean duration over the run's block, which includes later runs, or NaN if unknown."""
        return self._block.duration_s[self._rows]

    def new_durations(self) -> tuple[Ints, Floats]:
        """Return the tests, in this run or not, whose mean durations become known with this run, and the durations."""
        rows = np.flatnonzero(~np.isnan(self._block.duration_s)) if self._ends_block else slice(0)
        return self._block.tests[rows], self._block.duration_s[rows]

    def only(self, is_kept: Flags) -> Self:
        return replace(self, _rows=self._rows[is_kept])

    def _has(self, bits: Ints) -> Flags:
        is_set: Flags = bits[self._rows] & (1 << self._slot) != 0
        return is_set


class Runs:
    """An instance holds the runs at some positions, given oldest first. `tests` has `NAMES`, sorted by id and variant.

    The `current` tests are included, with their current file and runner. Any other test has the file and runner that it
    was first seen with, so that a replay does not see ahead.
    """

    def __init__(self, timeline: Timeline, positions: Ints, current: pa.Table | None = None) -> None:
        timeline = timeline.only(positions)
        self._layout = layout = timeline.layout
        self._last_of_block = dict(zip(layout.block[positions].tolist(), positions.tolist(), strict=True))
        names = {name: Numbering(pa.string()) for name in NAMES}

        def by_block(chunks: Iterable[pa.Table]) -> dict[int, pa.Table]:
            parts = defaultdict(list)
            for rows in in_large_chunks(chunks):
                coded = _coded(rows, names)
                for block in pc.unique(coded["block"]).to_pylist():
                    parts[block].append(coded.filter(pc.equal(coded["block"], block)).drop_columns("block"))
            return {block: pa.concat_tables(tables) for block, tables in parts.items()}

        stored = by_block(timeline.summaries(*NAMES, "passing", "flaky", "failed", "timed_results", "duration_us"))
        unfinished = by_block(
            rows.append_column("block", [layout.block[numbers(rows["position"])]])
            for rows in timeline.non_passing(verdicts=UNFINISHED)
        )
        today = [] if current is None else [_coded(current.select(NAMES), names)]
        ids, variants = (numbers(pc.rank(names[name].values)).astype(np.int64) - 1 for name in TEST)

        def keys(rows: pa.Table) -> Ints:
            paired: Ints = ids[numbers(rows["test_id"])] * len(variants) + variants[numbers(rows["variant"])]
            return paired

        every_key = np.sort(numbers(pc.unique(pa.chunked_array(map(keys, [*stored.values(), *today]), pa.int64()))))
        codes = {name: np.zeros(len(every_key), np.int64) for name in NAMES}

        def take_names(rows: pa.Table) -> Ints:
            tests = every_key.searchsorted(keys(rows))
            for name in NAMES:
                codes[name][tests] = numbers(rows[name])
            return tests

        self._blocks = {}
        for block in filter(stored.__contains__, reversed(self._last_of_block)):
            rows = stored.pop(block)
            rows = rows.take(np.argsort(keys(rows)))
            passing, flaky, failed = (numbers(rows[name]) for name in ("passing", "flaky", "failed"))
            decided = passing | failed
            if (stopped := unfinished.get(block)) is not None:
                slots = layout.slot[numbers(stopped["position"])]
                np.bitwise_or.at(decided, keys(rows).searchsorted(keys(stopped)), 1 << slots)
            timed = numbers(rows["timed_results"])
            durations = numbers(rows["duration_us"]) / np.where(timed > 0, timed * 1e6, np.nan)
            self._blocks[block] = _Block(take_names(rows), passing, flaky, failed, decided, durations)
        for rows in today:
            take_names(rows)
        self.tests = pa.table({name: names[name].values.take(codes[name]) for name in NAMES})

    def at(self, position: int) -> RunVerdicts | None:
        number, slot = int(self._layout.block[position]), int(self._layout.slot[position])
        if (block := self._blocks.get(number)) is None:
            return None
        rows = np.flatnonzero((block.decided & (1 << slot)) != 0)
        return RunVerdicts(block, slot, self._last_of_block[number] == position, rows)


def _coded(rows: pa.Table, names: dict[str, Numbering]) -> pa.Table:
    return pa.table(
        {
            name: names[name].of(rows[name].fill_null("")).astype(np.int32) if name in names else rows[name]
            for name in rows.column_names
        }
    )
