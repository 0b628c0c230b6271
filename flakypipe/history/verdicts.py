"""Filter and count sets of verdicts. This is where their bits are read."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, Ints, kept, longs, numbers
from flakypipe.history.arrays import extreme_by, look_up, low_of, pair, sum_by
from flakypipe.history.packing import BLOCK_SIZE, VERDICT_BITS
from flakypipe.history.timeline import Layout, Timeline
from flakypipe.tables.declaration import TEST

# The kinds are: any result, a PASSED or FLAKY verdict, a FLAKY verdict, and a FAILED verdict.
Kind = Literal["ran", "passing", "flaky", "failed"]


@dataclass(frozen=True)
class Verdicts:
    """An instance is a set of verdicts on a timeline's commits. Tests are numbered, and the numbers index answers."""

    tests: int
    _layout: Layout
    _rows: pa.Table
    _test: Ints
    _block: Ints
    _bits: Ints

    @staticmethod
    def among(timeline: Timeline, summaries: pa.Table, test: Ints, tests: int) -> "Verdicts":
        """Build the set from rows of the timeline's summaries. `test` numbers each row's test, and -1 omits the row."""
        rows = kept(summaries.select([name for name in summaries.column_names if name not in TEST]), test >= 0)
        block = numbers(rows["block"])
        return Verdicts(tests, timeline.layout, rows, test[test >= 0], block, timeline.layout.in_view[block])

    def having(self, *kinds: Kind) -> "Verdicts":
        return replace(self, _bits=self._bits & reduce(np.bitwise_or, (numbers(self._rows[kind]) for kind in kinds)))

    @cached_property
    def steps(self) -> "Verdicts":
        return self.having("passing", "failed")

    @cached_property
    def clean_passes(self) -> "Verdicts":
        return replace(self, _bits=self.having("passing")._bits & ~numbers(self._rows["flaky"]))

    def on(self, is_wanted: Flags) -> "Verdicts":
        """Keep the verdicts on the wanted positions."""
        return replace(self, _bits=self._bits & self._layout.bits_of(is_wanted)[self._block])

    def of(self, is_wanted: Flags) -> "Verdicts":
        """Keep the verdicts of the wanted tests."""
        mask = is_wanted[self._test] & (self._bits != 0)
        test, block, bits = self._test[mask], self._block[mask], self._bits[mask]
        return replace(self, _rows=kept(self._rows, mask), _test=test, _block=block, _bits=bits)

    def failed_only_at(self, test: Ints, position: Ints) -> "Verdicts":
        """Return the same steps, changed so that the given ones failed and all others passed cleanly."""
        keys, failed = pair(self._test, self._block), np.zeros(len(self._bits), np.int64)
        order = np.argsort(keys)
        row = order[np.searchsorted(keys, pair(test, self._layout.block[position]), sorter=order)]
        np.bitwise_or.at(failed, row, 1 << self._layout.slot[position])
        rows = {"passing": self.steps._bits & ~failed, "flaky": 0 * failed, "failed": failed}
        return replace(self, _rows=pa.table(rows))

    def count(self) -> Ints:
        """Count each test's verdicts."""
        return np.bincount(self._test, np.bitwise_count(self._bits), self.tests).astype(np.int64)

    def latest(self) -> Ints:
        """Return the position of each test's last verdict, or -1 if it has none."""
        high = self._bits >> 32  # The bits are taken in halves, since a float cannot hold 63.
        slot = np.where(high > 0, np.frexp(high)[1] + 31, np.frexp(self._bits)[1] - 1)
        return extreme_by(np.maximum, self._test, self._layout.position[self._block, slot] + 1, self.tests) - 1

    def earliest(self) -> Ints:
        """Return the position of each test's first verdict, or 0 if it has none."""
        slot = np.bitwise_count((self._bits & -self._bits) - 1)
        is_set = self._bits != 0
        position = self._layout.position[self._block[is_set], slot[is_set]]
        return extreme_by(np.minimum, self._test[is_set], position, self.tests)

    def latest_time(self, *columns: str) -> Ints:
        """Return each test's latest time in any of the columns, in microseconds, or 0 if it has none."""
        times = numbers(pc.max_element_wise(0, *(self._rows[name].cast(pa.int64()) for name in columns)))
        return extreme_by(np.maximum, self._test, times * (self._bits != 0), self.tests)

    def latest_text(self, column: str) -> pa.ChunkedArray:
        """Return each test's newest non-empty value in the column, or the empty string."""
        rows = np.flatnonzero(pc.not_equal(self._rows[column], "").to_numpy() & (self._bits != 0))
        newest = low_of(extreme_by(np.maximum, self._test[rows], pair(self._block[rows], rows + 1), self.tests))
        return self._rows[column].take(pa.array(newest - 1, mask=newest == 0)).fill_null("")

    def each(self) -> tuple[Ints, Ints]:
        """Return the test and the position of every verdict."""
        rows = np.flatnonzero(self._bits)
        row, slot = np.nonzero(_unpacked(self._bits[rows]))
        return self._test[rows[row]], self._layout.position[self._block[rows[row]], slot]

    def streaks(self, period: Ints) -> tuple[Ints, Ints, Ints, Ints, Flags]:
        """Return each streak's test, first and last position, length, and whether it is failing.

        A streak is a test's passing or failing steps in a row within one period. `period` is indexed by position.
        """
        steps, counts = self.steps, self.steps.count()
        # All steps are numbered in one sequence, test after test, and a streak starts at some of those numbers.
        offset, tests = np.cumsum(counts) - counts, np.flatnonzero(counts)
        failed_test, failed_at = self.having("failed").each()
        failed = offset[failed_test] + steps.count_before(failed_test, failed_at)
        tested = np.flatnonzero(self._layout.block[: len(period)] >= 0)
        later_periods = tested[1:][np.diff(period[tested]) != 0]
        cuts = [offset[tests] + steps.count_before(tests, np.full(len(tests), at)) for at in later_periods]
        starts = np.unique(np.concatenate([offset, [counts.sum()], np.setxor1d(failed, failed + 1), *cuts]))
        start, length = starts[:-1], np.diff(starts)
        test = np.searchsorted(offset, start, "right") - 1
        number = start - offset[test]
        first, last = np.split(steps.position_of(np.tile(test, 2), np.concatenate([number, number + length - 1])), 2)
        return test, first, last, length, np.isin(start, failed)

    def position_of(self, test: Ints, number: Ints) -> Ints:
        """Return the position of each test's verdict with the given number, counted from 0, or -1 if there is none."""
        keys, bits, so_far = self._merged
        wanted = so_far[np.searchsorted(keys, pair(test, 0 * test))] + number
        row = (np.searchsorted(so_far, wanted, "right") - 1).clip(0, len(keys) - 1)
        slot = _nth_set_bit(bits[row], wanted - so_far[row])
        exists = (number >= 0) & (wanted < so_far[np.searchsorted(keys, pair(test + 1, 0 * test))])
        return np.where(exists, self._layout.position[low_of(keys[row]), slot], -1)

    def around(self, test: Ints, position: Ints) -> tuple[Ints, Ints]:
        """Return the positions of each test's verdicts just before and just after a tested position, or -1 for none."""
        before = self.count_before(test, position)
        after = self.position_of(test, before)
        is_own = after == position
        after[is_own] = self.position_of(test[is_own], before[is_own] + 1)
        return self.position_of(test, before - 1), after

    @cached_property
    def _merged(self) -> tuple[Ints, Ints, Ints]:
        """Return a sorted key for each test and block, the union of its rows' bits, and the count of bits before it."""
        keys, row = np.unique(pair(self._test, self._block), return_inverse=True)
        bits = np.zeros(len(keys), np.int64)
        np.bitwise_or.at(bits, row, self._bits)
        return keys, bits, np.concatenate([[0], np.cumsum(np.bitwise_count(bits), dtype=np.int64)])

    def count_before(self, test: Ints, position: Ints) -> Ints:
        """Count the verdicts that each given test had before a tested position."""
        (keys, bits, so_far), wanted = self._merged, pair(test, self._layout.block[position])
        in_block = np.bitwise_count(look_up(keys, bits, wanted) & ((1 << self._layout.slot[position]) - 1))
        earlier = so_far[np.searchsorted(keys, wanted)] - so_far[np.searchsorted(keys, pair(test, 0 * test))]
        return np.asarray(earlier + in_block)

    def count_in_groups(self, group_of_test: Ints, group: Ints, position: Ints) -> tuple[Ints, Ints]:
        """Count the verdicts that each given group's tests had at a tested position, and the verdicts before it."""
        block, slot = self._layout.block[position], self._layout.slot[position]
        at, before = np.zeros((2, len(group)), np.int64)
        so_far = np.zeros(group_of_test.max(initial=-1) + 1, np.int64)
        for number in range(block.max(initial=-1) + 1):
            rows, asked = np.flatnonzero(self._block == number), np.flatnonzero(block == number)
            groups, member = np.unique(group_of_test[self._test[rows]], return_inverse=True)
            # A last row of zeros stands for the groups that have nothing in this block.
            totals = sum_by(member, _unpacked(self._bits[rows]).astype(np.int32), len(groups) + 1)
            cell = look_up(groups, np.arange(len(groups)), group[asked], -1), slot[asked]
            at[asked] = totals[cell]
            before[asked] = so_far[group[asked]] + totals.cumsum(axis=1, dtype=np.int32)[cell] - totals[cell]
            so_far[groups] += totals[:-1].sum(axis=1)
        return at, before

    def share_followed(self) -> float:
        """Estimate, within blocks, the chance that a test with a verdict on one tested commit has one on the next."""
        has_next = self._bits & (self._layout.in_view >> 1)[self._block]
        followed = self._bits & (self._bits >> 1)
        return float((np.bitwise_count(followed).sum() + 1) / (np.bitwise_count(has_next).sum() + 1))


def _nth_set_bit(bits: Ints, number: Ints) -> Ints:
    """Find by binary search the slot of the set bit that has `number` set bits below it."""
    slot = np.zeros(len(bits), np.int64)
    for step in (32, 16, 8, 4, 2, 1):
        slot += step * (np.bitwise_count(bits & ~(-1 << slot + step)) <= number)
    return slot


def _unpacked(bits: Ints) -> np.typing.NDArray[np.uint8]:
    return np.unpackbits(bits.astype("<i8").view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")


def read_verdicts(
    timeline: Timeline, test_ids: Collection[str], number: Callable[[pa.Table], Ints], tests: int, *kinds: Kind
) -> Iterator[Verdicts]:
    """Yield the verdicts of a few tests, in parts. `number` numbers the rows of a table by `test_id` and `variant`."""
    for rows in timeline.summaries(*TEST, *kinds, test_ids=test_ids):
        yield Verdicts.among(timeline, rows, number(rows), tests)


def count_steps(timeline: Timeline) -> int:
    return sum(int(np.bitwise_count(_steps(rows)).sum()) for rows in timeline.summaries("passing", "failed"))


def sample_steps(timeline: Timeline, chance: float, random: np.random.Generator) -> Iterator[pa.Table]:
    """Yield the test and `position` of a sample of passing and failing verdicts, each drawn with the given chance."""
    for batch in timeline.snapshot.batches(VERDICT_BITS, [*TEST, "block", "passing", "failed"]):
        rows, cells = pa.table(batch), len(batch) * BLOCK_SIZE
        row, slot = np.divmod(random.choice(cells, random.binomial(cells, chance), replace=False), BLOCK_SIZE)
        position = timeline.layout.position[timeline.layout.block_of(rows)[row], slot]
        is_step = (_steps(rows)[row] >> slot & 1 == 1) & (position >= 0)
        yield rows.select(TEST).take(row[is_step]).append_column("position", longs(position[is_step]))


def _steps(rows: pa.Table) -> Ints:
    return np.asarray(numbers(rows["passing"]) | numbers(rows["failed"]))
