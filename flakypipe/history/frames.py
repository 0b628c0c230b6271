"""The history as Spark DataFrames, in the terms that the method uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from flakypipe.history.packing import BLOCK_OUTCOMES, TIMELINE
from flakypipe.tables.declaration import Table


@dataclass(frozen=True)
class HistoryFrames:
    read: Callable[[Table, Sequence[str] | None], DataFrame]

    def commits(self) -> DataFrame:
        """Each `commit` of the history, tested or not, with its `position`, `time` and `month`."""
        return self._timeline("commit", "position", "time", "month")

    def results_by_day(self) -> DataFrame:
        """Counts of `results` and their `duration_us`, several for each `day` and `outcome`."""
        return self.read(BLOCK_OUTCOMES, None).join(F.broadcast(self._timeline("block")), "block", "left_semi")

    def _timeline(self, *columns: str) -> DataFrame:
        return self.read(TIMELINE, ["is_history", *columns]).where("is_history").select(*columns)
