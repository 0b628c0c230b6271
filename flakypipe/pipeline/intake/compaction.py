"""Rewrite stored files that are many and small, or that hold rows of replaced objects. Batches keep their ids."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.pipeline.context import Context
from flakypipe.pipeline.intake.buffers import masked
from flakypipe.tables.declaration import Table
from flakypipe.tables.store import BATCHED_TABLES, BATCHES
from flakypipe.warehouse.files import FileWriter, read_batches
from flakypipe.warehouse.release import DataFile

MOST_SMALL_FILES = 16
_SMALL_ROWS = 100_000
_ROWS_PER_MERGE = 1_000_000

# A merge names the table, the files that become one, and the ids of the batches to keep.
Merge = tuple[Table, list[DataFile], pa.ChunkedArray]


def compact(context: Context, unmasked: Collection[DataFile] = ()) -> None:
    """The `unmasked` files are rewritten too, which masks them."""
    draft = context.draft
    batches = draft.read(BATCHES)
    live_rows = batches.select(["file", "rows"]).to_pandas().groupby("file")["rows"].sum().to_dict()
    merges: list[Merge] = [
        (table, files, batches.filter(pc.field("file").isin([file.key for file in files]))["batch_id"].combine_chunks())
        for table in BATCHED_TABLES
        for files in _worth_merging(draft.files(table), live_rows, unmasked)
    ]
    if not merges:
        return
    merged = context.map(partial(_merge, draft.writer), merges)
    moved: dict[str, str] = {}
    for (table, files, _), new_file in zip(merges, merged, strict=True):
        moved |= {file.key: new_file.key for file in files}
        draft.set_files(table, [*(file for file in draft.files(table) if file.key not in moved), new_file])
    new_keys = pa.array((moved.get(key, key) for key in batches["file"].to_pylist()), pa.string())
    draft.put(BATCHES, batches.drop_columns("file").append_column("file", new_keys))


def _worth_merging(
    files: list[DataFile], live_rows: dict[str, int], unmasked: Collection[DataFile]
) -> list[list[DataFile]]:
    small_by_partition: dict[PurePosixPath, list[DataFile]] = defaultdict(list)
    groups = []
    for file in files:
        if live_rows[file.key] < file.rows or file in unmasked:
            groups.append([file])
        elif file.rows < _SMALL_ROWS:
            small_by_partition[PurePosixPath(file.key).parent].append(file)
    for small in (small for small in small_by_partition.values() if len(small) > MOST_SMALL_FILES):
        by_offset: dict[int, list[DataFile]] = defaultdict(list)
        rows = 0
        for file in small:
            by_offset[rows // _ROWS_PER_MERGE].append(file)
            rows += file.rows
        groups += by_offset.values()
    return groups


def _merge(writer: FileWriter, merge: Merge) -> DataFile:
    table, files, batch_ids = merge
    parts = (part for file in files for part in read_batches(writer.store, file.key, table.schema))
    rows = pa.Table.from_batches(parts).filter(pc.field("batch_id").isin(batch_ids))
    partition = files[0].key.rpartition("/")[0].removeprefix(table.folder).lstrip("/")
    return writer.write(table, [masked(table, rows)], partition)[0]
