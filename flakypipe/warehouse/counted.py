"""Select the stored rows that count, and give each commit one spelling.

Objects that were replaced, are duplicates or come from another repository do not count. Nor do impossible times.
"""

from datetime import UTC, date, datetime, time

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.run import EARLIEST, MOST_AHEAD
from flakypipe.tables.declaration import Table
from flakypipe.tables.store import ABANDONED_COMMITS, BATCHES, COMMIT_NAMES, LEDGER, READ_COMMITS, READ_RESULTS
from flakypipe.warehouse.snapshot import Snapshot

_ABANDONED = "abandoned"


def counted_batches(snapshot: Snapshot, table: Table) -> pa.Table:
    """Return the batches that count. A commit that a force-push abandoned gets the branch `abandoned/BRANCH`."""
    batches = snapshot.read(BATCHES, table=table.name)
    batches = batches.filter(is_counted_read(snapshot) & ~is_misdated(snapshot, "first_at"))
    batches = with_commit_names(batches, snapshot)
    is_abandoned = pc.is_in(batches["commit"], snapshot.read(ABANDONED_COMMITS)["commit"])
    moved = pc.utf8_rtrim(pc.binary_join_element_wise(_ABANDONED, batches["branch"], "/"), "/")
    return _with(batches, "branch", pc.if_else(is_abandoned, moved, batches["branch"]))


def newest_day(snapshot: Snapshot) -> date | None:
    """Return the day of the newest result that is not in the future."""
    batches = counted_batches(snapshot, READ_RESULTS).filter(pc.field("first_at") <= datetime.now(UTC))
    day: date | None = pc.max(batches["day"]).as_py()
    return day


def counted_commits(snapshot: Snapshot) -> pa.Table:
    commits = snapshot.read(READ_COMMITS).filter(is_counted_read(snapshot) & ~is_misdated(snapshot, "timestamp"))
    is_abandoned = pc.field("commit").isin(snapshot.read(ABANDONED_COMMITS)["commit"].combine_chunks())
    return with_commit_names(commits, snapshot).filter(~is_abandoned)


def is_counted_read(snapshot: Snapshot) -> pc.Expression:
    """Build a filter for rows with a `read_id`, which leaves out duplicates and other repositories' objects."""
    ledger = snapshot.read(LEDGER, ["read_id", "is_duplicate", "is_foreign"], is_duplicate=False)
    return pc.field("read_id").isin(
        ledger.filter(pc.invert(ledger["is_foreign"].fill_null(False)))["read_id"].combine_chunks()
    )


def is_misdated(snapshot: Snapshot, column: str) -> pc.Expression:
    """Build a filter that matches impossible times. A future time counts once it comes or a run is as of its day."""
    release = snapshot.release
    latest = max(release.created_at + MOST_AHEAD, datetime.combine(release.as_of, time.max, UTC))
    return pc.field(column).is_valid() & ((pc.field(column) < EARLIEST) | (pc.field(column) > latest))


def with_commit_names(rows: pa.Table, snapshot: Snapshot) -> pa.Table:
    names = snapshot.read(COMMIT_NAMES)
    in_full = names["commit"].take(pc.index_in(rows["commit"], names["spelling"]))
    return _with(rows, "commit", pc.coalesce(in_full, rows["commit"]))


def _with(rows: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), name, column)
