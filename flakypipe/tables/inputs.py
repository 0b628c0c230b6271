"""Declare the tables that the readers yield. Absent text is empty, and an absent number is null."""

from dataclasses import replace

from flakypipe.core import diagnoses
from flakypipe.core.marks import Kind
from flakypipe.tables.declaration import (
    COMMIT,
    FLAG,
    INT,
    LONG,
    NUMBER,
    OUTCOME,
    TEST_ID,
    TEXT,
    TIME,
    VARIANT,
    Column,
    Table,
)

RESULTS = Table(
    "results",
    "attempt of a test",
    (
        TEST_ID,
        VARIANT,
        COMMIT,
        Column("timestamp", TIME, "When it ran."),
        OUTCOME,
        Column("branch", TEXT, "The branch that ran it.", is_free_text=True),
        Column("run_id", TEXT, "The CI run.", is_free_text=True),
        Column("job", TEXT, "The job within the run.", is_free_text=True),
        Column("shard", TEXT, "The shard within the job."),
        Column("attempt", INT, "As the source gives it; for an upload, the attempt of the CI run.", is_optional=True),
        Column("occurrence", INT, "0, or 1, 2, ... for further distinct tests that a report gives the same name."),
        Column("duration_s", NUMBER, "How long it ran.", is_optional=True),
        Column("message", TEXT, "Why it did not pass.", is_free_text=True),
        Column("file", TEXT, "The file that holds the test."),
        Column("runner", TEXT, "The runner that wrote the report, such as `pytest`."),
        Column("raw_name", TEXT, "The name as reported, where normalising changed it.", is_free_text=True),
        Column("time_source", TEXT, "Where a report's `timestamp` came from."),
        Column("base_commit", TEXT, "For a pull request, the commit it would merge into."),
    ),
    is_published=False,
)

COMMITS = Table(
    "commits",
    "listing of a commit of the main line",
    (
        COMMIT,
        Column("timestamp", TIME, "When it landed."),
        Column("position", LONG, "Orders commits of equal time.", is_optional=True),
        Column("author", TEXT, "The author's pseudonym.", is_optional=True),
        Column("key_id", TEXT, "Names the key that made the pseudonym.", is_optional=True),
        Column("title", TEXT, "Its title, without people's names.", is_optional=True, is_free_text=True),
        Column("is_by_bot", FLAG, "Its author's name or address is a bot's.", is_optional=True),
    ),
    is_published=False,
    is_private=True,
)

DEPENDENCIES = Table(
    "dependencies",
    "file or function that a test used",
    (
        TEST_ID,
        VARIANT,
        COMMIT.optional(),
        Column("branch", TEXT, "The branch that recorded it.", is_free_text=True),
        Column("path", TEXT, "The file's path in the repository."),
        Column("symbol", TEXT, "A function in it; empty for the whole file."),
        Column("lines", INT, "How many of its lines the test ran.", is_optional=True),
    ),
    is_published=False,
)

CHANGES = Table(
    "changes",
    "file changed by a commit",
    (COMMIT, Column("path", TEXT, "The file's path in the repository.")),
    is_published=False,
)


MARKS = Table(
    "marks",
    "decision that someone recorded with `flakypipe mark`",
    (
        Column("kind", TEXT, "What was decided.", allowed=tuple(Kind)),
        replace(TEST_ID, description="The test; null for an outage.").optional(),
        replace(VARIANT, description="The test's variant; null for all of them.").optional(),
        Column("run_id", TEXT, "The CI run of an outage.", is_free_text=True).optional(),
        replace(COMMIT, description="The true culprit, as it was typed.").optional(),
        Column("reason", TEXT, "Why, in the words of whoever made the mark.", is_free_text=True),
        Column("marked_at", TIME, "When it was made."),
        Column("expires_at", TIME, "When a mute ends, unless a later mark ends it first.").optional(),
    ),
    order=("marked_at", "kind", "test_id", "variant", "run_id", "commit", "reason"),
)

DIAGNOSES = Table(
    "diagnoses",
    "finding of the gate, `diagnose`, `verify` or `bisect`",
    (
        TEST_ID,
        VARIANT,
        Column("commit", TEXT, "The commit that was tested, or the culprit that `bisect` found; else empty."),
        Column("found_at", TIME, "When it was found."),
        Column("found_by", TEXT, "`gate`, or the command that found it."),
        Column("kind", TEXT, "What was found.", allowed=tuple(diagnoses.Kind)),
        Column("tests", TEXT, "The other tests that it takes, one a line."),
        Column("summary", TEXT, "The finding in plain words.", is_free_text=True),
        Column("run_id", TEXT, "The gate's CI run.", is_free_text=True),
        Column("is_excused", FLAG, "The gate excused the failure."),
    ),
    order=("found_at", "test_id", "variant", "kind", "summary"),
)
