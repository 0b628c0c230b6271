"""Declare the published schedule, and the tables that `select` needs to rank the tests again for a change."""

import pyarrow as pa

from flakypipe.tables.declaration import (
    FLAG,
    INT,
    LONG,
    NUMBER,
    TEST,
    TEST_ID,
    TEXT,
    VARIANT,
    Column,
    Table,
    count,
    share,
)

SCHEDULE = Table(
    "schedule",
    "test with a result in the window",
    (
        TEST_ID,
        VARIANT,
        Column("rank", LONG, "1 for the likeliest to really fail at its next run, whatever changes.", at_least=1),
        share("p_transition", "The chance that at its next run it really breaks or, if it is failing, passes."),
        Column("expected_duration_s", NUMBER, "Its recent duration; null if unknown.", at_least=0).optional(),
    ),
    key=TEST,
    order=("rank",),
)

SELECTION_TESTS = Table(
    "selection_tests",
    "test with a result in the window, shard by shard in the order of id and variant",
    (
        TEST_ID,
        VARIANT,
        Column("runner", TEXT, "The runner that reported it; else empty."),
        Column("file", TEXT, "The file that holds it; else empty."),
    ),
    is_published=False,
)

SELECTION_ARRAYS = Table(
    "selection_arrays",
    "array of what is known of tests, failures and commits",
    (
        Column("name", TEXT, "Which array."),
        Column("integers", pa.list_(LONG), "Its values, if they are whole.").optional(),
        Column("fractions", pa.list_(NUMBER), "Its values otherwise.").optional(),
    ),
    is_published=False,
)


# The newest dependencies are laid out so that `select` reads only those of the paths that changed.
REACH_SUBJECTS = Table(
    "reach_subjects",
    "test or group of tests in a record of dependencies; its number is its row's",
    (
        Column("test_id", TEXT, "A test's id, or the class, module, package or file of several."),
        VARIANT,
        Column("commit", TEXT, "The commit that it was recorded on; else empty."),
        Column("recorded_at", NUMBER, "That commit's time, or else when the record came, in seconds since 1970."),
        Column("replaced_at", NUMBER, "`recorded_at` of its next record; infinite if there is none."),
        count("uses", "How many functions and files it used, beyond importing them."),
        Column("is_outdated", FLAG, "A file that it ran has changed since."),
    ),
    is_published=False,
)

REACH_USES = Table(
    "reach_uses",
    "path and symbol that a subject used; a hash of the path decides the file",
    (
        Column("path", TEXT, "The file's path in the repository."),
        Column("symbol", TEXT, "A function, `<module>` for the file's top level, or empty for all of it."),
        Column("subjects", pa.list_(INT), "The rows of `reach_subjects` that used it."),
        Column("lines", pa.list_(INT), "For each, how many of its lines it ran: at least 1, and at most 255."),
    ),
    is_published=False,
)
