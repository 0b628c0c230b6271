"""Turn the results of some blocks into their summaries. This is the only pass over every result.

Nearly every verdict is a plain pass or skip, and is only a bit to set. That is done on arrays: 10.6 million results
take 5 s, against 146 s as DataFrames (tests/benchmarks/test_array_code.py).
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, Ints
from flakypipe.core.outcomes import Outcome
from flakypipe.history.arrays import high_of, low_of, pair
from flakypipe.history.interpretation import OUTCOME_NAMES, is_among
from flakypipe.history.non_passing import non_passing
from flakypipe.history.numbering import Numbering
from flakypipe.history.packing import BLOCK_OUTCOMES, BLOCK_VARIANTS, NON_PASSING, VERDICT_BITS
from flakypipe.tables.declaration import DAY, LONG, TIME, Table

_NEVER = -1
# A slot fits above a time in microseconds.
_TIME_BITS = 56
_LONGEST_TEST_S = 365 * 86400
_ORIGINS = ("file", "runner")


class Fold:
    """A fold keeps columns by cell, which is one test in one block. Memory grows with the cells, not the results."""

    def __init__(self, blocks: Ints) -> None:
        self._blocks = blocks
        self._text = {name: Numbering(pa.large_string()) for name in ("test_id", "variant", *_ORIGINS)}
        self._cells = Numbering(LONG)
        self._columns: dict[str, Ints] = defaultdict(lambda: np.zeros(0, np.int64))
        self._origins = pa.schema(dict.fromkeys(["cell", *_ORIGINS, "at"], LONG)).empty_table()
        self._non_passing: list[pa.Table] = []
        self._outcomes: list[pa.Table] = []

    def add(self, results: pa.Table) -> None:
        """Add all interpreted results of some commits, with `block_number`, `slot`, `is_later_day` and `is_copy`."""
        cell = self._cell_of(results, results["block_number"].to_numpy())
        rank, at, bit = results["rank"].to_numpy(), _microseconds(results["timestamp"]), _bits(results)
        # Whole microseconds add up to the same sum in any order. No test runs for a year; such a figure is dropped.
        seconds = results["duration_s"].to_numpy()
        duration_us = np.where((seconds >= 0) & (seconds <= _LONGEST_TEST_S), seconds * 1e6 + 0.5, 0).astype(np.int64)
        has_passed, is_skipped = is_among(rank, Outcome.PASSED), is_among(rank, Outcome.SKIPPED)
        has_run = ~is_among(rank, Outcome.SKIPPED, Outcome.PENDING)

        self._combine("ran", np.bitwise_or, cell, bit)
        self._combine("passed", np.bitwise_or, cell, bit * has_passed)
        is_original = ~results["is_copy"].to_numpy()
        self._combine("results", np.add, cell, is_original.astype(np.int64))
        self._combine("timed_results", np.add, cell, (has_run & ~np.isnan(seconds)).astype(np.int64))
        self._combine("duration_us", np.add, cell, duration_us * has_run)
        self._note_time("result", cell, at, np.ones_like(has_run))
        self._note_time("passed", cell, at, has_passed)
        self._note_time("collided", cell, at, results["occurrence"].to_numpy() > 0)
        results = results.append_column("cell", [cell]).append_column("duration_us", [duration_us])
        self._add_origins(results, results["slot"].to_numpy().astype(np.int64) << _TIME_BITS | at)
        self._add_outcomes(results if is_original.all() else results.filter(is_original))

        # A skip on a later day can bring an old pass into the window, so its verdict needs a time of its own.
        is_eventful = ~has_passed & (~is_skipped | results["is_later_day"].to_numpy())
        if is_eventful.any():
            self._combine("eventful", np.bitwise_or, cell[is_eventful], bit[is_eventful])
            self._add_non_passing(non_passing(results.filter(self._column("eventful")[cell] & bit != 0)))

    def carry_on(self, rows: pa.Table, block_number: int) -> None:
        """Add the stored `verdict_bits` of a block's first commits, so that only its later commits need folding."""
        cell = self._cell_of(rows, block_number)
        for name in ("ran", "passing", "flaky", "failed"):
            self._combine("passed" if name == "passing" else name, np.bitwise_or, cell, rows[name].to_numpy())
        for name in ("results", "timed_results", "duration_us"):
            self._combine(name, np.add, cell, rows[name].to_numpy())
        for name in (name for name in rows.column_names if name.endswith("_at")):
            self._combine(name, np.maximum, cell, rows[name].cast(LONG).fill_null(_NEVER).to_numpy())
        self._add_origins(rows.append_column("cell", [cell]), np.full(len(rows), _NEVER))

    def summaries(self) -> dict[Table, pa.Table]:
        keys = self._cells.values.to_numpy()
        variant, block = np.divmod(low_of(keys), len(self._blocks))
        named = {
            "test_id": self._text["test_id"].values.take(high_of(keys)),
            "variant": self._text["variant"].values.take(variant),
            "block": pa.array(self._blocks[block]),
        }
        columns = {name: self._column(name) for name in VERDICT_BITS.names if name not in (*named, *_ORIGINS)}
        columns["passing"] = (self._column("passed") | columns["flaky"]) & ~self._column("collided")
        times = {name: pa.array(at, TIME, mask=at == _NEVER) for name, at in columns.items() if name.endswith("_at")}
        folded = pa.concat_tables(self._non_passing) if self._non_passing else None
        outcomes = _totals(pa.concat_tables(self._outcomes))
        variant_blocks, variant_block = np.unique(low_of(keys), return_inverse=True)
        ran = np.zeros(len(variant_blocks), np.int64)
        np.bitwise_or.at(ran, variant_block, columns["ran"])
        of_variant_blocks = (
            self._blocks[variant_blocks % len(self._blocks)],
            self._text["variant"].values.take(variant_blocks // len(self._blocks)),
        )
        return {
            BLOCK_VARIANTS: pa.table([*of_variant_blocks, ran, np.bincount(variant_block)], BLOCK_VARIANTS.names),
            VERDICT_BITS: pa.table(named | columns | times | {name: self._newest(name) for name in _ORIGINS}),
            NON_PASSING: _with(folded, named) if folded else NON_PASSING.schema.empty_table(),
            BLOCK_OUTCOMES: outcomes.append_column(
                "block", [self._blocks[outcomes["block_number"].to_numpy()]]
            ).append_column("outcome", OUTCOME_NAMES.take(outcomes["rank"])),
        }

    def _cell_of(self, rows: pa.Table, block_number: Ints | int) -> Ints:
        variant_block = self._text["variant"].of(rows["variant"]) * len(self._blocks) + block_number
        return self._cells.of(pa.chunked_array([pair(self._text["test_id"].of(rows["test_id"]), variant_block)]))

    def _add_non_passing(self, folded: pa.Table) -> None:
        self._non_passing.append(folded)
        cell, rank, at = folded["cell"].to_numpy(), folded["rank"].to_numpy(), _microseconds(folded["last_result_at"])
        for kind, is_so in {
            "passed": is_among(rank, Outcome.PASSED),
            "flaky": is_among(rank, Outcome.FLAKY),
            "failed": is_among(rank, Outcome.FAILED),
            "collided": folded["is_collision"].to_numpy(),
        }.items():
            self._combine(kind, np.bitwise_or, cell, _bits(folded) * is_so)
            self._note_time(kind, cell, at, is_so)

    def _add_origins(self, results: pa.Table, at: Ints) -> None:
        if any(pc.any(pc.not_equal(results[name], "")).as_py() for name in _ORIGINS):
            numbers = {name: self._text[name].of(results[name]) for name in _ORIGINS}
            rows = pa.concat_tables([self._origins, pa.table({"cell": results["cell"], **numbers, "at": at})])
            newest = rows.group_by(["cell", *_ORIGINS], use_threads=False).aggregate([("at", "max")])
            self._origins = newest.rename_columns({"at_max": "at"})

    def _newest(self, name: str) -> pa.ChunkedArray:
        """Return each cell's file or runner, from the newest result of the last commit that names one."""
        rows = self._origins.append_column("text", self._text[name].values.take(self._origins[name]))
        known = rows.filter(pc.not_equal(rows["text"], "")).sort_by([("at", "descending"), ("text", "descending")])
        return known["text"].take(pc.index_in(np.arange(len(self._cells)), known["cell"])).fill_null("")

    def _add_outcomes(self, results: pa.Table) -> None:
        rows = results.select(["block_number", "rank", "duration_us"])
        days, ones = results["timestamp"].cast(pa.timestamp("us")).cast(DAY), pa.repeat(1, len(rows))
        self._outcomes.append(_totals(rows.append_column("day", days).append_column("results", ones)))

    def _note_time(self, kind: str, cell: Ints, at: Ints, is_so: Flags) -> None:
        self._combine(f"last_{kind}_at", np.maximum, cell, np.where(is_so, at, _NEVER))

    def _combine(self, name: str, how: np.ufunc, cell: Ints, values: Ints) -> None:
        how.at(self._column(name), cell, values)

    def _column(self, name: str) -> Ints:
        if new_cells := len(self._cells) - len(self._columns[name]):
            start = _NEVER if name.endswith("_at") else 0
            self._columns[name] = np.pad(self._columns[name], (0, new_cells), constant_values=start)
        return self._columns[name]


def _totals(rows: pa.Table) -> pa.Table:
    sums = {"results_sum": "results", "duration_us_sum": "duration_us"}
    grouped = rows.group_by(["block_number", "day", "rank"], use_threads=False)
    return grouped.aggregate([(name, "sum") for name in sums.values()]).rename_columns(sums)


def _with(rows: pa.Table, by_cell: dict[str, pa.Array]) -> pa.Table:
    for name, column in by_cell.items():
        rows = rows.append_column(name, column.take(rows["cell"]))
    return rows


def _bits(rows: pa.Table) -> Ints:
    return np.asarray(np.left_shift(1, rows["slot"].to_numpy(), dtype=np.int64))


def _microseconds(times: pa.ChunkedArray) -> Ints:
    return np.asarray(times.cast(LONG).to_numpy())
