"""The history as Spark DataFrames, in the terms that the method uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from flakypipe.history.packing import BLOCK_OUTCOMES, BLOCK_SIZE, TIMELINE, VERDICT_BITS
from flakypipe.tables.declaration import TEST, Table


@dataclass(frozen=True)
class HistoryFrames:
    read: Callable[[Table, Sequence[str] | None], DataFrame]

    def commits(self) -> DataFrame:
        """Each `commit` of the history, tested or not, with its `position`, `time` and `month`."""
        return self._timeline("commit", "position", "time", "month")

    def streaks(self) -> DataFrame:
        """One failing verdict of a test, or some passing ones in a row, all in one `month`.

        Each has `is_failing`, its `length`, and the `first_position` and `last_position` of its commits.
        """
        bits, positions = F.col("bits"), F.col("positions")
        lowest_slot = F.bit_count(bits.bitwiseAND(-bits) - 1)
        highest_slot = F.length(F.bin(bits)) - 1
        split = self._bits().select(*TEST, "month", "failed", "positions", F.explode(_streak_bits()).alias("bits"))
        return split.where(bits != 0).select(
            *TEST,
            "month",
            (bits.bitwiseAND(F.col("failed")) != 0).alias("is_failing"),
            F.bit_count(bits).alias("length"),
            positions[lowest_slot].alias("first_position"),
            positions[highest_slot].alias("last_position"),
        )

    def activity(self) -> DataFrame:
        """What a test did in a part of a `month`: when it last had each verdict, its durations, file and runner."""
        return self._bits().drop("block", "positions", "ran", "passing", "flaky", "failed")

    def results_by_day(self) -> DataFrame:
        """Counts of `results` and their `duration_us`, several for each `day` and `outcome`."""
        return self.read(BLOCK_OUTCOMES, None).join(F.broadcast(self._timeline("block")), "block", "left_semi")

    def _timeline(self, *columns: str) -> DataFrame:
        return self.read(TIMELINE, ["is_history", *columns]).where("is_history").select(*columns)

    def _bits(self) -> DataFrame:
        tested = self._timeline("block", "month", "position").where(F.col("block").isNotNull())
        blocks = tested.groupBy("block", "month").agg(F.sort_array(F.collect_list("position")).alias("positions"))
        return self.read(VERDICT_BITS, None).join(F.broadcast(blocks), "block")


def _streak_bits() -> Column:
    """An array with one mask per streak of a block. Some masks are empty."""
    passing, failed = F.col("passing"), F.col("failed")
    failing_slots = F.filter(F.sequence(F.lit(0), F.lit(BLOCK_SIZE - 1)), lambda slot: F.getbit(failed, slot) == 1)
    failures = F.transform(failing_slots, lambda slot: _from(slot).bitwiseXOR(_from(slot + 1)))
    passes_between = F.zip_with(
        F.array_prepend(failing_slots, 0),
        F.array_append(failing_slots, BLOCK_SIZE),
        lambda start, end: passing.bitwiseAND(_from(start).bitwiseXOR(_from(end))),
    )
    return F.when(failed == 0, F.array(passing)).otherwise(F.concat(failures, passes_between))


def _from(slot: Column) -> Column:
    """A mask of `slot` and all later ones."""
    return F.call_function("shiftleft", F.lit(-1).cast("long"), slot)
