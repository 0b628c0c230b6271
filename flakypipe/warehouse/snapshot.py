"""The tables of one release, read and written without Spark."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from flakypipe.storage import Store
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.files import FileWriter, projected, read_batches
from flakypipe.warehouse.release import DataFile, Release


class Snapshot:
    def __init__(self, store: Store, release: Release) -> None:
        self.store = store
        self.release = release

    def has(self, table: Table) -> bool:
        return table.name in self.release.tables

    def files(self, table: Table) -> list[DataFile]:
        return self.release.tables.get(table.name, [])

    def count(self, table: Table) -> int:
        return sum(file.rows for file in self.files(table))

    def batches(self, table: Table, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for file in self.files(table):
            yield from read_batches(self.store, file.key, projected(table, columns))

    def read(self, table: Table, /, columns: Sequence[str] | None = None, **equal_to: object) -> pa.Table:
        """The whole table, or the rows in which some of the columns read have the given values."""
        batches = self.batches(table, columns)
        if equal_to:
            batches = (_matching(batch, equal_to) for batch in batches)
        return pa.Table.from_batches(batches, projected(table, columns))

    def only(self, tables: Iterable[Table]) -> "Snapshot":
        """As it is now, with no other tables."""
        files = {table.name: self.files(table) for table in tables if self.has(table)}
        return Snapshot(self.store, self.release.model_copy(update={"tables": files}))

    def is_stale(self, day: date, after_days: int) -> bool:
        """So are tables dated well ahead of both `day` and their making, as a mistyped year leaves them."""
        as_of, made = self.release.as_of, self.release.created_at.date()
        return (day - as_of).days > after_days or (as_of - max(day, made)).days > max(after_days, 1)


@dataclass(frozen=True)
class Scope:
    """The tables that a stage has declared."""

    stage: str
    readable: set[Table]
    writable: set[Table]


class Draft(Snapshot):
    """A release in the making. Nothing in it is visible until it is published."""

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

    def put(self, table: Table, rows: pa.Table) -> None:
        self.set_files(table, self.writer.write(table, [rows]))

    def note(self, text: str) -> None:
        if text not in self.release.notices:
            self.release.notices.append(text)


def _matching(batch: pa.RecordBatch, equal_to: dict[str, object]) -> pa.RecordBatch:
    import pyarrow.compute as pc  # Slow to import.

    for column, value in equal_to.items():
        batch = batch.filter(pc.equal(batch[column], value))
    return batch
