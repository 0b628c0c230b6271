"""Define the spans of time that the page covers, and find the commits in them."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Ints, numbers
from flakypipe.exports.report.scan import with_columns
from flakypipe.history.breakages import failures_with_cause
from flakypipe.history.timeline import Timeline
from flakypipe.tables.declaration import Row
from flakypipe.warehouse import Snapshot

_LEAST_COMMITS, _MOST_COLUMNS, _MOST_BOUNDS = 60, 240, 600


@dataclass(frozen=True)
class Period:
    window_start: datetime
    news_start: datetime
    end: datetime
    history: Timeline
    # `breakage_bounds` has the positions at which a breakage begins or ends for some test.
    breakage_bounds: Ints

    @staticmethod
    def of(snapshot: Snapshot, news_days: int) -> "Period":
        release = snapshot.release
        end = datetime.combine(release.as_of + timedelta(days=1), time(), UTC)
        news_days = min(news_days, release.window_days)
        history = Timeline.of(snapshot)
        broken = failures_with_cause(history, "breakage")
        breakage_bounds = np.union1d(numbers(broken["first"]), numbers(broken["end"]))
        return Period(release.window_starts_at, end - timedelta(days=news_days), end, history, breakage_bounds)

    @property
    def commits(self) -> pa.Table:
        return self.history.commits

    @property
    def news_days(self) -> int:
        return (self.end - self.news_start).days

    @cached_property
    def tested_in_window(self) -> pa.Table:
        return self.commits.filter(pc.field("is_tested") & (pc.field("time") >= self.window_start))

    @cached_property
    def tested(self) -> pa.Table:
        """Return each tested commit with its `column` in the strips, which is -1 before the strips begin.

        Strips span the window. In a quiet project they reach further back. In a busy one commits share columns,
        but a new column starts where a breakage begins or ends, so that the breakage is drawn from its own commit.
        """
        tested = self.commits.filter(pc.field("is_tested"))
        drawn = min(len(tested), max(len(self.tested_in_window), _LEAST_COMMITS))
        per_column = max(1, -(-drawn // _MOST_COLUMNS))
        number = np.arange(drawn - len(tested), drawn)
        is_bound = np.isin(numbers(tested["position"]), self.breakage_bounds[-_MOST_BOUNDS:])
        starts = (number % per_column == 0) | is_bound
        return with_columns(tested, column=pa.array(np.where(number < 0, -1, np.cumsum(starts & (number >= 0)) - 1)))

    @cached_property
    def drawn(self) -> pa.Table:
        return self.tested.filter(pc.field("column") >= 0)

    @cached_property
    def columns(self) -> list[Row]:
        """Return each column's first commit and its number of commits."""
        firsts = [("commit", "first"), ("time", "first"), ("commit", "count")]
        columns = self.drawn.group_by("column", use_threads=False).aggregate(firsts).sort_by("column")
        rows: list[Row] = columns.rename_columns(["column", "commit", "time", "commits"]).to_pylist()
        return rows

    def position_of(self, commits: pa.ChunkedArray) -> pa.ChunkedArray:
        return self.commits["position"].take(pc.index_in(commits, self.commits["commit"]))

    def at(self, positions: pa.Array | pa.ChunkedArray, column: str) -> pa.ChunkedArray:
        """Return a column of `tested` at the given positions."""
        return self.tested[column].take(pc.index_in(positions, self.tested["position"]))
