"""What people are told: events, and the titles of the commits that they name."""

from enum import StrEnum

from flakypipe.tables.declaration import COMMIT, DAY, LONG, TEST_ID, TEXT, VARIANT, Column, Table


class EventKind(StrEnum):
    BREAKAGE = "breakage"
    FIX = "fix"
    OUTAGE = "outage"
    FLAKE_ONSET = "flake_onset"
    QUARANTINE = "quarantine"
    RELEASE = "release"
    MUTE_EXPIRING = "mute_expiring"


EVENTS = Table(
    "events",
    "thing that someone should hear of, over all history",
    (
        Column("event_id", TEXT, "A hash that is the same every night."),
        Column("day", DAY, "The day it happened, or was first seen."),
        Column("kind", TEXT, "What happened.", allowed=tuple(EventKind)),
        Column("owner", TEXT, "The owners of its tests, separated by spaces; else empty.", is_free_text=True),
        Column("text", TEXT, "What to tell them. The first line is a summary.", is_free_text=True),
        Column("breakage_id", TEXT, "For a breakage or its fix, as in tonight's `failures`.").optional(),
        TEST_ID.optional(),
        VARIANT.optional(),
    ),
    key=("event_id",),
    order=("day", "kind", "event_id"),
)

COMMIT_TITLES = Table(
    "commit_titles",
    "commit whose title is known",
    (
        COMMIT,
        Column("title", TEXT, "Without people's names; empty without `publish_messages`.", is_free_text=True),
        Column("pull_request", LONG, "The number of the pull request that the title names.").optional(),
    ),
    key=("commit",),
)
