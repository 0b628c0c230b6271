"""Each test's status, flake rate and cost in the window."""

from datetime import date

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from flakypipe.analysis.labels import is_in_window
from flakypipe.analysis.rates import wilson_interval
from flakypipe.model.outcomes import Outcome
from flakypipe.tables.columns import TEST

_BLOCKERS = {
    Outcome.FAILED_TO_BUILD: "did not build",
    Outcome.ABORTED_BY_TOOL: "was stopped at the time limit",
    Outcome.INTERNAL_ERROR: "could not be prepared",
    Outcome.PENDING: "never started",
}


def window_facts(
    history: DataFrame, incidents: DataFrame, verdicts: DataFrame, timeline: DataFrame, window_start: date
) -> DataFrame:
    """One row per test with what its status rests on. A union and one aggregate shuffle less than three joins."""
    is_recent = is_in_window("last_result_at", window_start)
    tested = timeline.where(F.col("block").isNotNull())
    bit = F.call_function("shiftleft", F.lit(1).cast("long"), F.col("slot"))
    masks = tested.groupBy("block").agg(F.bit_or(F.when(is_in_window("time", window_start), bit)).alias("window"))
    steps = F.col("passing").bitwiseOR(F.col("failed"))
    passes = (
        history.where(is_recent)
        .join(F.broadcast(masks), "block")
        .select(
            *TEST,
            F.bit_count(F.col("passing").bitwiseAND(F.bitwise_not("flaky")).bitwiseAND(F.col("window"))).alias(
                "passes"
            ),
            F.when(steps != 0, F.col("positions")[F.length(F.bin(steps)) - 1]).alias("last_step"),
        )
    )
    is_blocked = F.col("is_history") & F.col("verdict").isin(*_BLOCKERS)
    troubles = (
        incidents.where(is_recent)
        .join(F.broadcast(tested.select("block", "slot", "position", "is_history")), ["block", "slot"])
        .select(*TEST, "rerun_us", F.when(is_blocked, F.struct("position", "verdict")).alias("blocker"))
    )
    is_flake = F.col("cause") == "flake"
    judged = verdicts.where(is_recent).select(
        *TEST,
        is_flake.cast("int").alias("flakes"),
        F.when(is_flake, F.col("red_runs")).alias("red_runs"),
        F.when(F.col("is_open") & (F.col("length") == 0), F.struct("position", "cause", "reason")).alias("outside"),
    )
    return (
        passes.unionByName(troubles, allowMissingColumns=True)
        .unionByName(judged, allowMissingColumns=True)
        .groupBy(*TEST)
        .agg(
            *(F.coalesce(F.sum(name), F.lit(0)).alias(name) for name in ("passes", "flakes", "red_runs", "rerun_us")),
            *(F.max(name).alias(name) for name in ("last_step", "blocker", "outside")),
        )
    )


def with_health(rule_tests: DataFrame, facts: DataFrame, failures: DataFrame, held: DataFrame) -> DataFrame:
    still_failing = failures.where(F.col("fixed_commit").isNull()).select(
        *TEST, F.struct("cause", "reason").alias("open")
    )
    tests = (
        rule_tests.join(facts, list(TEST), "left")
        .join(still_failing, list(TEST), "left")
        .join(held.select(*TEST, "evidence"), list(TEST), "left")
    )
    flakes, trials = F.col("flakes"), F.col("flakes") + F.col("passes")
    low, high = wilson_interval(flakes, trials)
    standing = _standing()
    return tests.withColumns(
        {
            "status": standing["status"],
            "reason": standing["reason"],
            "flake_rate": flakes / F.greatest(trials, F.lit(1)),
            "flake_rate_low": low,
            "flake_rate_high": high,
            "rerun_s": F.col("rerun_us") / 1e6,
        }
    )


def _standing() -> Column:
    """The first status that applies, and why."""

    def it_is(status: str, reason: Column) -> Column:
        return F.struct(F.lit(status).alias("status"), reason.alias("reason"))

    flakes, passes, last_step = F.col("flakes"), F.col("passes"), F.coalesce("last_step", F.lit(-1))
    is_flaky = (flakes > 0) | F.col("evidence").isNotNull()
    cause, outside_cause = F.col("open.cause"), F.when(F.col("outside.position") >= last_step, F.col("outside.cause"))
    blocker = F.create_map(*(F.lit(text) for pair in _BLOCKERS.items() for text in pair))[F.col("blocker.verdict")]
    record = F.format_string("It flaked in %,d of %,d verdicts in the window.", flakes, flakes + passes)
    # A failure that may be real makes a steady test broken, but would make a flaky one's quarantine flap.
    return (
        F.when((cause == "breakage") | ((cause == "unknown") & ~is_flaky), it_is("broken", F.col("open.reason")))
        .when(
            (outside_cause == "breakage") | ((outside_cause == "unknown") & ~is_flaky),
            it_is("broken", F.col("outside.reason")),
        )
        .when(cause == "infrastructure", it_is("blocked", F.col("open.reason")))
        .when(F.col("blocker.position") > last_step, it_is("blocked", F.format_string("Its latest run %s.", blocker)))
        .when(
            is_flaky,
            it_is(
                "flaky",
                F.concat_ws(
                    " ",
                    F.when(flakes > 0, record).otherwise(F.col("evidence")),
                    F.when(cause.isNotNull(), "It is failing now."),
                ),
            ),
        )
        .when(passes > 0, it_is("healthy", F.format_string("It flaked in none of %,d verdicts in the window.", passes)))
        .otherwise(it_is("healthy", F.lit("It neither flaked nor ran on a new commit in the window.")))
    )
