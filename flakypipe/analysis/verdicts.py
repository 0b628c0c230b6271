"""Fold results into verdicts (rule 3).

Nearly every verdict is a plain pass or skip and needs no folding: it is one bit in `verdict_bits`. Only the rest, the
incidents, are sorted and folded result by result.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.model.outcomes import CONTRADICT_A_PASS, MARKS, Outcome
from flakypipe.tables.columns import TEST

_VERDICT = (*TEST, "block", "slot")
_BLOCK_OF_TEST = (*TEST, "block")
_RUN_ORDER = ("timestamp", "attempt", "sequence")


def incidents(results: DataFrame) -> DataFrame:
    outcome = F.col("outcome")
    # A skip on a later day can bring an old pass into the window, so its verdict needs a time of its own.
    is_eventful = (outcome != Outcome.PASSED) & ((outcome != Outcome.SKIPPED) | F.col("is_later_day"))
    # The hash keeps the broadcast small. A chance match only folds a quiet verdict, to the same result.
    keyed = results.withColumn("key", F.xxhash64(*_VERDICT))
    eventful = keyed.join(F.broadcast(keyed.where(is_eventful).select("key")), "key", "left_semi")
    return _fold(_mark_collisions(eventful.repartition(*_VERDICT))).where(F.col("verdict") != Outcome.SKIPPED)


def verdict_bits(results: DataFrame, incidents: DataFrame) -> DataFrame:
    bit = F.call_function("shiftleft", F.lit(1).cast("long"), F.col("slot"))
    has_passed = F.col("outcome") == Outcome.PASSED
    has_run = ~F.col("outcome").isin(Outcome.SKIPPED, Outcome.PENDING)
    # Text is grouped by rather than aggregated, which keeps this, the one pass over every result, a hash aggregate.
    tallied = results.groupBy(*_BLOCK_OF_TEST, "file", "runner").agg(
        F.bit_or(bit).alias("ran"),
        F.bit_or(F.when(has_passed, bit)).alias("passing"),
        F.count("*").alias("results"),
        F.count(F.when(has_run, F.col("duration_s"))).alias("timed_results"),
        F.sum(F.when(has_run, _duration_us())).alias("duration_us"),
        F.max("timestamp").alias("last_result_at"),
        F.max(F.when(has_passed, F.col("timestamp"))).alias("last_passed_at"),
        F.max(F.when(F.col("occurrence") > 0, F.col("timestamp"))).alias("last_collided_at"),
    )
    verdict, last_at = F.col("verdict"), F.col("last_result_at")
    folded = incidents.where(
        verdict.isin(Outcome.PASSED, Outcome.FLAKY, Outcome.FAILED) | F.col("is_collision")
    ).select(
        *_BLOCK_OF_TEST,
        F.when(verdict == Outcome.FLAKY, bit).alias("flaky"),
        F.when(verdict == Outcome.FAILED, bit).alias("failed"),
        F.when(F.col("is_collision"), bit).alias("collided"),
        F.when(verdict == Outcome.PASSED, last_at).alias("last_passed_at"),
        F.when(verdict == Outcome.FLAKY, last_at).alias("last_flaky_at"),
        F.when(verdict == Outcome.FAILED, last_at).alias("last_failed_at"),
        F.when(F.col("is_collision"), last_at).alias("last_collided_at"),
    )
    return (
        tallied.unionByName(folded, allowMissingColumns=True)
        .groupBy(*_BLOCK_OF_TEST)
        .agg(
            *(_any_bits(name).alias(name) for name in ("ran", "flaky", "failed")),
            _any_bits("passing")
            .bitwiseOR(_any_bits("flaky"))
            .bitwiseAND(F.bitwise_not(_any_bits("collided")))
            .alias("passing"),
            *(F.coalesce(F.sum(name), F.lit(0)).alias(name) for name in ("results", "timed_results", "duration_us")),
            *(F.coalesce(newest_known(name), F.lit("")).alias(name) for name in ("file", "runner")),
            *(
                F.max(f"last_{kind}_at").alias(f"last_{kind}_at")
                for kind in ("result", "passed", "flaky", "failed", "collided")
            ),
        )
    )


def block_outcomes(results: DataFrame) -> DataFrame:
    return results.groupBy("block", F.to_date("timestamp").alias("day"), "outcome").agg(
        F.count("*").alias("results"), F.coalesce(F.sum(_duration_us()), F.lit(0)).alias("duration_us")
    )


def newest_known(name: str) -> Column:
    """An aggregate: the text column's value in the row with the newest result, among the rows that have one."""
    return F.max(F.when(F.col(name) != "", F.struct("last_result_at", name)))[name]


def _mark_collisions(results: DataFrame) -> DataFrame:
    """A lane is one job's view of one test. One that fails and never passes, beside one that passes, is no flake."""
    has_passed = F.col("outcome").isin(Outcome.PASSED, Outcome.FLAKY)
    lane = Window.partitionBy(*_VERDICT, "job", "occurrence")
    run_attempt = Window.partitionBy(*_VERDICT, "run_id", "attempt")
    is_one_attempt = (F.col("run_id") != "") | (F.max("occurrence").over(run_attempt) > 0)
    retries = Window.partitionBy(*_VERDICT, "job", "occurrence", "run_id").orderBy(*_RUN_ORDER, "duration_s")
    never_passed = ~F.max(has_passed).over(lane)
    has_passing_rival = is_one_attempt & F.max(has_passed).over(run_attempt)
    return results.withColumns(
        {
            "collides": F.col("outcome").isin(*CONTRADICT_A_PASS) & never_passed & has_passing_rival,
            "is_rerun": F.row_number().over(retries) > 1,
        }
    )


def _fold(results: DataFrame) -> DataFrame:
    outcome = F.col("outcome")
    precedence = F.array(*map(F.lit, Outcome))
    rank = F.array_position(precedence, outcome).cast("int")
    is_contradicted = F.max(outcome == Outcome.PASSED) & F.max(outcome.isin(*CONTRADICT_A_PASS))
    verdict = (
        F.when(F.max("collides"), F.element_at(precedence, F.min(F.when(F.col("collides"), rank))))
        .when(is_contradicted, Outcome.FLAKY)
        .otherwise(F.element_at(precedence, F.min(rank)))
    )
    mark = F.substr(F.lit("".join(MARKS[each] for each in Outcome)), rank, F.lit(1)).alias("mark")
    in_order = F.sort_array(F.collect_list(F.struct(*_RUN_ORDER, mark, "run_id")))
    explains = ~outcome.isin(Outcome.PASSED, Outcome.SKIPPED) & (F.col("message") != "")
    return results.groupBy(*_VERDICT).agg(
        verdict.alias("verdict"),
        F.max("collides").alias("is_collision"),
        F.array_join(in_order["mark"], "").alias("attempts"),
        in_order["run_id"].alias("run_ids"),
        F.coalesce(F.min(F.when(explains, F.struct(*_RUN_ORDER, "message")))["message"], F.lit("")).alias("message"),
        F.coalesce(F.sum(F.when(F.col("is_rerun"), _duration_us())), F.lit(0)).alias("rerun_us"),
        F.min("timestamp").alias("first_result_at"),
        F.max("timestamp").alias("last_result_at"),
    )


def _duration_us() -> Column:
    """Whole microseconds add up to the same sum in any order. No test runs for a year; such a figure is dropped."""
    duration = F.col("duration_s")
    return F.when(duration.between(0, 365 * 86400), (duration * 1e6 + 0.5).cast("long"))


def _any_bits(name: str) -> Column:
    return F.coalesce(F.bit_or(name), F.lit(0).cast("long"))
