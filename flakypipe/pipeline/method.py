"""Results per day, by outcome and owner.

The unit is the streak: one failing verdict, or all the passing verdicts between two failing ones in a block. A test
that passed 63 times is then one row to sort rather than 63.
"""

from datetime import date

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.config.night import RuleSettings
from flakypipe.core.outcomes import OWNERS
from flakypipe.history.packing import BLOCK_SIZE
from flakypipe.tables.declaration import TEST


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


def patterns(edges: DataFrame, *period: str) -> DataFrame:
    """Each test's pattern and cluster, over all of `edges` or within each value of the `period` columns."""
    in_order = F.sort_array(F.collect_list(F.struct("position", "commit", "edge")))
    pattern = F.to_json(F.transform(in_order, lambda step: step.dropFields("position")))
    per_test = edges.groupBy(*TEST, *period).agg(F.count("*").alias("transitions"), pattern.alias("pattern"))
    named = per_test.withColumn("cluster_id", content_id(F.col("pattern")))
    return named.withColumn("cluster_size", F.count("*").over(Window.partitionBy("cluster_id")))


def pattern_clusters(patterns: DataFrame) -> DataFrame:
    return patterns.select("cluster_id", F.col("cluster_size").alias("size"), "transitions", "pattern").distinct()


def content_id(text: Column) -> Column:
    return F.substring(F.sha2(text, 256), 1, 16)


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


def judge_by_rule(rule_failures: DataFrame) -> DataFrame:
    is_breakage = F.col("rule_cause") == "breakage"
    has_suspects = F.col("last_passed_commit").isNotNull()
    suspect_range = F.to_json(F.array("last_passed_commit", "first_failed_commit"))
    return rule_failures.withColumns(
        {
            "cause": F.col("rule_cause"),
            "p_breakage": is_breakage.cast("double"),
            "breakage_id": F.when(is_breakage & has_suspects, content_id(suspect_range)),
            "culprit": F.when(has_suspects, F.col("first_failed_commit")),
            "reason": F.col("rule_reason"),
        }
    )


def even_suspects(failures: DataFrame, timeline: DataFrame) -> DataFrame:
    last_passed, first_failed = F.col("last_passed_position"), F.col("first_failed_position")
    breakages = failures.where(F.col("breakage_id").isNotNull()).select("breakage_id", last_passed, first_failed)
    suspects = breakages.distinct().select(
        "breakage_id",
        (1 / (first_failed - last_passed)).alias("blame"),
        F.explode(F.sequence(last_passed + 1, first_failed)).alias("position"),
    )
    return look_up(suspects, timeline, "position", commit="commit").select("breakage_id", "commit", "blame")


def outcomes(block_outcomes: DataFrame, timeline: DataFrame) -> DataFrame:
    history = block_outcomes.join(F.broadcast(timeline.where("is_history").select("block")), "block", "left_semi")
    owners = F.create_map(*(F.lit(text) for pair in OWNERS.items() for text in pair))
    return (
        history.groupBy("day", "outcome")
        .agg(F.sum("results").alias("results"), (F.sum("duration_us") / 1e6).alias("duration_s"))
        .withColumn("owner", F.try_element_at(owners, F.col("outcome")))
    )
