"""People's decisions, as `flakypipe mark` left them in the source."""

from dataclasses import replace

from flakypipe.core.marks import Kind
from flakypipe.tables.declaration import COMMIT, TEST_ID, TEXT, TIME, VARIANT, Column, Table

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
