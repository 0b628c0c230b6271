"""The table `events`, which follows from the whole history. See docs/alerts.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from flakypipe.tables.news import EventKind


@dataclass(frozen=True)
class Event:
    """One row, before its id and its owners are worked out."""

    kind: EventKind
    # With the kind, this is hashed into its id. Nothing in it may change from night to night.
    identity: Sequence[str]
    day: date
    lines: Sequence[str]
    # Those whose owners should hear of it.
    test_ids: Sequence[str] = ()
    breakage_id: str | None = None
    # Set only if it is about one test.
    test_id: str | None = None
    variant: str | None = None
