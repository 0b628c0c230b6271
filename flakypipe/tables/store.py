"""The working store: what was read, and the summaries that spare a night from reading it again."""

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
    Table,
    count,
)
from flakypipe.tables.inputs import CHANGES, COMMITS, RESULTS
from flakypipe.tables.published import REJECTED_INPUTS

# A block's verdicts are the bits of a signed 64-bit integer.
BLOCK_SIZE = 63

_READ_ID = Column("read_id", LONG, "Names one reading of one object.")
_BATCH_ID = Column("batch_id", LONG, "Names a batch.")
_BLOCK = Column("block", LONG, "Names a block. Rows of blocks that the timeline does not list are outdated.")
_SLOT = Column("slot", INT, "The commit's place in its block, and so its bit.")


def _stored(name: str, grain: str, *columns: Column) -> Table:
    return Table(name, grain, columns, is_published=False)


LEDGER = _stored(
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

UNREAD_OBJECTS = _stored(
    "unread_objects",
    "source object that could not be fetched, or read again; whatever the ledger has of it still counts",
    *(column for column in LEDGER.columns if column.name in ("key_digest", "path", "version")),
    Column("reading", TEXT, "As in the ledger; null if it is tried again each night.").optional(),
    Column("reason", TEXT, "What is wrong; null if the ledger has this very version.", is_free_text=True).optional(),
)

BATCHES = _stored(
    "batches",
    "group of stored rows from one object; for results, also of one day, commit and branch",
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
READ_RESULTS = _stored(
    "read_results", RESULTS.grain, *RESULTS.columns, Column("sequence", LONG, "Its place in its object."), _BATCH_ID
)
READ_CHANGES = _stored("read_changes", CHANGES.grain, *CHANGES.columns, _BATCH_ID)
READ_REJECTIONS = _stored("read_rejections", REJECTED_INPUTS.grain, *REJECTED_INPUTS.columns, _BATCH_ID)
READ_COMMITS = replace(COMMITS, name="read_commits", columns=(*COMMITS.columns, _READ_ID))

# Stored rows mean nothing without these three, and nothing else could restore them. So each is kept twice.
SPARES = {table: replace(table, name=f"spare_{table.name}") for table in (LEDGER, BATCHES, READ_COMMITS)}
BATCHED_TABLES = (READ_RESULTS, READ_CHANGES, READ_REJECTIONS)
# What was read. Every other table can be derived from these.
INPUT_TABLES = (*SPARES, *SPARES.values(), *BATCHED_TABLES, UNREAD_OBJECTS)

COMMIT_NAMES = _stored(
    "commit_names",
    "short or upper-case spelling of a hash",
    Column("spelling", TEXT, "As it was read."),
    COMMIT,
)

ABANDONED_COMMITS = _stored("abandoned_commits", "commit that a force-push took off the main line", COMMIT)

SIGHTINGS = _stored(
    "sightings",
    "test that the history's reports name",
    TEST_ID,
    VARIANT,
    Column("first_at", TIME, "The time of its first result."),
    Column("first_commit", TEXT, "That result's commit."),
    Column("last_at", TIME, "The time of its newest result."),
    Column("last_commit", TEXT, "That result's commit."),
)

SIGHTED_BATCHES = _stored("sighted_batches", "batch that `sightings` covers", _BATCH_ID, COMMIT)

HEIRS = _stored(
    "heirs",
    "test whose variant became known, and variant that carries its history on",
    TEST_ID,
    VARIANT,
    Column("heir", TEXT, "The variant that it has had since."),
)

AUTHORS = Table(
    "authors",
    "commit of the history whose author is known under the current key",
    (COMMIT, Column("author", TEXT, "The author's pseudonym.")),
    is_published=False,
    is_private=True,
)

TIMELINE = _stored(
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
    Column("block_fingerprint", TEXT, "A hash of all that its block's summaries depend on.").optional(),
    Column("summarised_by", TEXT, "The release that wrote its block's summaries.").optional(),
)

VERDICT_BITS = _stored(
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
    Column("file", TEXT, "The file that holds the test, by its newest result that says; else empty."),
    Column("runner", TEXT, "Its runner, likewise."),
    Column("last_result_at", TIME, "The time of its newest result."),
    *(
        Column(f"last_{kind}_at", TIME, f"The time of the newest result of a {kind} verdict.").optional()
        for kind in ("passed", "flaky", "failed", "collided")
    ),
)

INCIDENTS = _stored(
    "incidents",
    "verdict with a result other than PASSED or SKIPPED",
    TEST_ID,
    VARIANT,
    _BLOCK,
    _SLOT,
    replace(OUTCOME, name="verdict"),
    Column("is_collision", FLAG, "Distinct jobs, or distinct tests of one name, disagreed."),
    Column("attempts", TEXT, "One mark per result in the order they ran, such as `FFP`."),
    Column("run_ids", pa.list_(TEXT), "The CI run of each of those results."),
    Column("message", TEXT, "The first message of a result that did not pass; else empty."),
    count("rerun_us", "Time spent on attempts after the first of each run and job."),
    Column("first_result_at", TIME, "The time of its first result."),
    Column("last_result_at", TIME, "The time of its newest result."),
)

BLOCK_OUTCOMES = _stored(
    "block_outcomes",
    "block, day and outcome",
    _BLOCK,
    Column("day", DAY, "The day the results ran."),
    OUTCOME,
    count("results", "How many there are."),
    count("duration_us", "The sum of their durations."),
)

SETTING_MATCHES = _stored(
    "setting_matches",
    "block, and entry of a setting that applied to one of its results",
    _BLOCK,
    Column("setting", TEXT, "The setting's name."),
    Column("entry", TEXT, "The old id, or the pattern."),
)

RULE_FAILURES = _stored(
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
)
