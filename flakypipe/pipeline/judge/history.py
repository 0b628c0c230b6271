"""What the judge is given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from flakypipe.history.arrays import Array, look_up, pair, sum_by


@dataclass(frozen=True)
class History:
    """A `test` is a row of `tests`, and a position is a row of `commits`. A step is a passing or failing verdict."""

    # test_id, variant, file, steps, side_steps, side_flakes: every test, in order of name.
    # The last two count verdicts outside the history, such as on pull requests, and the FLAKY among them.
    tests: pd.DataFrame
    # commit, block, slot: every commit, in order. The block of a commit that nothing tested is -1.
    commits: pd.DataFrame
    # test, block, passing, flaky, failed: bit masks by slot, in order. Tests that never failed may be left out.
    bits: pd.DataFrame
    # test, passed, first, last, fixed, length: positions; -1 for no earlier pass, `len(commits)` for no fix.
    failures: pd.DataFrame
    # test, position, is_flaky, failed_attempts, failed_later_runs: FAILED and FLAKY verdicts.
    # `failed_later_runs` is above 0 only if the test passed at first, and then failed on every later run.
    incidents: pd.DataFrame
    # position, path
    changes: pd.DataFrame

    @cached_property
    def tested(self) -> Array:
        return np.flatnonzero(self.commits["block"].to_numpy() >= 0)

    @cached_property
    def variant_of_test(self) -> Array:
        return pd.factorize(self.tests["variant"])[0]

    @cached_property
    def run_share(self) -> float:
        """The chance that a test which ran on one tested commit runs on the next. Selection makes it low."""
        ran = self.bits["passing"].to_numpy() | self.bits["failed"].to_numpy()
        slots = self.commits["block"][self.commits["block"] >= 0].value_counts().sort_index().to_numpy()
        has_next = ran & ((np.int64(1) << (slots[self.bits["block"].to_numpy()] - 1)) - 1)
        return float((np.bitwise_count(ran & (ran >> 1)).sum() + 1) / (np.bitwise_count(has_next).sum() + 1))

    def steps_before(self, test: Array, position: Array) -> Array:
        """How many steps each test had before a tested commit at which it ran."""
        keys = pair(self.bits["test"].to_numpy(), self.bits["block"].to_numpy())
        ran = self.bits["passing"].to_numpy() | self.bits["failed"].to_numpy()
        earlier = np.concatenate([[0], np.cumsum(np.bitwise_count(ran), dtype=np.int64)])
        wanted = pair(test, self.commits["block"].to_numpy()[position])
        lower_slots = (np.int64(1) << self.commits["slot"].to_numpy(np.int64)[position]) - 1
        in_block = np.bitwise_count(look_up(keys, ran, wanted) & lower_slots)
        return np.asarray(
            earlier[np.searchsorted(keys, wanted)] - earlier[np.searchsorted(keys, pair(test, 0 * test))] + in_block
        )

    def passes(self, group_of_test: Array, group: Array, position: Array) -> tuple[Array, Array]:
        """How many tests of each group passed at a tested commit, and how many passes the group had before it.

        Exact for tests with bits. The others never failed, and count by how often they run.
        """
        row_group = group_of_test[self.bits["test"].to_numpy()]
        clean = (self.bits["passing"].to_numpy() & ~self.bits["flaky"].to_numpy()).astype("<i8")
        block, slot = (self.commits[name].to_numpy()[position] for name in ("block", "slot"))
        run_share = self.tests["steps"].to_numpy() / len(self.tested)
        run_share[self.bits["test"].to_numpy()] = 0
        without_bits = np.bincount(group_of_test, run_share)
        at, before = without_bits[group], without_bits[group] * np.searchsorted(self.tested, position)
        so_far = np.zeros(len(without_bits))
        for number in range(self.commits["block"].max() + 1):
            rows, asked = np.flatnonzero(self.bits["block"].to_numpy() == number), np.flatnonzero(block == number)
            passed = np.unpackbits(clean[rows].view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")
            groups, member = np.unique(row_group[rows], return_inverse=True)
            # A last row of zeros stands for the groups that have no bits in this block.
            totals = sum_by(member, passed.astype(np.int32), len(groups) + 1)
            cell = look_up(groups, np.arange(len(groups)), group[asked], -1), slot[asked]
            at[asked] += totals[cell]
            before[asked] += so_far[group[asked]] + totals.cumsum(axis=1, dtype=np.int32)[cell] - totals[cell]
            so_far[groups] += totals[:-1].sum(axis=1)
        return at, before
