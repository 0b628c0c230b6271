"""Read a release's commits in order, and what is stored about them. Here a block and a slot become a position.

The gate uses this module, so it must not import pandas.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, Ints, flags, kept, longs, numbers, texts
from flakypipe.core.outcomes import Outcome
from flakypipe.history.packing import (
    BLOCK_OUTCOMES,
    BLOCK_SIZE,
    BLOCK_VARIANTS,
    MONTH_BITS,
    NON_PASSING,
    TIMELINE,
    VERDICT_BITS,
)
from flakypipe.tables.declaration import TEST, Table
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.files import projected

_OF_COMMITS = ("commit", "is_history", "time", "month", "is_listed", "results")
_NO_BLOCK = longs(np.array([-1]))[0]


class Layout:
    """A layout says where the verdicts on some commits are stored. Blocks are numbered in order of position."""

    def __init__(self, stored: pa.Table, in_view: Flags) -> None:
        rows = kept(stored, in_view)
        self.names = pc.unique(rows["block"])
        self.partitions = set(map(str, self.names.to_pylist()))
        # Each position has a block and a slot, which are -1 for a commit that is not in view.
        self.block, self.slot = np.full((2, len(stored)), -1)
        self.block[in_view], self.slot[in_view] = self.block_of(rows), numbers(rows["slot"])
        # Each block and slot has a position. The last row and column hold -1, so a block or slot of -1 gives -1.
        self.position = np.full((len(self.names) + 1, BLOCK_SIZE + 1), -1)
        self.position[self.block[in_view], self.slot[in_view]] = np.flatnonzero(in_view)
        self.in_view = self.bits_of(in_view)

    def block_of(self, rows: pa.Table) -> Ints:
        """Return the number of each stored row's block, or -1 if the block is outdated or not in view."""
        return numbers(pc.index_in(rows["block"], self.names).cast(pa.int64()).fill_null(_NO_BLOCK))

    def bits_of(self, is_wanted: Flags) -> Ints:
        """Return the bits of the wanted positions in each block."""
        is_set = np.append(is_wanted, False)[self.position]
        return np.packbits(is_set, axis=1, bitorder="little").view("<i8")[:, 0]


class Timeline:
    """A timeline holds commits in order, and reads the verdicts on the ones that are in view.

    A position is a row of `commits`, which has `position`, `is_tested` and the columns of `_OF_COMMITS`.
    """

    def __init__(self, snapshot: Snapshot, stored: pa.Table, in_view: Flags | bool = True) -> None:
        self.snapshot, self._stored = snapshot, stored
        commits = stored.select(_OF_COMMITS).append_column("position", longs(np.arange(len(stored))))
        self.commits = commits.append_column("is_tested", stored["block"].is_valid())
        self.is_history, self.is_tested = flags(stored["is_history"]), flags(self.commits["is_tested"])
        self.layout = Layout(stored, self.is_tested & in_view)

    @staticmethod
    def of(snapshot: Snapshot, *, with_others: bool = False) -> "Timeline":
        """Read the history's timeline. `with_others` appends the other commits, such as those of pull requests."""
        stored = snapshot.read(TIMELINE, [*_OF_COMMITS, "position", "block", "slot"])
        in_order = stored.sort_by([("is_history", "descending"), ("position", "ascending")])
        return Timeline(snapshot, in_order if with_others else in_order.filter(in_order["is_history"]))

    def __len__(self) -> int:
        return len(self.commits)

    def only(self, positions: Ints | Sequence[int]) -> "Timeline":
        """Return the same commits with only the verdicts at `positions` in view, so that fewer files are read."""
        return Timeline(self.snapshot, self._stored, np.isin(np.arange(len(self)), positions))

    def widened(self, first: int, last: int) -> range:
        """Widen a range between two tested positions of the history to whole blocks, which cost no more to read."""
        firsts = np.where(self.layout.position < 0, len(self), self.layout.position).min(axis=1)
        starts = firsts.clip(max=self.is_history.sum())
        after_first, after_last = np.searchsorted(starts, [first, last], "right")
        return range(int(starts[after_first - 1]), int(starts[after_last]))

    @property
    def revisions(self) -> pa.ChunkedArray:
        """Return, for each tested commit, a number that changes whenever its verdicts may have changed."""
        return self._stored["block"]

    def non_passing(
        self, *columns: str, verdicts: Collection[Outcome] | None = None, test_ids: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yield the non-passing verdicts in view, with the test, `position`, `verdict` and `columns`."""
        for rows in self._read(NON_PASSING, [*TEST, "slot", "verdict", *columns], verdict=verdicts, test_id=test_ids):
            position = self.layout.position[numbers(rows["block"]), numbers(rows["slot"])]
            yield kept(rows.drop_columns(["block", "slot"]).append_column("position", longs(position)), position >= 0)

    def summaries(self, *columns: str, test_ids: Collection[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows of `verdict_bits` whose blocks are in view. Only this package should call this."""
        if test_ids and set(columns) <= set(MONTH_BITS.names) and self.snapshot.files(MONTH_BITS):
            return self._merged_summaries(columns, test_ids)
        return self._read(VERDICT_BITS, columns, test_id=test_ids)

    def _merged_summaries(self, columns: Sequence[str], test_ids: Collection[str]) -> Iterator[pa.Table]:
        """Read the merged months from `month_bits`, and the other blocks from `verdict_bits`."""
        months = texts({month for file in self.snapshot.files(MONTH_BITS) for month in file.partitions})
        is_merged = flags(pc.is_in(self.commits["month"], months)) & self.is_history & (self.layout.block >= 0)
        merged = set(map(str, pc.unique(kept(self._stored, is_merged)["block"]).to_pylist()))
        for rows in self._read(VERDICT_BITS, columns, self.layout.partitions - merged, test_id=test_ids):
            yield kept(rows, ~np.isin(numbers(rows["block"]), self.layout.block[is_merged]))
        if merged:
            months = set(kept(self.commits, is_merged)["month"].to_pylist())
            yield from self._read(MONTH_BITS, columns, months, test_id=test_ids)

    def has_results_since(self, day: date) -> Flags:
        """Say for each position whether any commit of its block has a result from `day` or later."""
        days = self.snapshot.read(BLOCK_OUTCOMES, ["block", "day"])
        blocks = self.layout.block_of(days.filter(pc.field("day") >= day))
        return np.isin(self.layout.block, blocks[blocks >= 0])

    def results_by_day(self) -> pa.Table:
        """Return counts of `results` and their `duration_us`, in several rows for each `day` and `outcome`."""
        return pa.concat_tables(self._read(BLOCK_OUTCOMES, ["day", "outcome", "results", "duration_us"]))

    def most_tests(self) -> int:
        """Return the most tests that any block in view ran, without reading any test's rows."""
        rows = self.snapshot.read(BLOCK_VARIANTS, ["block", "tests"])
        return int(np.bincount(self.layout.block_of(rows) + 1, numbers(rows["tests"]))[1:].max(initial=0))

    def runs_of_variants(self) -> tuple[pa.Array, Ints, Ints]:
        """Return the sorted variants, and a variant's number and a position for each commit in view that it ran on."""
        rows = self.snapshot.read(BLOCK_VARIANTS)
        variants = rows["variant"].unique().sort()
        row, slot = np.nonzero(numbers(rows["ran"])[:, None] >> np.arange(BLOCK_SIZE) & 1)
        position = self.layout.position[self.layout.block_of(rows)[row], slot]
        return variants, numbers(pc.index_in(rows["variant"], variants))[row[position >= 0]], position[position >= 0]

    def count_results(self) -> int:
        """Count the results from the summaries, independently of the counts in `commits`."""
        return sum(int(numbers(rows["results"]).sum()) for rows in self.summaries("results"))

    def _read(
        self, table: Table, columns: Sequence[str], partitions: set[str] | None = None, **among: Collection[str] | None
    ) -> Iterator[pa.Table]:
        """Yield a table in parts, with `block` as its number. The first is empty, so there is always a schema."""
        schema = projected(table, ["block", *columns])
        partitions = self.layout.partitions if partitions is None else partitions
        wanted = {name: texts(values) for name, values in among.items() if values is not None}
        # An empty filter matches no row, so no file need be read.
        stored = self.snapshot.files(table) if all(map(len, wanted.values())) else []
        files = (file for file in stored if not file.partitions or partitions.intersection(file.partitions))
        batches = ([batch] for batch in self.snapshot.batches(table, schema.names, files))
        empty = pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)
        for part in chain([[empty]], batches):
            rows = pa.Table.from_batches(part)
            for name, values in wanted.items():
                rows = rows.filter(pc.is_in(rows[name], values))
            block = self.layout.block_of(rows := _by_block(rows) if table is MONTH_BITS else rows)
            yield kept(rows.set_column(0, "block", longs(block)), block >= 0)


def _by_block(rows: pa.Table) -> pa.Table:
    """Turn rows of `month_bits` back into rows of `verdict_bits`."""
    row = pc.list_parent_indices(rows["block"].combine_chunks())
    columns = [rows[name].take(row) if name in TEST else pc.list_flatten(rows[name]) for name in rows.column_names]
    return pa.Table.from_arrays(columns, rows.column_names)
