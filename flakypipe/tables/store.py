"""Declare the working store: what was read, and what one stage leaves for the next. `history` has the summaries."""

from dataclasses import replace

from flakypipe.tables.declaration import (
    COMMIT,
    DAY,
    FLAG,
    LONG,
    MONTH,
    TEST_ID,
    TEXT,
    TIME,
    VARIANT,
    Column,
    Table,
    count,
)
from flakypipe.tables.inputs import CHANGES, COMMITS, DEPENDENCIES, DIAGNOSES, MARKS, RESULTS
from flakypipe.tables.published import REJECTED_INPUTS

_READ_ID = Column("read_id", LONG, "Names one reading of one object.")
_BATCH_ID = Column("batch_id", LONG, "Names a batch.")
_PERIOD = Column("period", TEXT, "A month, or `window`.")
_CLUSTER_ID = Column("cluster_id", TEXT, "As in `pattern_clusters`.")


def stored(name: str, grain: str, *columns: Column, is_sharded: bool = False) -> Table:
    return Table(name, grain, columns, is_published=False, is_sharded=is_sharded)


LEDGER = stored(
    "ledger",
    "source object, as last read",
    Column("key_digest", TEXT, "A hash of the object's key, which may hold an address."),
    Column("path", TEXT, "The object's key, masked.", is_free_text=True),
    Column("version", TEXT, "Changes whenever the object does."),
    Column("reading", TEXT, "A hash of the reader version and the settings it was read with."),
    Column("key_id", TEXT, "For an object that lists commits, the key its authors were read with.").optional(),
    _READ_ID,
    Column("read_at", TIME, "When it was read."),
    Column("fingerprint", TEXT, "Equal for duplicates."),
    Column("is_duplicate", FLAG, "Another object stands for it."),
    count("rows_read", "Rows that the parser met."),
    count("rows_rejected", "Rows that could not be used; an unreadable file counts as one."),
    Column("first_reason", TEXT, "Why the first of them could not be used.", is_free_text=True).optional(),
    Column("content_digest", TEXT, "A hash of its unpacked bytes.").optional(),
    Column("received_at", TIME, "When this content came to the source; a copy or a touch keeps it.").optional(),
    Column("root", TEXT, "For an upload, the first commit of its repository, if the clone was whole.").optional(),
    Column("origin", TEXT, "For an upload, a hash of its repository's name.").optional(),
    Column("parent", TEXT, "For an upload, the parent of its oldest commit.").optional(),
    Column("is_foreign", FLAG, "It was uploaded from another repository, and does not count.").optional(),
)

UNREAD_OBJECTS = stored(
    "unread_objects",
    "source object that could not be fetched, or read again; whatever the ledger has of it still counts",
    *(column for column in LEDGER.columns if column.name in ("key_digest", "path", "version")),
    Column("reading", TEXT, "As in the ledger; null if it is tried again each night.").optional(),
    Column("reason", TEXT, "What is wrong; null if the ledger has this very version.", is_free_text=True).optional(),
)

BATCHES = stored(
    "batches",
    "group of stored rows from one object; for results, of one day, commit and branch; for dependencies, of one commit",
    _BATCH_ID,
    _READ_ID,
    Column("table", TEXT, "The table that holds the rows."),
    Column("file", TEXT, "The file that holds the rows."),
    count("rows", "How many there are."),
    COMMIT.optional(),
    Column("branch", TEXT, "The branch that ran them.", is_free_text=True).optional(),
    Column("day", DAY, "The day they ran.").optional(),
    Column("first_at", TIME, "When the first of them ran.").optional(),
    Column("is_report", FLAG, "They came from a test report, not from a table.").optional(),
)

# A file may still hold rows of objects since replaced. Only batches listed in BATCHES count.
READ_RESULTS = stored(
    "read_results", RESULTS.grain, *RESULTS.columns, Column("sequence", LONG, "Its place in its object."), _BATCH_ID
)
READ_CHANGES = stored("read_changes", CHANGES.grain, *CHANGES.columns, _BATCH_ID)
READ_DEPENDENCIES = stored("read_dependencies", DEPENDENCIES.grain, *DEPENDENCIES.columns, _BATCH_ID)
READ_MARKS = stored("read_marks", MARKS.grain, *MARKS.columns, _BATCH_ID)
READ_DIAGNOSES = stored("read_diagnoses", DIAGNOSES.grain, *DIAGNOSES.columns, _BATCH_ID)
READ_REJECTIONS = stored("read_rejections", REJECTED_INPUTS.grain, *REJECTED_INPUTS.columns, _BATCH_ID)
READ_COMMITS = replace(COMMITS, name="read_commits", columns=(*COMMITS.columns, _READ_ID))

# Stored rows mean nothing without these three tables, and nothing could restore them, so each is kept twice.
SPARES = {table: replace(table, name=f"spare_{table.name}") for table in (LEDGER, BATCHES, READ_COMMITS)}
BATCHED_TABLES = (READ_RESULTS, READ_CHANGES, READ_DEPENDENCIES, READ_MARKS, READ_DIAGNOSES, READ_REJECTIONS)
# The input tables hold what was read. Every other table can be derived from them.
INPUT_TABLES = (*SPARES, *SPARES.values(), *BATCHED_TABLES, UNREAD_OBJECTS)

COMMIT_NAMES = stored(
    "commit_names",
    "short or upper-case spelling of a hash",
    Column("spelling", TEXT, "As it was read."),
    COMMIT,
)

ABANDONED_COMMITS = stored("abandoned_commits", "commit that a force-push took off the main line", COMMIT)

# Stored tables keep the names that format version 1 gave them.
NEW_VARIANT = "heir"

FIRST_AND_LAST_SEEN = stored(
    "sightings",
    "test that the history's reports name",
    TEST_ID,
    VARIANT,
    Column("first_at", TIME, "The time of its first result."),
    Column("first_commit", TEXT, "That result's commit."),
    Column("last_at", TIME, "The time of its newest result."),
    Column("last_commit", TEXT, "That result's commit."),
    is_sharded=True,
)

SEEN_BATCHES = stored("sighted_batches", "batch that those first and last results cover", _BATCH_ID, COMMIT)

NEW_VARIANTS = stored(
    "heirs",
    "test whose variant became known, and variant that carries its history on",
    TEST_ID,
    VARIANT,
    Column(NEW_VARIANT, TEXT, "The variant that it has had since."),
)

AUTHORS = Table(
    "authors",
    "commit of the history whose author is known under the current key",
    (
        COMMIT,
        Column("author", TEXT, "The author's pseudonym."),
        Column("is_by_bot", FLAG, "As it was read.").optional(),
    ),
    is_published=False,
    is_private=True,
)

STREAKS = stored(
    "streaks",
    "test that failed, and unbroken run of its passing or its failing verdicts within one month",
    TEST_ID,
    VARIANT,
    MONTH,
    Column("is_failing", FLAG, "Its verdicts are FAILED."),
    count("length", "How many there are."),
    Column("first_position", LONG, "The position of the first one's commit."),
    Column("last_position", LONG, "That of the last."),
    Column("has_flaked", FLAG, "The test has a FLAKY verdict that month."),
)

PATTERNS = stored(
    "patterns",
    "test with an edge in a period",
    TEST_ID,
    VARIANT,
    _PERIOD,
    count("transitions", "How many edges it has there."),
    _CLUSTER_ID,
    Column("pattern", TEXT, "As in `pattern_clusters`; null for a month.").optional(),
)

SHARED_CLUSTERS = stored(
    "shared_clusters", "pattern of several tests in a period", _PERIOD, _CLUSTER_ID, count("size", "How many tests.")
)

ACTIVITY = stored(
    "activity",
    "test with a result in the window",
    TEST_ID,
    VARIANT,
    Column("last_result_at", TIME, "The time of its newest result."),
    count("timed_results", "Its recent results that ran and have a duration."),
    count("duration_us", "The sum of their durations."),
    Column("file", TEXT, "As in `tests`.").optional(),
    Column("runner", TEXT, "Likewise.").optional(),
    *(
        Column(f"has_{kind}", FLAG, f"A {kind} verdict has a result in the window.")
        for kind in ("passed", "flaky", "failed", "collided")
    ),
)

PRESENCE = stored(
    "presence",
    "test of the history",
    TEST_ID,
    VARIANT,
    Column("file", TEXT, "The file that holds it; else empty."),
    Column("first", LONG, "The position of its first commit."),
    Column("last", LONG, "That of its last."),
    Column("first_run", LONG, "`first`, counted in the commits that its variant ran on."),
    Column("last_run", LONG, "`last`, likewise."),
    count("missed", "The commits that its variant has run on since."),
    Column("last_step", LONG, "The position of its last passing or failing verdict; else -1."),
    Column("last_step_us", LONG, "The time of the newest result of such a verdict; else 0."),
    Column("is_made_up", FLAG, "Its id was made up for one run."),
    Column("is_dropped", FLAG, "It ended badly, and is no longer reported."),
    is_sharded=True,
)

RULE_FAILURES = stored(
    "rule_failures",
    "failure, before it is judged",
    TEST_ID,
    VARIANT,
    MONTH,
    Column("last_passed_position", LONG, "The position of `last_passed_commit`.").optional(),
    Column("first_failed_position", LONG, "The position of `first_failed_commit`."),
    Column("last_failed_position", LONG, "The position of the last commit that failed."),
    Column("fixed_position", LONG, "The position of `fixed_commit`.").optional(),
    Column("last_passed_commit", TEXT, "As in `failures`.").optional(),
    Column("first_failed_commit", TEXT, "As in `failures`."),
    Column("fixed_commit", TEXT, "As in `failures`.").optional(),
    Column("first_failed_at", TIME, "As in `failures`."),
    count("length", "As in `failures`."),
    Column("rule_cause", TEXT, "As in `failures`."),
    Column("rule_reason", TEXT, "Which clause of the rule decided."),
    is_sharded=True,
)
