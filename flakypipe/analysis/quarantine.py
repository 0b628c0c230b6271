"""Quarantine, replayed from each test's whole history so that it does not depend on which nights ran.

Time is counted in clean passes. Flakes form a spell until enough clean passes follow one of them. A test is held from
the flake that completes the evidence in its latest spell, so after a release only fresh flakes bring it back.
"""

import math
import re
from datetime import date

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.analysis.steps import look_up
from flakypipe.config.judging import JudgingSettings
from flakypipe.tables.columns import TEST


def held_on_evidence(verdicts: DataFrame, history: DataFrame, timeline: DataFrame, rules: JudgingSettings) -> DataFrame:
    """The tests whose flakes call for quarantine, before status, the manual lists and the cap have their say."""
    flakes = _flakes_by_clean_passes(verdicts, history)
    clean, lookback = F.col("clean_before"), rules.quarantine_lookback_runs
    in_order = Window.partitionBy(*TEST).orderBy("position")
    so_far = in_order.rowsBetween(Window.unboundedPreceding, 0)
    number = F.row_number().over(in_order)
    too_old = F.count("*").over(
        Window.partitionBy(*TEST).orderBy(clean).rangeBetween(Window.unboundedPreceding, -lookback)
    )
    counted = flakes.withColumns({"number": number, "recent": number - too_old})

    recent = F.col("recent")
    runs = recent + F.least(clean, F.lit(lookback))
    demanded = F.ceil(math.log(1 - rules.quarantine_confidence) / F.log1p(-recent / (runs + 1)))
    rated = counted.withColumns(
        {"runs": runs, "demanded": F.greatest(demanded, F.lit(rules.quarantine_min_clean_runs))}
    )

    releases_at = F.when(recent >= rules.quarantine_min_flakes, clean + F.col("demanded"))
    starts = rated.withColumn(
        "starts_spell", F.coalesce(clean >= F.lag(releases_at).over(in_order), F.col("number") == 1)
    )
    spells = starts.withColumn("spell", F.max(F.when(F.col("starts_spell"), F.col("number"))).over(so_far))
    has_evidence = F.least(recent, F.col("number") - F.col("spell") + 1) >= rules.quarantine_min_flakes
    latest = spells.groupBy(*TEST).agg(
        F.max(F.struct("number", "spell", "recent", "runs", "demanded", "clean_before", "clean_in_all")).alias("last"),
        F.max(F.when(has_evidence, F.struct("spell", (-F.col("position")).alias("earliness")))).alias("entry"),
    )
    clean_since = F.col("last.clean_in_all") - F.col("last.clean_before")
    held = latest.where((F.col("entry.spell") == F.col("last.spell")) & (clean_since < F.col("last.demanded"))).select(
        *TEST,
        (-F.col("entry.earliness")).alias("position"),
        (F.col("last.demanded") - clean_since).alias("clean_runs_needed"),
        F.format_string(
            "It flaked %,d times in %,d runs, so it must pass %,d in a row; it has passed %,d.",
            "last.recent",
            "last.runs",
            "last.demanded",
            clean_since,
        ).alias("evidence"),
    )
    return look_up(held, timeline, "position", entered_at="time")


def quarantine(tests: DataFrame, held: DataFrame, as_of: date, rules: JudgingSettings) -> DataFrame:
    """Where the cap bites, those that entered first keep their places."""
    is_forced = _is_listed(rules.quarantine_force)
    is_held = F.col("evidence").isNotNull() & (F.col("status") != "broken")
    # The hair keeps 0.29 * 100 from rounding down to 28.
    share = F.floor(F.count("*") * rules.quarantine_max_share + 1e-9)
    places = tests.groupBy("variant").agg(F.greatest(share, F.lit(rules.quarantine_min_places)).alias("places"))
    candidates = (
        tests.select(*TEST, "status")
        .join(held, list(TEST), "left")
        .where((is_held | is_forced) & ~_is_listed(rules.quarantine_forbid))
        .withColumn("is_forced", is_forced)
        .withColumn(
            "place", F.row_number().over(Window.partitionBy("variant", "is_forced").orderBy("position", "test_id"))
        )
    )
    by_hand = F.when(F.col("status") == "broken", "It is on the manual list, although it is broken.")
    return (
        candidates.join(F.broadcast(places), "variant")
        .where(F.col("is_forced") | (F.col("place") <= F.col("places")))
        .select(
            *TEST,
            F.when(is_held, F.to_date("entered_at")).otherwise(F.lit(as_of)).alias("since"),
            F.concat_ws(
                " ",
                F.when(F.col("is_forced"), by_hand.otherwise("It is on the manual list.")),
                F.when(is_held, F.col("evidence")),
            ).alias("reason"),
            F.when(is_held, F.col("clean_runs_needed")).otherwise(0).alias("clean_runs_needed"),
            "is_forced",
        )
    )


def _flakes_by_clean_passes(verdicts: DataFrame, history: DataFrame) -> DataFrame:
    """One row per flake, however many commits it lasted. One that is still open may yet prove real."""
    is_evidence = (F.col("cause") == "flake") & F.col("is_first") & ~F.col("is_open")
    flakes = verdicts.where(is_evidence).select(*TEST, "block", "slot", "position")
    clean = F.col("passing").bitwiseAND(F.bitwise_not("flaky"))
    blocks = Window.partitionBy(*TEST).orderBy(F.col("positions")[0])
    passes = F.sum(F.bit_count(clean))
    counted = history.join(flakes, list(TEST), "left_semi").select(
        *TEST,
        "block",
        clean.alias("clean"),
        passes.over(blocks.rowsBetween(Window.unboundedPreceding, 0)).alias("clean_so_far"),
        passes.over(blocks.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)).alias("clean_in_all"),
    )
    later_in_block = F.bit_count(F.call_function("shiftright", F.col("clean"), F.col("slot")))
    return flakes.join(counted, [*TEST, "block"]).select(
        *TEST, "position", "clean_in_all", (F.col("clean_so_far") - later_in_block).alias("clean_before")
    )


def _is_listed(patterns: list[str]) -> Column:
    exact = F.col("test_id").isin([pattern for pattern in patterns if "*" not in pattern])
    wild = [".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns if "*" in pattern]
    return exact | F.col("test_id").rlike(rf"(?s)\A(?:{'|'.join(wild)})\z") if wild else exact
