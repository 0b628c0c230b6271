"""Scan tables of any size one batch at a time, keeping only what the page can show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.history.breakages import keys_of
from flakypipe.tables.declaration import Table
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.files import projected


def parts(
    snapshot: Snapshot, table: Table, columns: Sequence[str] | None = None, where: pc.Expression | None = None
) -> Iterator[pa.Table]:
    """Yield the table in batches. The first batch is empty, so that a table with no rows still has columns."""
    yield projected(table, columns).empty_table()
    for batch in snapshot.batches(table, columns):
        part = pa.Table.from_batches([batch])
        yield part if where is None else part.filter(where)


def totals(rows: Iterable[pa.Table], by: Sequence[str], how: Mapping[str, str]) -> pa.Table:
    """Aggregate each column with `sum`, `min` or `max`, under its own name."""

    def aggregated(part: pa.Table) -> pa.Table:
        return part.group_by(by, use_threads=False).aggregate(list(how.items())).rename_columns([*by, *how])

    return aggregated(pa.concat_tables(map(aggregated, rows)))


def first_of_each(rows: Iterable[pa.Table], group: str, order: Sequence[str], limit: int) -> pa.Table:
    """Return the first `limit` rows of each group. A minus before a column's name sorts it in descending order."""
    keys = [(name.removeprefix("-"), "descending" if name.startswith("-") else "ascending") for name in (group, *order)]
    remaining = iter(rows)
    kept = next(remaining)
    for part in filter(len, remaining):
        both = pa.concat_tables([kept, part])
        in_order = pc.sort_indices(both, keys)
        groups = both[group].take(in_order)
        place = pc.subtract(pc.rank(groups, tiebreaker="first"), pc.rank(groups, tiebreaker="min"))
        kept = both.take(in_order.filter(pc.less(place, limit)))
    return kept


def with_columns(rows: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def matching(rows: pa.Table, known: pa.Table) -> pa.Table:
    """Return, for each of `rows`, the row of `known` that has its test's `key`, or nulls if there is none."""
    return known.take(pc.index_in(keys_of(rows), known["key"]))
