"""Choose the rows of the test-by-commit grid, and put tests that fail together next to each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from flakypipe.exports.report.histories import Cell
from flakypipe.history.breakages import Breakage
from flakypipe.tables.declaration import Row

Group = list[Row]

_ROWS_OF_BAND, _ROWS_OF_GROUP = 24, 5


@dataclass(frozen=True)
class Band:
    title: str
    groups: list[Group]


def grid_bands(tests: list[Row], breakages: Sequence[Breakage]) -> list[Band]:
    """Group the tests, given costliest first, into bands. The first band shows `breakages`, given by priority."""
    undrawn = {test["test_id"]: test for test in tests if _last_broken(test) >= 0}
    broke, room = list[tuple[Breakage, Group]](), _ROWS_OF_BAND
    for breakage in breakages:
        if ids := [each for each in breakage.test_ids if each in undrawn][: min(room, _ROWS_OF_GROUP)]:
            broke.append((breakage, list(map(undrawn.pop, ids))))
            room -= len(ids)
    placed = {test["test_id"] for _, group in broke for test in group}
    # The summary calls these broken, so the grid must not call them flaky.
    failing = [test for test in tests if test["broken"] and test["test_id"] not in placed]
    flaky = [test for test in tests if test["flaky"] and not test["broken"] and _last(test, Cell.flake) >= 0]
    placed |= {test["test_id"] for test in (*failing, *flaky)}
    others = [test for test in tests if test["test_id"] not in placed and _last_other(test) >= 0]

    clusters = _grouped(flaky, lambda test: test["cluster_id"] or test["test_id"])
    outages = sorted(_grouped(others, _last_other), key=lambda group: -_last_other(group[0]))
    bands = [
        Band("Broke", [group for _, group in sorted(broke, key=lambda each: each[0].began_at)]),
        Band("Also failing now", [[test] for test in failing[: 2 * _ROWS_OF_GROUP]]),
        Band("Flaky", _within(clusters, _ROWS_OF_BAND)),
        Band("Other trouble", _within(outages, 2 * _ROWS_OF_GROUP)),
    ]
    return [band for band in bands if band.groups]


def _last(test: Row, cell: Cell) -> int:
    """Return the last column of the test's strip that has the cell, or -1."""
    return int(test["strip"].rfind(str(cell)))


def _last_broken(test: Row) -> int:
    return max(_last(test, Cell.breakage), _last(test, Cell.edge))


def _last_other(test: Row) -> int:
    return max(_last(test, cell) for cell in (Cell.blocked, Cell.infrastructure, Cell.unknown))


def _grouped(tests: Iterable[Row], by: Callable[[Row], object]) -> list[Group]:
    groups = defaultdict(list)
    for test in tests:
        groups[by(test)].append(test)
    return list(groups.values())


def _within(groups: list[Group], room: int) -> list[Group]:
    kept = []
    for group in groups:
        if rows := group[: min(room, _ROWS_OF_GROUP)]:
            kept.append(rows)
            room -= len(rows)
    return kept
