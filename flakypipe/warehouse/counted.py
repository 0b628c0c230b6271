"""The stored rows that count: those of objects that are neither replaced nor duplicates."""

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.tables.declaration import Table
from flakypipe.tables.store import BATCHES, LEDGER, READ_COMMITS
from flakypipe.warehouse.snapshot import Snapshot


def counted_batches(snapshot: Snapshot, table: Table) -> pa.Table:
    return snapshot.read(BATCHES, table=table.name).filter(_counts(snapshot))


def counted_commits(snapshot: Snapshot) -> pa.Table:
    return snapshot.read(READ_COMMITS).filter(_counts(snapshot))


def _counts(snapshot: Snapshot) -> pc.Expression:
    return pc.field("read_id").isin(snapshot.read(LEDGER, ["read_id", "is_duplicate"], is_duplicate=False)["read_id"])
