"""Parquet files in a store. The driver and the executors share this code."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from flakypipe.errors import StorageError, UnreadableObject
from flakypipe.storage import Store
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.release import DataFile

_COUNTERS = ("sequence",)
_MEND = "Restore it, or mend the warehouse with `flakypipe run SOURCE --rebuild`."


class DamagedFile(StorageError):
    """A file that a release lists is missing or cannot be parsed."""


@dataclass(frozen=True)
class FileWriter:
    """Every file gets a new name, so a retried task or a rival run can overwrite nothing."""

    store: Store
    release_id: str

    def write(self, table: Table, parts: Iterable[pa.Table], partition: str = "") -> list[DataFile]:
        """One file, or none if there are no rows."""
        filled = (part.select(table.names).cast(table.schema) for part in parts if part.num_rows)
        first = next(filled, None)
        if first is None:
            return []
        name = f"{self.release_id}-{uuid.uuid4().hex[:12]}.parquet"
        key = "/".join(filter(None, (table.folder, partition, name)))
        rows = 0
        with self.store.writing(key) as path:
            with pq.ParquetWriter(
                path,
                table.schema,
                compression="zstd",
                use_dictionary=[name for name in table.names if name not in _COUNTERS],
                column_encoding=dict.fromkeys(set(table.names).intersection(_COUNTERS), "DELTA_BINARY_PACKED") or None,
                write_statistics=table.is_published,
                write_page_checksum=True,
            ) as writer:
                for part in chain([first], filled):
                    writer.write_table(part)
                    rows += part.num_rows
            size = path.stat().st_size
        return [DataFile(key=key, rows=rows, size=size, written_by=self.release_id)]


def read_batches(store: Store, key: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with _opened(store, key) as file:
        for batch in file.iter_batches(columns=schema.names):
            yield _conformed(batch, schema)


def check_file(store: Store, file: DataFile) -> None:
    """Read it whole, to raise DamagedFile if it is."""
    with _opened(store, file.key) as parquet:
        if sum(map(len, parquet.iter_batches())) != file.rows:
            raise pa.ArrowInvalid


@contextmanager
def _opened(store: Store, key: str) -> Iterator[pq.ParquetFile]:
    try:
        with store.local_copy(key) as path, pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except UnreadableObject as error:
        if store.read(key) is None:  # This raises the store's own error if the file is there, but forbidden.
            raise DamagedFile(f"{store.uri_of(key)} is missing. {_MEND}") from None
        raise StorageError(f"{store.uri_of(key)} cannot be read. {error}") from None
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OSError, UnicodeError):
        raise DamagedFile(f"{store.uri_of(key)} is damaged. {_MEND}") from None


def projected(table: Table, columns: Sequence[str] | None) -> pa.Schema:
    return table.schema if columns is None else pa.schema(map(table.schema.field, columns))


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A column added since the file was written is null."""
    present = set(batch.schema.names)
    columns = [batch[field.name] if field.name in present else pa.nulls(len(batch), field.type) for field in schema]
    return pa.record_batch(columns, schema=schema)
