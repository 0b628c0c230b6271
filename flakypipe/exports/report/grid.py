"""The rows of the test-by-commit grid, grouped so that tests which fail together lie together."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from flakypipe.exports.report.histories import Mark
from flakypipe.exports.report.scan import Row

Group = list[Row]

_ROWS_OF_BAND, _ROWS_OF_GROUP = 24, 5


@dataclass(frozen=True)
class Band:
    title: str
    groups: list[Group]


def grid_bands(tests: list[Row]) -> list[Band]:
    """`tests` come costliest first. One that both broke and is flaky has a row in each band."""
    broke = [test for test in tests if _last_broken(test) >= 0]
    flaky = [test for test in tests if test["flaky"] and _last(test, Mark.flake) >= 0]
    placed = {test["test_id"] for test in (*broke, *flaky)}
    others = [test for test in tests if test["test_id"] not in placed and _last_other(test) >= 0]

    breakages = _grouped(broke, lambda test: test["last_breakage_id"] or _last_broken(test))
    newest = sorted(breakages, key=lambda group: (-max(map(_last_broken, group)), -len(group)))
    clusters = _grouped(flaky, lambda test: test["cluster_id"] or test["test_id"])
    outages = sorted(_grouped(others, _last_other), key=lambda group: -_last_other(group[0]))
    bands = [
        Band("Broke", _fitting(newest, _ROWS_OF_BAND)[::-1]),
        Band("Flaky", _fitting(clusters, _ROWS_OF_BAND)),
        Band("Other trouble", _fitting(outages, 2 * _ROWS_OF_GROUP)),
    ]
    return [band for band in bands if band.groups]


def _last(test: Row, mark: Mark) -> int:
    """The last column with the mark, or -1."""
    return int(test["strip"].rfind(str(mark)))


def _last_broken(test: Row) -> int:
    return max(_last(test, Mark.breakage), _last(test, Mark.edge))


def _last_other(test: Row) -> int:
    return max(_last(test, mark) for mark in (Mark.blocked, Mark.infrastructure, Mark.unknown))


def _grouped(tests: Iterable[Row], by: Callable[[Row], object]) -> list[Group]:
    groups = defaultdict(list)
    for test in tests:
        groups[by(test)].append(test)
    return list(groups.values())


def _fitting(groups: list[Group], room: int) -> list[Group]:
    kept = []
    for group in groups:
        if rows := group[: min(room, _ROWS_OF_GROUP)]:
            kept.append(rows)
            room -= len(rows)
    return kept
