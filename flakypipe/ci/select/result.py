"""What `select` decided, and what a runner may leave out."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar


class Pick(NamedTuple):
    """A test to run. `runner` and `file` are empty where unknown."""

    test_id: str
    variant: str
    runner: str
    file: str
    reason: str
    p_transition: float | None = None
    expected_duration_s: float | None = None


class Skip(NamedTuple):
    """A known test that need not run. `runner` and `file` are empty where unknown."""

    test_id: str
    variant: str
    runner: str
    file: str


@dataclass(frozen=True)
class Selection:
    """A test in neither list has never been seen, and should run.

    Unless one variant was asked for, an id can be picked in one variant and skipped in another.
    """

    # Best first.
    picks: Sequence[Pick] = ()
    skipped: Sequence[Skip] = ()
    # The tables are missing or stale. Nothing is skipped, and `picks` holds whatever tests are known, perhaps none.
    runs_everything: bool = False
    # For standard error. When everything runs, the first says why.
    notices: Sequence[str] = ()

    def with_a_pick(self) -> "Selection":
        """Runners take a run of no tests for an error, and so does the gate."""
        if any(pick.p_transition is not None for pick in self.picks) or not self.skipped:
            return self
        return replace(
            self, picks=[*self.picks, Pick(*self.skipped[0], "some test must run")], skipped=self.skipped[1:]
        )


Unit = TypeVar("Unit", bound=Hashable)


def skipped_units(
    selection: Selection, runners: Collection[str], units_of: Callable[[Pick | Skip], Iterable[Unit]]
) -> set[Unit]:
    """A unit is the least that the runner can filter, such as a method. It is skipped if no test in it is picked."""
    if selection.runs_everything:
        return set()
    skipped = {unit for test in selection.skipped if test.runner in runners for unit in units_of(test)}
    return skipped.difference(unit for test in selection.picks for unit in units_of(test))


def runners_like(*names: str) -> frozenset[str]:
    """Tables and plain JUnit XML do not say which runner made them."""
    return frozenset({*names, "", "junit", "ctrf"})


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for group, name in sorted(pairs):
        groups.setdefault(group, []).append(name)
    return groups


def as_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
