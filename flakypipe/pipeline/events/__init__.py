"""Build the table `events`, which follows from the whole history. See docs/alerts.md."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date

import pandas as pd

from flakypipe.tables.news import EventKind
from flakypipe.warehouse import Snapshot


@dataclass(frozen=True)
class Event:
    """An event is one row of `events`, before its id and its owners are worked out."""

    kind: EventKind
    # The identity and the kind are hashed into the event's id, so neither may change from night to night.
    identity: Sequence[str]
    day: date
    lines: Sequence[str]
    # The owners of these tests should be notified.
    test_ids: Sequence[str] = ()
    breakage_id: str | None = None
    # The test id and variant are set only if the event is about one test.
    test_id: str | None = None
    variant: str | None = None


@dataclass(frozen=True)
class Partition:
    """A partition's events are kept or written together. They are worked out only if `given` has changed."""

    name: str
    given: object
    events: Callable[[Snapshot], Iterable[Event]]
    # These are all the tests that the partition's events name in their `test_ids`.
    test_ids: Collection[str] = ()

    @staticmethod
    def of(name: str, events: Sequence[Event]) -> "Partition":
        """Return a partition of ready-made events, which are few enough to work out every night."""
        return Partition(name, events, lambda _: events, {each for event in events for each in event.test_ids})


def digest_of(rows: pd.DataFrame) -> int:
    """Return a hash of the rows that does not depend on their order."""
    return int(pd.util.hash_pandas_object(rows, index=False).sum())
