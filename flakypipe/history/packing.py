"""Declare the summaries that spare a night from reading every result again, and how verdicts are packed in them."""

from dataclasses import replace

import pyarrow as pa

from flakypipe.tables.declaration import (
    COMMIT,
    DAY,
    FLAG,
    INT,
    LONG,
    MONTH,
    OUTCOME,
    TEST_ID,
    TEXT,
    TIME,
    VARIANT,
    Column,
    count,
)
from flakypipe.tables.store import STREAKS, stored

# A block's verdicts are the bits of a signed 64-bit integer.
BLOCK_SIZE = 63

_BLOCK = Column("block", LONG, "Names a block by a hash of all that its summaries depend on.")
_SLOT = Column("slot", INT, "The commit's place in its block, and so its bit.")

TIMELINE = stored(
    "timeline",
    "commit as of the release, once for its history and once for its other results",
    COMMIT,
    Column("is_history", FLAG, "False for results outside the history, such as those of pull requests."),
    Column("position", LONG, "Its place in the order of rule 2, from 0; counted apart for the other results."),
    Column("time", TIME, "The commit's time."),
    MONTH,
    Column("is_listed", FLAG, "It appears in a commits file."),
    count("results", "How many results it has."),
    _BLOCK.optional(),
    _SLOT.optional(),
)

VERDICT_BITS = stored(
    "verdict_bits",
    f"test and block, a block being up to {BLOCK_SIZE} consecutive tested commits of one month",
    TEST_ID,
    VARIANT,
    _BLOCK,
    Column("ran", LONG, "Bits of the commits with any result."),
    Column("passing", LONG, "Bits of the PASSED and FLAKY verdicts."),
    Column("flaky", LONG, "Bits of the FLAKY verdicts."),
    Column("failed", LONG, "Bits of the FAILED verdicts."),
    count("results", "How many results it has."),
    count("timed_results", "Results that ran and have a duration."),
    count("duration_us", "The sum of their durations."),
    Column("file", TEXT, "The file that holds the test, by its newest commit that says; else empty."),
    Column("runner", TEXT, "Its runner, likewise."),
    Column("last_result_at", TIME, "The time of its newest result."),
    *(
        Column(f"last_{kind}_at", TIME, f"The time of the newest result of a {kind} verdict.").optional()
        for kind in ("passed", "flaky", "failed", "collided")
    ),
    is_sharded=True,
)

# Reading `verdict_bits` is mostly reading names, so a few tests' whole history is read from this table instead.
MONTH_BITS = stored(
    "month_bits",
    "test and past month of several blocks",
    TEST_ID,
    VARIANT,
    *(
        Column(name, pa.list_(LONG), "As in the test's rows of `verdict_bits`.")
        for name in ("block", "ran", "passing", "flaky", "failed")
    ),
    is_sharded=True,
)

NON_PASSING = stored(
    "incidents",
    "verdict with a result other than PASSED or SKIPPED",
    TEST_ID,
    VARIANT,
    _BLOCK,
    _SLOT,
    replace(OUTCOME, name="verdict"),
    Column("is_collision", FLAG, "Distinct jobs, or distinct tests of one name, disagreed."),
    Column("attempts", TEXT, "One letter per result in the order they ran, such as `FFP`."),
    Column("run_ids", pa.list_(TEXT), "The CI run of each of those results."),
    Column("message", TEXT, "The first message of a result that did not pass; else empty."),
    count("rerun_us", "Time spent on attempts after the first of each run and job."),
    Column("first_result_at", TIME, "The time of its first result."),
    Column("last_result_at", TIME, "The time of its newest result."),
    is_sharded=True,
)

BLOCK_VARIANTS = stored(
    "block_variants",
    "block and variant",
    _BLOCK,
    VARIANT,
    Column("ran", LONG, "Bits of the commits with any result."),
    count("tests", "How many tests have one."),
)

BLOCK_OUTCOMES = stored(
    "block_outcomes",
    "block, day and outcome",
    _BLOCK,
    Column("day", DAY, "The day the results ran."),
    OUTCOME,
    count("results", "How many there are."),
    count("duration_us", "The sum of their durations."),
)

SETTING_MATCHES = stored(
    "setting_matches",
    "block, and entry of a setting that applied to one of its results",
    _BLOCK,
    Column("setting", TEXT, "The setting's name."),
    Column("entry", TEXT, "The old id, or the pattern."),
)

CLOSED_TOTALS = stored(
    "closed_totals",
    "test, over the months before the one that its files name",
    TEST_ID,
    VARIANT,
    Column("file", TEXT, "As in `presence`."),
    count("commits", "How many commits have a result of it."),
    count("passes", "How many of those have a passing verdict."),
    Column("first", LONG, "As in `presence`."),
    Column("last", LONG, "Likewise."),
    Column("last_bad", LONG, "The position at which it last failed or did not finish; else -1."),
    Column("last_step", LONG, "As in `presence`."),
    Column("last_step_us", LONG, "Likewise."),
    is_sharded=True,
)

CLOSED_STREAKS = replace(
    STREAKS, name="closed_streaks", grain="streak that those months end with, for a test", is_sharded=True
)

HISTORY_TABLES = (TIMELINE, VERDICT_BITS, MONTH_BITS, NON_PASSING, BLOCK_VARIANTS, BLOCK_OUTCOMES, SETTING_MATCHES)
CLOSED_TABLES = (CLOSED_TOTALS, CLOSED_STREAKS)
