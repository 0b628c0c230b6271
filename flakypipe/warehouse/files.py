"""Read and write Parquet files in a store. The driver and the executors share this code."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flakypipe.core.arrow import flags, kept, longs, numbers, texts
from flakypipe.errors import StorageError, UnreadableObject
from flakypipe.storage import Store
from flakypipe.storage.store import PartialCopy
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.keys import new_data_key
from flakypipe.warehouse.release import DataFile

if TYPE_CHECKING:
    from flakypipe.core.packages import Shard

_COUNTERS = ("sequence",)
# The bucket is the last column of a sharded stored table. Published files have only the declared columns.
_BUCKET = "bucket"
_ROWS_PER_GROUP = 2**14
_ROWS_PER_BATCH = 2**17
_REPAIR_ADVICE = "Restore it, or repair the warehouse with `flakypipe run SOURCE --rebuild`."


class DamagedFile(StorageError):
    """A file that a release lists is missing or cannot be parsed."""


@dataclass(frozen=True)
class FileWriter:
    """A writer gives every file a new name, so that a retried task or a concurrent run overwrites nothing."""

    store: Store
    release_id: str

    def write(self, table: Table, parts: Iterable[pa.Table], partition: str = "", **labels: Any) -> list[DataFile]:
        """Write one file, or none if there are no rows. The labels are fields of `DataFile`."""
        filled = (part.select(table.names).cast(table.schema) for part in parts if part.num_rows)
        is_sorted = table.is_sharded and not table.is_published
        groups = _by_bucket(list(filled)) if is_sorted else filled
        first = next(groups, None)
        if first is None:
            return []
        key = new_data_key(table.folder, partition, self.release_id)
        rows = 0
        with self.store.writing(key) as path:
            with pq.ParquetWriter(
                path,
                first.schema,
                compression="zstd",
                use_dictionary=[name for name in first.column_names if name not in _COUNTERS],
                column_encoding=dict.fromkeys(set(table.names).intersection(_COUNTERS), "DELTA_BINARY_PACKED") or None,
                write_statistics=[_BUCKET] if is_sorted else table.is_published,
                write_page_checksum=True,
            ) as writer:
                for part in chain([first], groups):
                    writer.write_table(part)
                    rows += part.num_rows
            size = path.stat().st_size
        return [DataFile(key=key, rows=rows, size=size, written_by=self.release_id, **labels)]


def _by_bucket(parts: list[pa.Table]) -> Iterator[pa.Table]:
    """Sort the rows into row groups that each hold few packages, so that a task can skip most groups."""
    from flakypipe.core.packages import buckets_of  # The import is slow.

    if parts:
        rows = pa.concat_tables(parts).combine_chunks()
        bucket = buckets_of(rows["test_id"])
        rows, order = rows.append_column(_BUCKET, longs(bucket)), np.argsort(bucket, kind="stable")
        for start in range(0, len(rows), _ROWS_PER_GROUP):
            yield rows.take(longs(order[start : start + _ROWS_PER_GROUP]))


def read_batches(store: Store, key: str, schema: pa.Schema, shard: "Shard | None" = None) -> Iterator[pa.RecordBatch]:
    """Yield the file's rows. A remote store fetches only the columns and row groups that `schema` and `shard` need."""
    with _opened(store, key) as (file, copy):
        held = file.schema_arrow.names
        groups, columns = [file.metadata.row_group(number) for number in range(file.num_row_groups)], set(schema.names)
        wanted = list(range(len(groups)))
        if shard:
            columns |= {_BUCKET, "test_id"} if shard.moved_in or _BUCKET not in held else {_BUCKET}
            wanted = _groups_of(shard, groups) if _BUCKET in held else wanted
        copy.fetch(_bytes_of([groups[number] for number in wanted], columns))
        names, is_large = [name for name in held if name in columns], file.metadata.num_rows > _ROWS_PER_GROUP
        for batch in file.iter_batches(_ROWS_PER_BATCH, wanted, names, use_threads=is_large):
            yield _conformed(_rows_of(shard, batch) if shard else batch, schema)


def _groups_of(shard: "Shard", groups: list[pq.RowGroupMetaData]) -> list[int]:
    from flakypipe.core.packages import buckets_of

    buckets = np.union1d(shard.buckets, buckets_of(texts(shard.moved_in)))
    bounds = (group.column(group.num_columns - 1).statistics for group in groups)
    return [number for number, each in enumerate(bounds) if ((buckets >= each.min) & (buckets <= each.max)).any()]


def _rows_of(shard: "Shard", batch: pa.RecordBatch) -> pa.RecordBatch:
    import pyarrow.compute as pc

    from flakypipe.core.packages import buckets_of

    bucket = numbers(batch[_BUCKET]) if _BUCKET in batch.schema.names else buckets_of(batch["test_id"])
    if _BUCKET in batch.schema.names and not shard.moved_in:  # The rows are in order, and a slice copies nothing.
        return batch[slice(*bucket.searchsorted([shard.buckets.start, shard.buckets.stop]))]
    is_wanted = shard.holds(bucket)
    if shard.moved_in:
        is_wanted |= flags(pc.is_in(batch["test_id"], texts(shard.moved_in)))
    return kept(batch, is_wanted)


def _bytes_of(groups: list[pq.RowGroupMetaData], columns: set[str]) -> Iterator[range]:
    for chunk in (group.column(number) for group in groups for number in range(group.num_columns)):
        if chunk.path_in_schema.partition(".")[0] in columns:
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            yield range(start, start + chunk.total_compressed_size)


def stored_schema(store: Store, key: str) -> pa.Schema:
    with _opened(store, key) as (file, _):
        return file.schema_arrow


def check_file(store: Store, file: DataFile) -> None:
    """Read the whole file, and raise DamagedFile if that fails."""
    with _opened(store, file.key) as (parquet, copy):
        copy.fetch([range(copy.path.stat().st_size)])
        if sum(map(len, parquet.iter_batches())) != file.rows:
            raise pa.ArrowInvalid


@contextmanager
def _opened(store: Store, key: str) -> Iterator[tuple[pq.ParquetFile, PartialCopy]]:
    try:
        with store.partial_copy(key) as copy:
            copy.fetch([_footer(copy.path)])
            with pq.ParquetFile(copy.path, pre_buffer=False, page_checksum_verification=True) as file:
                yield file, copy
    except UnreadableObject as error:
        if store.read(key) is None:  # This raises the store's own error if the file is there, but forbidden.
            raise DamagedFile(f"{store.uri_of(key)} is missing. {_REPAIR_ADVICE}") from None
        raise StorageError(f"{store.uri_of(key)} cannot be read. {error}") from None
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OSError, UnicodeError):
        raise DamagedFile(f"{store.uri_of(key)} is damaged. {_REPAIR_ADVICE}") from None


def _footer(path: Path) -> range:
    """Return the footer's byte range. Parquet ends with the footer, its 4-byte length and a 4-byte signature."""
    with path.open("rb") as file:
        end = file.seek(-8, os.SEEK_END)
        return range(max(end - int.from_bytes(file.read(4), "little"), 0), end)


def projected(table: Table, columns: Sequence[str] | None) -> pa.Schema:
    return table.schema if columns is None else pa.schema(map(table.schema.field, columns))


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return the batch in `schema`, with nulls for any column that was added after the file was written."""
    present = set(batch.schema.names)
    columns = [batch[field.name] if field.name in present else pa.nulls(len(batch), field.type) for field in schema]
    return pa.record_batch(columns, schema=schema)
