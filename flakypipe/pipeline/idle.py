"""A night with nothing new would publish what is published already. It is known in a few requests, with no Spark."""

from datetime import UTC, date, datetime

import pyarrow.compute as pc

from flakypipe.core.run import MOST_AHEAD
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.intake.listing import tried_in_vain, wanted_objects
from flakypipe.pipeline.intake.task import digest, reading_digest
from flakypipe.storage import open_store
from flakypipe.tables.store import BATCHES, LEDGER, READ_COMMITS, UNREAD_OBJECTS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.counted import newest_day


def has_nothing_new(context: Context, current: Snapshot, as_of: date | None) -> bool:
    """The tables follow from the input, the cache key and the day. A later day is news too, since the window moves."""
    release, settings = current.release, context.settings
    if context.rebuild or not release.is_audited or release.recipe != context.draft.release.recipe:
        return False
    if release.source_digest != digest(open_store(context.source).uri) or as_of not in (None, release.as_of):
        return False
    listed = {digest(entry.key): entry for entry in context.entries}
    tried = tried_in_vain(current, listed, reading_digest(settings))
    return (
        bool(listed)
        and len(tried) == current.count(UNREAD_OBJECTS)
        and not wanted_objects(listed, current.read(LEDGER), settings, tried)
        and not _has_come_due(current)
        and (as_of or newest_day(current)) == release.as_of
        and _is_all_there(current)
    )


def _has_come_due(current: Snapshot) -> bool:
    """Rows that were dated in the future count once their time has come."""
    for table, name in ((BATCHES, "first_at"), (READ_COMMITS, "timestamp")):
        time = pc.field(name)
        is_due = (time > current.release.created_at) & (time <= datetime.now(UTC) + MOST_AHEAD)
        if len(current.read(table, [name]).filter(is_due)):
            return True
    return False


def _is_all_there(current: Snapshot) -> bool:
    """A whole night writes a lost file again, or names it."""
    sizes = {entry.key: entry.size for entry in current.store.entries()}
    return all(sizes.get(file.key) == file.size for files in current.release.tables.values() for file in files)
