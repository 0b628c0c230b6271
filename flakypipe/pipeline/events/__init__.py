"""The table `events`, which follows from the whole history. See docs/alerts.md."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date

import pandas as pd

from flakypipe.tables.news import EventKind
from flakypipe.warehouse import Snapshot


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


@dataclass(frozen=True)
class Partition:
    """Events that are kept or written together. They are worked out only if `given` is not what it was last night."""

    name: str
    given: object
    events: Callable[[Snapshot], Iterable[Event]]
    # These are all the tests that its events name as `test_ids`.
    test_ids: Collection[str] = ()

    @staticmethod
    def of(name: str, events: Sequence[Event]) -> "Partition":
        """This is for events that are few, and so are worked out every night."""
        return Partition(name, events, lambda _: events, {each for event in events for each in event.test_ids})


def digest_of(rows: pd.DataFrame) -> int:
    """Return a hash of the rows, in whatever order."""
    return int(pd.util.hash_pandas_object(rows, index=False).sum())
