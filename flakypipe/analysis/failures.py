"""Failures, and what the transition rule makes of each (rule 7)."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.analysis.patterns import patterns
from flakypipe.analysis.steps import look_up
from flakypipe.config.rules import RuleSettings
from flakypipe.tables.columns import TEST


def failures(streaks: DataFrame, timeline: DataFrame) -> DataFrame:
    so_far = Window.partitionBy(*TEST).orderBy("first_position").rowsBetween(Window.unboundedPreceding, 0)
    opens_a_failure = ~F.col("was_failing").eqNullSafe(True)
    start = F.max(F.when(opens_a_failure, F.col("first_position"))).over(so_far)
    runs = (
        streaks.where("is_failing")
        .withColumn("first_failed_position", start)
        .groupBy(*TEST, "first_failed_position")
        .agg(
            F.min_by("previous_position", "first_position").alias("last_passed_position"),
            F.max("last_position").alias("last_failed_position"),
            F.max_by("next_position", "first_position").alias("fixed_position"),
            F.sum("length").alias("length"),
        )
    )
    runs = look_up(runs, timeline, "last_passed_position", last_passed_commit="commit")
    runs = look_up(runs, timeline, "fixed_position", fixed_commit="commit")
    return look_up(
        runs, timeline, "first_failed_position", first_failed_commit="commit", first_failed_at="time", month="month"
    )


def with_rule_cause(failures: DataFrame, edges: DataFrame, history: DataFrame, rules: RuleSettings) -> DataFrame:
    test_and_month = [*TEST, "month"]
    monthly_patterns = patterns(edges, "month").select(*test_and_month, "transitions", "cluster_size")
    flaky_months = (
        history.where(F.col("flaky") != 0).select(*test_and_month, F.lit(True).alias("has_flaked")).distinct()
    )
    is_shared = F.col("cluster_size") >= rules.shared_cause_tests
    flips_often = F.col("transitions") >= rules.flaky_transitions
    cause = F.when(is_shared, "breakage").when(flips_often | F.col("has_flaked"), "flake").otherwise("breakage")
    reason = (
        F.when(is_shared, F.format_string("%d tests flipped in step that month.", "cluster_size"))
        .when(flips_often, F.format_string("The test flipped %d times that month.", "transitions"))
        .when(F.col("has_flaked"), "The test both passed and failed on one commit that month.")
        .otherwise("The test rarely flipped that month.")
    )
    return (
        failures.join(monthly_patterns, test_and_month, "left")
        .join(flaky_months, test_and_month, "left")
        .withColumns({"rule_cause": cause, "rule_reason": reason})
    )
