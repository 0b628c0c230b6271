"""Declare the published tables that depend on the judge."""

from dataclasses import replace

from flakypipe.core.signatures import HINTS
from flakypipe.tables.declaration import (
    COMMIT,
    FLAG,
    LONG,
    MONTH,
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

RULE_LABELS = ("flaky", "shared_cause", "pure_failure", "always_failing", "stable", "no_verdict")
STATUSES = ("healthy", "flaky", "broken", "blocked")
CAUSES = ("breakage", "flake", "infrastructure", "unknown")

RULE_TESTS = Table(
    "rule_tests",
    "test with a result in the window, before it is judged",
    (
        TEST_ID,
        VARIANT,
        count("transitions", "Its edges in the window."),
        Column("cluster_id", TEXT, "Its row in `pattern_clusters`; null with no edge.").optional(),
        count("cluster_size", "Tests that share its pattern: 1 for a lone pattern, 0 with no edge."),
        Column("rule_label", TEXT, "What the transition rule calls it.", allowed=RULE_LABELS),
        Column("has_collision", FLAG, "Distinct jobs or tests used its name in the window, so it needs a variant."),
        Column("last_result_at", TIME, "The time of its newest result."),
        Column("mean_duration_s", NUMBER, "The mean duration of its recent attempts.", at_least=0).optional(),
        Column("file", TEXT, "The file that holds it, where known.").optional(),
        Column("runner", TEXT, "The runner that reported it, where known.").optional(),
    ),
    is_published=False,
    is_sharded=True,
)

# These columns are null under the rule judge.
HEALTH_COLUMNS = tuple(
    column.optional()
    for column in (
        Column("status", TEXT, "Its status now, by the model.", allowed=STATUSES),
        count("flakes", "Its verdicts in the window that were flakes, whether FLAKY or FAILED."),
        share("flake_rate", "`flakes` as a share of those and its clean passes in the window."),
        share("flake_rate_low", "The low end of its 95% interval."),
        share("flake_rate_high", "The high end of its 95% interval."),
        Column("rerun_s", NUMBER, "Time spent retrying it in the window, on any branch.", at_least=0),
        count("red_runs", "CI runs of the history in the window in which it flaked and never passed."),
        count("red_runs_of_id", "The same over all its variants, with each CI run counted once."),
        Column("last_ran_at", TIME, "When it last passed or failed; skips and blocked runs do not count."),
        Column("is_gone", FLAG, "Its id is no longer reported: it was moved, removed, or made up for one run."),
        Column("reason", TEXT, "Why it has its status, in plain words.", is_free_text=True),
    )
)

TESTS = Table(
    "tests", "test with a result in the window", (*RULE_TESTS.columns, *HEALTH_COLUMNS), key=TEST, is_sharded=True
)

SIGNATURE = Column("signature", TEXT, "The message's first line, with numbers and ids masked.", is_free_text=True)
HINT = Column("hint", TEXT, "The usual cause of flakes that the message points to.", allowed=HINTS).optional()

BREAKAGE_ID = Column("breakage_id", TEXT, "A hash that names the breakage; it may change between releases.")

# A failure can change until it is fixed, so its partition is the month of its fix. Open failures use this partition.
UNFIXED = "unfixed"

FAILURES = Table(
    "failures",
    "unbroken run of one test's failing verdicts, over all history",
    (
        TEST_ID,
        VARIANT,
        Column("last_passed_commit", TEXT, "The passing commit before it; null if there is none.").optional(),
        Column("first_failed_commit", TEXT, "Its first failing commit."),
        Column("fixed_commit", TEXT, "The passing commit after it; null while it lasts.").optional(),
        Column("first_failed_at", TIME, "The time of `first_failed_commit`."),
        Column("length", LONG, "How many failing verdicts it has.", at_least=1),
        Column("rule_cause", TEXT, "What the transition rule calls it.", allowed=("breakage", "flake")),
        Column("cause", TEXT, "What the judge calls it.", allowed=CAUSES),
        share("p_breakage", "The probability that it is a real breakage."),
        BREAKAGE_ID.optional(),
        Column("culprit", TEXT, "The likeliest suspect, whatever the cause; none for a break from outside.").optional(),
        Column("is_from_outside", FLAG, "It is a breakage that no commit caused, so it has no suspects.").optional(),
        Column("reason", TEXT, "Why, in plain words.", is_free_text=True),
        SIGNATURE.optional(),
        HINT,
    ),
    key=(*TEST, "first_failed_commit"),
    is_sharded=True,
)

BUILD_FAILURES = Table(
    "build_failures",
    "test or module that had been passing and stopped building, over all history; empty under the rule judge",
    (
        TEST_ID,
        VARIANT,
        Column("last_passed_commit", TEXT, "The last commit on which it, or a test of the module, passed."),
        Column("first_failed_commit", TEXT, "The first on which it did not build."),
        Column("fixed_commit", TEXT, "The commit on which it ran again; null until then.").optional(),
        replace(BREAKAGE_ID, description="Its breakage; null for a break from outside.").optional(),
    ),
    key=(*TEST, "first_failed_commit"),
)

SUSPECTS = Table(
    "suspects",
    "breakage and commit that may have caused it",
    (BREAKAGE_ID, COMMIT, share("blame", "The commit's share; it sums to 1 over a breakage.")),
    key=("breakage_id", "commit"),
)

_RATE = (
    Column("commits", LONG, "Commits of the month with this trait.", at_least=1),
    Column("blame", NUMBER, "The blame on them: the expected number of breakages they caused.", at_least=0),
    Column("rate", NUMBER, "Breakages per commit.", at_least=0),
    Column("rate_low", NUMBER, "The low end of its 95% interval.", at_least=0),
    Column("rate_high", NUMBER, "The high end of its 95% interval.", at_least=0),
    Column("shrunk_rate", NUMBER, "`rate` drawn toward the month's mean, the more the fewer commits.", at_least=0),
)

EXTENSION_ATTRIBUTION = Table(
    "extension_attribution",
    "month and file extension",
    (MONTH, Column("extension", TEXT, "Lower case with no dot, or `(none)`."), *_RATE),
    key=("month", "extension"),
)

FILE_ATTRIBUTION = Table(
    "file_attribution",
    "month and kind of changed file",
    (
        MONTH,
        Column("trait", TEXT, "What is counted of a file in that month.", allowed=("changes", "authors")),
        Column("value", TEXT, "The count's band, such as `3-5`."),
        *_RATE,
    ),
    key=("month", "trait", "value"),
)

AUTHOR_ATTRIBUTION = Table(
    "author_attribution",
    "month and pseudonym; for training models, never for judging people",
    (
        MONTH,
        Column("author", TEXT, "The author's pseudonym."),
        Column("key_id", TEXT, "Names the key that made the pseudonym."),
        *_RATE,
    ),
    key=("month", "author"),
    is_private=True,
)


PROJECT_STATUS = Table(
    "project_status",
    "project",
    (
        Column("project", TEXT, "Its name in the setting `projects`; `all` where there are none."),
        Column(
            "state",
            TEXT,
            "At the newest commit: `red` if a test is broken, `green` if all passed, else `uncertain`.",
            allowed=("red", "green", "uncertain"),
        ),
        share("p_green", "The probability that no test of it is really broken; null if it has none.").optional(),
        count("tests_not_run", "Its tests that neither passed nor failed at the newest commit, skipped ones aside."),
        count("tests", "Its tests with a result in the window."),
        count(
            "tests_broken", "Those that are really broken at the newest commit, or that did not build or end in time."
        ),
        count("tests_failing", "The others whose latest verdict is a failure, which may be a flake or be fixed."),
        Column("commit", TEXT, "The newest commit of the history.").optional(),
        Column("reason", TEXT, "Why, in plain words.", is_free_text=True),
    ),
    key=("project",),
)

SCORECARD = Table(
    "scorecard",
    "judge or baseline, scored on first attempts against the history's own reruns",
    (
        Column("judge", TEXT, "What is scored.", allowed=("model", "transition rule", "two in a row")),
        count("failures", "Failed first attempts that reruns show to be real or not; a run of them counts once."),
        count("real_failures", "Those whose next two attempts failed too, and none passed."),
        share("precision", "The share that are real of those it calls real; null with too few labels.").optional(),
        share("recall", "The share of the real ones that it calls real; likewise.").optional(),
        share("f1", "The harmonic mean of the two; likewise.").optional(),
        share("f1_by_commit", "F1 for whether a real failure began at a commit; likewise.").optional(),
        Column("note", TEXT, "Why there are no scores, if there are none.").optional(),
    ),
    key=("judge",),
)
