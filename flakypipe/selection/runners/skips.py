"""What a runner may leave out. Where its filter is coarser than a test, the doubt goes to running."""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TypeVar

from flakypipe.selection.result import Pick, Selection, Skip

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
