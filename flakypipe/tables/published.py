"""Declare the published tables that follow from the rules alone."""

from flakypipe.tables.declaration import (
    COMMIT,
    DAY,
    FLAG,
    LONG,
    MONTH,
    NUMBER,
    OUTCOME,
    TEST,
    TEST_ID,
    TEXT,
    TIME,
    VARIANT,
    Column,
    Table,
    count,
)

OUTCOMES = Table(
    "outcomes",
    "day and outcome in the history",
    (
        Column("day", DAY, "The day the results ran."),
        OUTCOME,
        Column("owner", TEXT, "Who can fix it.", allowed=("development", "infrastructure")).optional(),
        count("results", "How many results, retries included."),
        Column("duration_s", NUMBER, "The sum of their known durations.", at_least=0),
    ),
    key=("day", "outcome"),
)

EDGES = Table(
    "edges",
    "step from passing to failing or back, over all history",
    (
        TEST_ID,
        VARIANT,
        COMMIT,
        Column("previous_commit", TEXT, "The commit of the verdict before."),
        Column("edge", TEXT, "`positive` is fail to pass.", allowed=("positive", "negative")),
        Column("committed_at", TIME, "The time of `commit`."),
    ),
    key=(*TEST, "commit"),
    is_sharded=True,
)

MONTHLY_TRANSITIONS = Table(
    "monthly_transitions",
    "test and month with a step, over all history",
    (
        TEST_ID,
        VARIANT,
        MONTH,
        count("keep_succeed", "Steps from passing to passing."),
        count("keep_failed", "Steps from failing to failing."),
        count("positive_edges", "Steps from failing to passing."),
        count("negative_edges", "Steps from passing to failing."),
        count("transitions", "Edges of both kinds."),
    ),
    key=(*TEST, "month"),
)

PATTERN_CLUSTERS = Table(
    "pattern_clusters",
    "pattern in the window",
    (
        Column("cluster_id", TEXT, "A hash of the pattern; it changes as the window moves."),
        Column("size", LONG, "How many tests have the pattern.", at_least=1),
        Column("transitions", LONG, "How many edges it has.", at_least=1),
        Column("pattern", TEXT, "The edges in order, as a JSON list of objects with `commit` and `edge`."),
    ),
    key=("cluster_id",),
)

FAILED_ATTEMPTS = Table(
    "failed_attempts",
    "attempt that neither passed nor was skipped, on any branch",
    (
        TEST_ID,
        VARIANT,
        COMMIT,
        Column("branch", TEXT, "The branch that ran it.", is_free_text=True),
        Column("run_id", TEXT, "The CI run.", is_free_text=True),
        Column("timestamp", TIME, "When it ran."),
        OUTCOME,
        Column("message", TEXT, "Why it did not pass; empty without `publish_messages`.", is_free_text=True),
        Column("path", TEXT, "The key of the source object that it came from.", is_free_text=True),
        Column("is_history", FLAG, "False for results outside the history, such as those of pull requests."),
    ),
    order=("timestamp", *TEST, "commit", "path", "run_id", "outcome", "message"),
)

REJECTED_INPUTS = Table(
    "rejected_inputs",
    "file or row that was not read",
    (
        Column("path", TEXT, "The object's key in the source.", is_free_text=True),
        Column("row", LONG, "The row's number; null for a file or a part of one.").optional(),
        Column("reason", TEXT, "What is wrong.", is_free_text=True),
    ),
)
