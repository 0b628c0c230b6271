"""Scan tables of any size one batch at a time, keeping only what the page can show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.tables.declaration import Table
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.files import projected


def in_batches(
    snapshot: Snapshot, table: Table, columns: Sequence[str] | None = None, where: pc.Expression | None = None
) -> Iterator[pa.Table]:
    """Yield the table in batches. The first batch is empty, so that a table with no rows still has columns."""
    yield projected(table, columns).empty_table()
    for batch in snapshot.batches(table, columns):
        rows = pa.Table.from_batches([batch])
        yield rows if where is None else rows.filter(where)


def totals(rows: Iterable[pa.Table], by: Sequence[str], how: Mapping[str, str]) -> pa.Table:
    """Aggregate each column with `sum`, `min` or `max`, under its own name."""

    def aggregated(batch: pa.Table) -> pa.Table:
        return batch.group_by(by, use_threads=False).aggregate(list(how.items())).rename_columns([*by, *how])

    return aggregated(pa.concat_tables(map(aggregated, rows)))


def with_columns(rows: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)
