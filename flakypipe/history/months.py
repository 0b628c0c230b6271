"""Which months a night must compute again. A month's tables follow from it and the months before, and no later one."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile

import pyarrow.compute as pc

from flakypipe.history.packing import CLOSED_TOTALS
from flakypipe.history.timeline import Timeline
from flakypipe.warehouse import Snapshot


@dataclass(frozen=True)
class Months:
    # Those that, with all before them, have the same commits and results as last night.
    unchanged: frozenset[str]
    # Tonight's first month with a part in the window. Of the earlier, closed ones, a total for each test is kept.
    open_from: str
    # Last night's `open_from` if its totals still hold; else empty, and all months are read.
    read_from: str

    @staticmethod
    def of(draft: Snapshot, base: Snapshot) -> "Months":
        history, window_start = Timeline.of(draft), draft.release.window_start
        now, before = _commits(history), _commits(Timeline.of(base))
        unchanged = frozenset(takewhile(lambda month: now.get(month) == before.get(month), sorted({*now, *before})))
        in_window = history.commits["month"].filter(history.has_results_since(window_start))
        open_from = min(filter(None, [f"{window_start:%Y-%m}", pc.min(in_window).as_py()]))
        closed = next((file.pieces[0] for file in base.files(CLOSED_TOTALS)), "")
        holds = closed <= open_from and unchanged.issuperset(month for month in (*now, *before) if month < closed)
        return Months(unchanged, open_from, closed if holds else "")


def _commits(history: Timeline) -> dict[str, list[object]]:
    commits, listed = history.commits, defaultdict[str, list[object]](list)
    columns = (commits["month"], commits["commit"], commits["time"].cast("int64"), history.revisions)
    for month, *commit in zip(*(column.to_pylist() for column in columns), strict=True):
        listed[month].append(commit)
    return listed
