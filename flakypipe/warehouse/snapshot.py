"""Read and write the tables of one release."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date
from itertools import chain
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from flakypipe.storage import Store
from flakypipe.tables.declaration import Row, Table
from flakypipe.warehouse.files import FileWriter, projected, read_batches
from flakypipe.warehouse.release import DataFile, Release

if TYPE_CHECKING:
    import pyarrow.compute as pc

    from flakypipe.core.packages import Shard


class Snapshot:
    # If a shard is set, sharded tables show only the rows of its tests.
    shard: "Shard | None" = None

    def __init__(self, store: Store, release: Release) -> None:
        self.store = store
        self.release = release

    def has(self, table: Table) -> bool:
        return table.name in self.release.tables

    def files(self, table: Table) -> list[DataFile]:
        return self.release.tables.get(table.name, [])

    def count(self, table: Table) -> int:
        return sum(file.rows for file in self.files(table))

    def batches(
        self, table: Table, columns: Sequence[str] | None = None, files: Iterable[DataFile] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Read the table's files, or only those given."""
        schema, shard = projected(table, columns), self.shard if table.is_sharded else None
        by_key = {file.key: file for file in (self.files(table) if files is None else files) if _may_hold(file, shard)}
        for key in self.store.prefetching(by_key):
            is_all_wanted = shard is None or by_key[key].buckets == (shard.buckets.start, shard.buckets.stop)
            yield from read_batches(self.store, key, schema, None if is_all_wanted else shard)

    def read(
        self,
        table: Table,
        /,
        columns: Sequence[str] | None = None,
        *,
        files: Iterable[DataFile] | None = None,
        **equal_to: object,
    ) -> pa.Table:
        """Read the whole table, or the rows in which some of the columns read have the given values."""
        batches = self.batches(table, columns, files)
        if equal_to:
            batches = (_matching(batch, equal_to) for batch in batches)
        return pa.Table.from_batches(batches, projected(table, columns))

    def read_own(self, table: Table) -> pa.Table:
        """Read the rows that this shard added, in that order. With no shard, read each shard's rows in turn."""
        return self.read(table, files=(file for file in self.files(table) if _may_hold(file, self.shard)))

    def read_where(
        self, table: Table, columns: Sequence[str], is_wanted: "pc.Expression", files: Iterable[DataFile] | None = None
    ) -> pa.Table:
        """Read the rows that match `is_wanted`. Each batch is filtered as it is read, to save memory."""
        parts = (pa.Table.from_batches([batch]).filter(is_wanted) for batch in self.batches(table, columns, files))
        return pa.Table.from_batches(
            chain.from_iterable(part.to_batches() for part in parts), projected(table, columns)
        )

    def only(self, tables: Iterable[Table]) -> "Snapshot":
        """Return a copy that has only these tables."""
        files = {table.name: self.files(table) for table in tables if self.has(table)}
        return Snapshot(self.store, self.release.model_copy(update={"tables": files, "checkpoints": {}}))

    def of_shard(self, shard: "Shard") -> Self:
        narrowed = copy(self)
        narrowed.shard = None if shard.is_whole else shard
        return narrowed

    def is_stale(self, day: date, after_days: int) -> bool:
        """Say whether the tables are too old, or dated well after both `day` and their creation (a mistyped year)."""
        as_of, made = self.release.as_of, self.release.created_at.date()
        return (day - as_of).days > after_days or (as_of - max(day, made)).days > max(after_days, 1)


@dataclass(frozen=True)
class Scope:
    """A scope holds the tables that a stage has declared that it reads and writes."""

    stage: str
    readable: set[Table]
    writable: set[Table]


class Draft(Snapshot):
    """A draft is a release that is being written. Nothing in it is visible until it is published."""

    scope: Scope | None = None

    def files(self, table: Table) -> list[DataFile]:
        if self.scope and table not in self.scope.readable:
            raise LookupError(f"The {self.scope.stage} stage does not declare that it reads {table.name}.")
        return super().files(table)

    @property
    def writer(self) -> FileWriter:
        return FileWriter(self.store, self.release.release_id)

    def set_files(self, table: Table, files: Sequence[DataFile]) -> None:
        if self.scope and table not in self.scope.writable:
            raise LookupError(f"The {self.scope.stage} stage does not declare that it writes {table.name}.")
        self.release.tables[table.name] = list(files)

    def put(self, table: Table, rows: pa.Table | list[Row]) -> None:
        self.set_files(table, self.writer.write(table, [_as_arrow(table, rows)]))

    def add(self, table: Table, rows: pa.Table | list[Row], partitions: tuple[str, ...] = ()) -> None:
        """Add the rows to the table as a new file, and keep its other files."""
        buckets = self.shard and (self.shard.buckets.start, self.shard.buckets.stop)
        written = self.writer.write(table, [_as_arrow(table, rows)], partitions=partitions, buckets=buckets)
        self.set_files(table, [*self.files(table), *written])

    def note(self, text: str) -> None:
        if text not in self.release.notices:
            self.release.notices.append(text)


def _as_arrow(table: Table, rows: pa.Table | list[Row]) -> pa.Table:
    return pa.Table.from_pylist(rows, table.schema) if isinstance(rows, list) else rows


def _may_hold(file: DataFile, shard: "Shard | None") -> bool:
    if shard is None or shard.moved_in or file.buckets is None:
        return True
    return file.buckets[0] < shard.buckets.stop and shard.buckets.start < file.buckets[1]


def _matching(batch: pa.RecordBatch, equal_to: dict[str, object]) -> pa.RecordBatch:
    import pyarrow.compute as pc  # The import is slow.

    for column, value in equal_to.items():
        batch = batch.filter(pc.equal(batch[column], value))
    return batch
