"""A run is all that was tested on one commit."""

from dataclasses import dataclass, replace
from functools import cached_property

from flakypipe.ranking.arrays import Flags, Floats, Ints
from flakypipe.ranking.commit_log import ChangeTraits


@dataclass(frozen=True)
class Block:
    """Rows of `verdict_bits`, in the order of their tests."""

    tests: Ints
    passing: Ints
    flaky: Ints
    failed: Ints
    # Did not build, or was killed at the time limit.
    unfinished: Ints
    # NaN where unknown.
    duration_s: Floats

    @cached_property
    def decided(self) -> Ints:
        return self.passing | self.failed | self.unfinished


@dataclass(frozen=True)
class Run:
    commit: int
    is_history: bool
    change: ChangeTraits
    # For each changed path, the last of the run's commits to touch it.
    commit_of_path: Ints
    block: Block
    slot: int
    ends_block: bool
    # The block's rows that have a verdict here. A test that did not run is absent, and so is never taken to pass.
    rows: Ints

    @cached_property
    def tests(self) -> Ints:
        return self.block.tests[self.rows]

    @cached_property
    def failed(self) -> Flags:
        return self.has(self.block.failed)

    @cached_property
    def passing(self) -> Flags:
        return self.has(self.block.passing)

    def has(self, bits: Ints) -> Flags:
        is_set: Flags = ((bits & (1 << self.slot)) != 0)[self.rows]
        return is_set

    def only(self, is_kept: Flags) -> "Run":
        return replace(self, rows=self.rows[is_kept])
