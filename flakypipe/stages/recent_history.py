"""Read the newest runs of a release, as the schedule and the backtest learn from them."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.selection.history import History
from flakypipe.selection.loading import BIT_COLUMNS, INCIDENT_COLUMNS, load_blocks, recent
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.store import INCIDENTS, TIMELINE, VERDICT_BITS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.files import projected, read_batches


def recent_history(snapshot: Snapshot, runs: int, authors: pa.Table, current: pa.Table | None = None) -> History:
    timeline = recent(snapshot.read(TIMELINE), runs)
    writers, commits = set(timeline["summarised_by"].to_pylist()), timeline["commit"].combine_chunks()

    def summaries(table: Table, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for file in snapshot.files(table):
            if file.written_by in writers:
                yield from read_batches(snapshot.store, file.key, projected(table, columns))

    tests, blocks = load_blocks(
        pc.unique(timeline["block"].drop_null()),
        summaries(VERDICT_BITS, BIT_COLUMNS),
        summaries(INCIDENTS, INCIDENT_COLUMNS),
        current,
    )
    changes = (rows.filter(pc.is_in(rows["commit"], commits)) for rows in snapshot.batches(CHANGES))
    recent_authors = authors.filter(pc.is_in(authors["commit"], commits))
    return History(tests, timeline, blocks, pa.Table.from_batches(changes, CHANGES.schema), recent_authors)
