"""The published schedule, and what `select` needs to rank the tests again for a change."""

import pyarrow as pa

from flakypipe.tables.declaration import LONG, NUMBER, TEST, TEST_ID, TEXT, VARIANT, Column, Table, share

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
