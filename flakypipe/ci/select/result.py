"""Describe what `select` decided, and what a runner may leave out."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from flakypipe.errors import ConfigError


class Pick(NamedTuple):
    """A pick is a test to run. `runner` and `file` are empty where unknown."""

    test_id: str
    variant: str
    runner: str
    file: str
    reason: str
    p_transition: float | None = None
    expected_duration_s: float | None = None


class Skip(NamedTuple):
    """A skip is a known test that need not run. `runner` and `file` are empty where unknown."""

    test_id: str
    variant: str
    runner: str
    file: str


Unit = TypeVar("Unit", bound=Hashable)


@dataclass(frozen=True)
class Split:
    """A split names one of several CI jobs that share the tests. Shards are numbered from 1."""

    number: int
    count: int
    # The mapping gives the shard of every known test id, whether the test is picked or not.
    shard_of: Mapping[str, int] = field(default_factory=dict)

    @staticmethod
    def parse(text: str) -> "Split":
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ConfigError(f"--split takes a shard from 1 to N and their number N, such as 2/4, and not {text!r}.")
        return Split(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def of_units(self, unit_of: Callable[[str], str]) -> dict[str, int]:
        """Map each unit that a runner cannot divide to the first shard with one of its tests. Ignore empty units."""
        shards: dict[str, int] = {}
        for test_id, shard in sorted(self.shard_of.items()):
            if unit := unit_of(test_id):
                shards[unit] = min(shard, shards.get(unit, shard))
        return shards


@dataclass(frozen=True)
class Selection:
    """A selection lists the picked and the skipped tests. A test in neither list has never been seen, and should run.

    Unless one variant was asked for, an id can be picked in one variant and skipped in another.
    """

    # The best picks come first.
    picks: Sequence[Pick] = ()
    skipped: Sequence[Skip] = ()
    # When everything runs, as with missing or stale tables, nothing is skipped and `picks` holds any known tests.
    runs_everything: bool = False
    # The notices go to standard error. When everything runs, the first notice says why.
    notices: Sequence[str] = ()
    # Even with a split, `picks` and `skipped` cover all shards.
    split: Split | None = None

    def of_shard(self) -> "Selection":
        """Count the picks of the other shards as skipped."""
        if not (split := self.split):
            return self
        own = [pick for pick in self.picks if split.shard_of[pick.test_id] == split.number]
        others = [Skip(*pick[:4]) for pick in self.picks if split.shard_of[pick.test_id] != split.number]
        return replace(self, picks=own, skipped=[*self.skipped, *others], runs_everything=False)

    def with_a_pick(self) -> "Selection":
        """Pick one skipped test if no ranked test is picked, since runners and the gate fail a run of no tests."""
        if any(pick.p_transition is not None for pick in self.picks) or not self.skipped:
            return self
        return replace(
            self, picks=[*self.picks, Pick(*self.skipped[0], "some test must run")], skipped=self.skipped[1:]
        )


def skipped_units(
    selection: Selection, runners: Collection[str], units_of: Callable[[Pick | Skip], Iterable[Unit]]
) -> set[Unit]:
    """Return the skipped units in which no test is picked. A unit is the least a runner can filter, like a method."""
    if selection.runs_everything:
        return set()
    skipped = {unit for test in selection.skipped if test.runner in runners for unit in units_of(test)}
    return skipped.difference(unit for test in selection.picks for unit in units_of(test))


def runners_like(*names: str) -> frozenset[str]:
    """Return the names, plus those recorded for tables, plain JUnit XML and CTRF, which do not name their runner."""
    return frozenset({*names, "", "junit", "ctrf"})


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for group, name in sorted(pairs):
        groups.setdefault(group, []).append(name)
    return groups


def as_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
