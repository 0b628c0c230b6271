"""What follows from the model's verdicts for failures, messages and open breakages."""

from datetime import date

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.analysis.labels import is_in_window
from flakypipe.analysis.rates import rounded
from flakypipe.tables.columns import TEST


def judged_failures(rule_failures: DataFrame, verdicts: DataFrame) -> DataFrame:
    first_verdicts = verdicts.where(F.col("is_first") & (F.col("length") > 0)).select(
        *TEST,
        F.col("position").alias("first_failed_position"),
        *("cause", "p_breakage", "breakage_id", "culprit", "reason", "hint"),
        F.nullif("signature", F.lit("")).alias("signature"),
    )
    # A left join, so that the audit sees a failure that the judge missed.
    return rule_failures.join(first_verdicts, [*TEST, "first_failed_position"], "left")


def flake_signatures(verdicts: DataFrame, since: date) -> DataFrame:
    """A failure that is still open may yet prove real, and must not teach anyone to excuse its message."""
    flakes = verdicts.where((F.col("cause") == "flake") & ~F.col("is_open") & is_in_window("last_result_at", since))
    return flakes.groupBy(*TEST, "signature", "hint").agg(
        F.count("*").alias("flakes"),
        F.max("failed_in_a_row").alias("longest_failed_attempts"),
        F.max("length").alias("longest_failed_commits"),
        F.max("last_result_at").alias("last_seen_at"),
    )


def message_groups(verdicts: DataFrame, window_start: date) -> DataFrame:
    is_flake = F.col("cause") == "flake"
    recent = verdicts.where((F.col("signature") != "") & is_in_window("last_result_at", window_start))
    return recent.groupBy("signature", "hint").agg(
        F.count_distinct(*TEST).alias("tests"),
        F.count("*").alias("verdicts"),
        F.count_if(is_flake).alias("flakes"),
        F.sum(F.when(is_flake, F.col("red_runs")).otherwise(0)).alias("red_runs"),
        F.min("test_id").alias("example_test_id"),
    )


def next_runs(failures: DataFrame, suspects: DataFrame, tests: DataFrame, timeline: DataFrame) -> DataFrame:
    """One step of a bisection weighted by blame. The last suspect is known to fail, so it is never the one to try."""
    preference = F.struct("flake_rate", F.coalesce("mean_duration_s", F.lit(0.0)), *TEST)
    witnesses = (
        failures.where(F.col("breakage_id").isNotNull() & F.col("fixed_commit").isNull())
        .join(tests.select(*TEST, "flake_rate", "mean_duration_s"), list(TEST))
        .groupBy("breakage_id")
        .agg(F.min(preference).alias("witness"))
        .select("breakage_id", *(f"witness.{name}" for name in TEST))
    )
    breakage = Window.partitionBy("breakage_id")
    in_order = breakage.orderBy("position").rowsBetween(Window.unboundedPreceding, 0)
    splits = (
        suspects.join(F.broadcast(witnesses), "breakage_id")
        .join(F.broadcast(timeline.where("is_history").select("commit", "position")), "commit")
        .withColumn("p_fails", rounded(F.sum("blame").over(in_order)))
        .withColumns(
            {"suspects": F.count("*").over(breakage), "is_last": F.col("position") == F.max("position").over(breakage)}
        )
    )
    best = F.min(F.struct(F.abs(F.col("p_fails") - 0.5), "position", "commit", "p_fails")).alias("best")
    chosen = splits.where(~F.col("is_last")).groupBy("breakage_id", *TEST, "suspects").agg(best)
    return chosen.select("breakage_id", *TEST, "best.commit", "suspects", "best.p_fails")
