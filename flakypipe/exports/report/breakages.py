"""Choose the breakages that the page has room for: the open ones, largest first, and then the newest."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.exports.report.period import Period
from flakypipe.history.breakages import Breakage, Breakages
from flakypipe.tables.declaration import Row
from flakypipe.tables.flakes import NEXT_RUNS
from flakypipe.tables.inputs import CHANGES

_OPEN_SHOWN, _OTHERS_SHOWN, _TESTS_SHOWN, _LARGEST_DRAWN = 100, 25, 5, 2
SUSPECTS_SHOWN = 3


@dataclass(frozen=True)
class ShownBreakages:
    shown: list[Breakage]
    # The next four lists are complete: they include breakages that are not shown.
    every: list[Breakage]
    open: list[Breakage]
    new: list[Breakage]
    recently_fixed: list[Breakage]
    # The grid draws the largest breakages in its span, and then the newest.
    in_grid: list[Breakage]
    next_runs: dict[str, Row]
    # `files` maps each of the likeliest suspects to the files that it changed.
    files: dict[str, list[str]]

    @staticmethod
    def examples(breakage: Breakage) -> list[Row]:
        """Return the breakage's first few tests, each with its broken variants and whether any still fails."""
        tests = {
            each: {"test_id": each, "variants": {}, "is_failing": False} for each in breakage.test_ids[:_TESTS_SHOWN]
        }
        own = breakage.failures.filter(pc.field("test_id").isin(list(tests)))
        for row in own.to_pylist():
            test: Row = tests[row["test_id"]]
            test["variants"][row["variant"]] = None
            test["is_failing"] |= row["is_failing"]
        return list(tests.values())


def read_breakages(period: Period, running: pa.Array) -> ShownBreakages:
    breakages = Breakages(period.history, running)
    newest = sorted(breakages.all(), key=lambda each: (each.began_at, each.name), reverse=True)
    still_open = sorted(
        (each for each in newest if each.state == "open"), key=lambda each: each.failing_size, reverse=True
    )
    fixed = [each for each in newest if each.fixed_at and each.fixed_at >= period.news_start]
    fixed.sort(key=lambda each: each.size, reverse=True)
    taken = {each.name for each in (*still_open, *fixed)}
    others = [each for each in newest if each.name not in taken]
    first_drawn = period.drawn["position"][0].as_py() if len(period.drawn) else 0
    in_span = [each for each in newest if each.state == "open" or _ends_after(each, first_drawn, len(period.commits))]
    largest = sorted(in_span, key=lambda each: each.size, reverse=True)[:_LARGEST_DRAWN]
    in_grid = list({each.name: each for each in (*largest, *in_span[:_OTHERS_SHOWN])}.values())
    shown = [*still_open[:_OPEN_SHOWN], *fixed[:_OTHERS_SHOWN], *others[:_OTHERS_SHOWN], *in_grid]
    shown = list({each.name: each for each in shown}.values())
    breakages.describe(shown)
    new = [each for each in newest if each.began_at >= period.news_start]
    next_runs = {row["breakage_id"]: row for row in period.history.snapshot.read(NEXT_RUNS).to_pylist()}
    return ShownBreakages(shown, newest, still_open, new, fixed, in_grid, next_runs, _files(period, shown))


def _ends_after(breakage: Breakage, position: int, commits: int) -> bool:
    """Say whether the breakage ends after the position. A failure that was never fixed counts by its start."""
    first, end = (breakage.failures[name].to_numpy() for name in ("first", "end"))
    return bool(((first >= position) | ((end > position) & (end < commits))).any())


def _files(period: Period, breakages: list[Breakage]) -> dict[str, list[str]]:
    commits = pa.array(
        [suspect.commit for each in breakages for suspect in each.suspects[:SUSPECTS_SHOWN]], pa.string()
    )
    changes = period.history.snapshot.read_where(CHANGES, CHANGES.names, pc.field("commit").isin(commits))
    paths = changes.sort_by("path").group_by("commit", use_threads=False).aggregate([("path", "list")])
    return dict(zip(*paths.to_pydict().values(), strict=True))
