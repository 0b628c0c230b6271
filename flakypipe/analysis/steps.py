"""Steps, edges and monthly counts (rule 4).

The unit is the streak: one failing verdict, or all the passing verdicts between two failing ones in a block. A test
that passed 63 times is then one row to sort rather than 63.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.tables.columns import TEST
from flakypipe.tables.store import BLOCK_SIZE


def history_bits(verdict_bits: DataFrame, timeline: DataFrame) -> DataFrame:
    """The current rows of the history, with their `month` and the `positions` of their slots."""
    tested = timeline.where(F.col("is_history") & F.col("block").isNotNull())
    blocks = tested.groupBy("block", "month").agg(F.sort_array(F.collect_list("position")).alias("positions"))
    return verdict_bits.join(F.broadcast(blocks), "block")


def streaks(history: DataFrame) -> DataFrame:
    """Each test's streaks, linked to their neighbours."""
    bits, positions = F.col("bits"), F.col("positions")
    lowest_slot = F.bit_count(bits.bitwiseAND(-bits) - 1)
    highest_slot = F.length(F.bin(bits)) - 1
    split = history.select(*TEST, "month", "failed", "positions", F.explode(_streak_bits()).alias("bits"))
    unlinked = split.where(bits != 0).select(
        *TEST,
        "month",
        (bits.bitwiseAND(F.col("failed")) != 0).alias("is_failing"),
        F.bit_count(bits).alias("length"),
        positions[lowest_slot].alias("first_position"),
        positions[highest_slot].alias("last_position"),
    )
    in_order = Window.partitionBy(*TEST).orderBy("first_position")
    return unlinked.withColumns(
        {
            "was_failing": F.lag("is_failing").over(in_order),
            "previous_position": F.lag("last_position").over(in_order),
            "next_position": F.lead("first_position").over(in_order),
        }
    )


def edges(streaks: DataFrame, timeline: DataFrame) -> DataFrame:
    flips = streaks.where(F.col("is_failing") != F.col("was_failing")).select(
        *TEST,
        "month",
        F.col("first_position").alias("position"),
        "previous_position",
        F.when(F.col("is_failing"), "negative").otherwise("positive").alias("edge"),
    )
    dated = look_up(flips, timeline, "position", commit="commit", committed_at="time")
    return look_up(dated, timeline, "previous_position", previous_commit="commit")


def monthly_transitions(streaks: DataFrame) -> DataFrame:
    is_failing, was_failing = F.col("is_failing"), F.col("was_failing")
    steps_within = F.sum(F.when(is_failing, 0).otherwise(F.col("length") - 1))
    counted = streaks.groupBy(*TEST, "month").agg(
        (F.count_if(~was_failing & ~is_failing) + steps_within).alias("keep_succeed"),
        F.count_if(was_failing & is_failing).alias("keep_failed"),
        F.count_if(was_failing & ~is_failing).alias("positive_edges"),
        F.count_if(~was_failing & is_failing).alias("negative_edges"),
        F.count_if(was_failing != is_failing).alias("transitions"),
    )
    return counted.where(F.col("keep_succeed") + F.col("keep_failed") + F.col("transitions") > 0)


def look_up(frame: DataFrame, timeline: DataFrame, position: str, **columns: str) -> DataFrame:
    """Add columns of the commit at `position` in the history, named as the keywords say."""
    picked = (F.col(source).alias(name) for name, source in columns.items())
    commits = timeline.where("is_history").select(F.col("position").alias(position), *picked)
    return frame.join(F.broadcast(commits), position, "left")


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
