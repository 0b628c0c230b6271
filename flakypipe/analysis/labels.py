"""The rule label of each test (rule 6)."""

from datetime import date

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from flakypipe.config.rules import RuleSettings
from flakypipe.tables.columns import TEST


def is_in_window(time: str, window_start: date) -> Column:
    return F.col(time) >= F.lit(window_start).cast("timestamp")


def rule_tests(history: DataFrame, window_patterns: DataFrame, window_start: date, rules: RuleSettings) -> DataFrame:
    seen = (
        history.where(is_in_window("last_result_at", window_start))
        .groupBy(*TEST)
        .agg(
            *(
                (F.count_if(is_in_window(f"last_{kind}_at", window_start)) > 0).alias(f"has_{kind}")
                for kind in ("passed", "flaky", "failed", "collided")
            ),
            F.max("last_result_at").alias("last_result_at"),
            (F.try_divide(F.sum("duration_us"), F.sum("timed_results")) / 1e6).alias("mean_duration_s"),
            _newest_known("file").alias("file"),
            _newest_known("runner").alias("runner"),
        )
    )
    transitions = F.col("transitions")
    label = (
        F.when(F.col("has_flaky"), "flaky")
        .when(F.col("cluster_size") >= rules.shared_cause_tests, "shared_cause")
        .when(transitions >= rules.flaky_transitions, "flaky")
        .when(transitions >= 1, "pure_failure")
        .when(F.col("has_failed"), "always_failing")
        .when(F.col("has_passed"), "stable")
        .otherwise("no_verdict")
    )
    clustered = seen.join(window_patterns.drop("pattern"), list(TEST), "left").fillna(
        0, ["transitions", "cluster_size"]
    )
    return clustered.withColumns({"rule_label": label, "has_collision": F.col("has_collided")})


def _newest_known(name: str) -> Column:
    """An aggregate: the text column's value in the row with the newest result, among the rows that have one."""
    return F.max(F.when(F.col(name) != "", F.struct("last_result_at", name)))[name]
