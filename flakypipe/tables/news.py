"""Declare the events that people are notified of, and the verdicts and commit titles that events quote."""

from enum import StrEnum

import pyarrow as pa

from flakypipe.tables.declaration import COMMIT, DAY, LONG, TEST_ID, TEXT, TIME, VARIANT, Column, Table
from flakypipe.tables.store import stored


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

QUOTED_VERDICTS = stored(
    "quoted_verdicts",
    "breakage, commit and variant with a failing verdict",
    TEST_ID,
    VARIANT,
    Column("position", LONG, "Its commit's position."),
    Column("first_result_at", TIME, "The time of its first result."),
    Column("name", TEXT, "Its breakage."),
    Column("message", TEXT, "As in `incidents`."),
    Column("attempts", TEXT, "Likewise."),
    Column("run_ids", pa.list_(TEXT), "Likewise."),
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
