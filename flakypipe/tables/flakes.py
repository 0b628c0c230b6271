"""Declare the tables that only the model judge fills, and the stored tables that they depend on."""

from dataclasses import replace

from flakypipe.tables.declaration import (
    COMMIT,
    DAY,
    FLAG,
    LONG,
    NUMBER,
    TEST,
    TEST_ID,
    TEXT,
    TIME,
    VARIANT,
    Column,
    Table,
    count,
    share,
)
from flakypipe.tables.judged import BREAKAGE_ID, CAUSES, HINT, SIGNATURE, SUSPECTS
from flakypipe.tables.store import stored

QUARANTINE = Table(
    "quarantine",
    "quarantined test",
    (
        TEST_ID,
        VARIANT,
        Column(
            "since", DAY, "The day of the commit whose flake put it there; the as-of day if only the manual list did."
        ),
        Column("reason", TEXT, "Why, in plain words.", is_free_text=True),
        count("clean_runs_needed", "How many more passes in a row release it; 0 if only the manual list holds it."),
        Column("is_forced", FLAG, "It is on the manual list."),
    ),
    key=TEST,
)

FLAKE_SIGNATURES = Table(
    "flake_signatures",
    "test and message signature of its flakes in the last three windows; no message counts as an empty signature",
    (
        TEST_ID,
        VARIANT,
        SIGNATURE,
        HINT,
        Column(
            "template",
            TEXT,
            "The message with only what varied among the test's flakes masked: numbers as `#`, a word as `<*>`.",
            is_free_text=True,
        ).optional(),
        count("flakes", "Verdicts that were flakes with this signature."),
        count("longest_failed_attempts", "The most attempts in a row that one of them failed on one commit."),
        count("longest_failed_commits", "The most commits in a row that one of them failed; 0 if all were FLAKY."),
        Column("last_seen_at", TIME, "The time of the newest."),
    ),
    key=(*TEST, "signature"),
)

FLAKE_ONSETS = Table(
    "flake_onsets",
    "test of the window that became flaky, and commit that may have made it so",
    (
        TEST_ID,
        VARIANT,
        COMMIT,
        share("blame", "The commit's share; it sums to 1 over a test."),
        share("rate_before", "The share of its runs that were flakes until then."),
        share("rate_after", "The share since."),
        Column("first_flake_commit", TEXT, "The commit of its first flake since."),
        Column("known_on", DAY, "The day of its third flake since."),
    ),
    key=(*TEST, "commit"),
)

MESSAGE_GROUPS = Table(
    "message_groups",
    "message signature of FAILED and FLAKY verdicts in the window",
    (
        SIGNATURE,
        HINT,
        count("tests", "How many tests failed with it."),
        count("verdicts", "How many verdicts have it."),
        count("flakes", "How many of those were flakes."),
        count("red_runs", "The sum over tests of the CI runs that those flakes failed."),
        Column("example_test_id", TEXT, "One of the tests."),
    ),
    key=("signature",),
)

NEXT_RUNS = Table(
    "next_runs",
    "breakage that is still open and has several suspects",
    (
        BREAKAGE_ID,
        replace(TEST_ID, description="The test to run: the steadiest, then the quickest, of those it broke."),
        VARIANT,
        replace(COMMIT, description="The commit to run it on: the one that splits the blame most evenly."),
        count("suspects", "How many suspects there are."),
        share("p_fails", "The probability that it fails there, which clears the later suspects."),
    ),
    key=("breakage_id",),
)

FLAKE_ATTRIBUTION = Table(
    "flake_attribution",
    "kind of test file in the window, for tests whose file is known",
    (
        Column("trait", TEXT, "The trait of the file.", allowed=("changes", "authors", "language")),
        Column("value", TEXT, "The language, or the band of the count in the window, such as `3-5`."),
        count("tests", "Tests in such files."),
        count("flaky_tests", "Those of them with a flake in the window."),
        share("flaky_share", "`flaky_tests` as a share of `tests`."),
        share("flaky_share_low", "The low end of its 95% interval."),
        share("flaky_share_high", "The high end of its 95% interval."),
        share("flake_rate", "The mean of the tests' flake rates."),
    ),
    key=("trait", "value"),
)

JUDGED_VERDICTS = Table(
    "judged_verdicts",
    "FAILED or FLAKY verdict of the history",
    (
        TEST_ID,
        VARIANT,
        Column("position", LONG, "Its commit's position."),
        Column("last_result_at", TIME, "The time of its newest result."),
        Column("cause", TEXT, "That of its failure. A FLAKY `breakage` is a break from outside.", allowed=CAUSES),
        Column("length", LONG, "That of its failure; 0 for a FLAKY verdict."),
        Column("is_first", FLAG, "It is FLAKY, or opens its failure."),
        Column("is_open", FLAG, "The test has not passed since its failure, or the break from outside, began."),
        Column("p_breakage", NUMBER, "As in `failures`, on a failure's first verdict.").optional(),
        BREAKAGE_ID.optional(),
        Column("culprit", TEXT, "Likewise.").optional(),
        Column("is_from_outside", FLAG, "Likewise."),
        Column("reason", TEXT, "Likewise, and on a break from outside.").optional(),
        SIGNATURE,
        Column("wording", TEXT, "The signature with its numbers."),
        HINT,
        count("failed_in_a_row", "Its longest run of failed attempts."),
        count("red_runs", "CI runs in which it failed and never passed."),
        Column("red_run_ids", TEXT, "Their ids, one a line."),
    ),
    is_published=False,
    is_sharded=True,
)

JUDGED_SUSPECTS = replace(SUSPECTS, name="judged_suspects", is_published=False)

JUDGED_TRIALS = Table(
    "judged_trials",
    "failure of first attempts that reruns show to be real or not",
    (
        Column("position", LONG, "The position of its first commit."),
        Column("is_real", FLAG, "What the reruns show."),
        Column("by_model", FLAG, "The model calls it real. Null in a batch with no real one.").optional(),
        Column("by_rule", FLAG, "The transition rule does; likewise.").optional(),
        Column("by_length", FLAG, "It failed twice in a row; likewise.").optional(),
    ),
    is_published=False,
)

UNBUILT_RUNS = stored(
    "unbuilt_runs",
    "test, and run of commits within one month on which it did not build",
    TEST_ID,
    VARIANT,
    Column("stepped", LONG, "The position of its last step before, in that month; else -1."),
    Column("passed", LONG, "That of its last pass, likewise."),
    Column("fixed", LONG, "That of its next step, likewise."),
    Column("first", LONG, "The position of the first commit."),
    Column("last", LONG, "That of the last."),
    count("runs", "How many commits there are."),
)

# Stored tables keep the names that format version 1 gave them.
NEW_ID = "heir"

REMOVED_TESTS = Table(
    "departures",
    "test whose id will not be reported again, under either judge",
    (
        TEST_ID,
        VARIANT,
        Column(NEW_ID, TEXT, "The id that it has had since its file was moved.").optional(),
        Column("last", LONG, "The position of its last commit."),
        count("missed", "The commits that its variant has run on since."),
    ),
    is_published=False,
)
