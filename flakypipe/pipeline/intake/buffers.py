"""Pack the rows of many objects into few files, and index which batch of rows went where."""

import secrets
from collections import defaultdict
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.privacy import mask_name, mask_text
from flakypipe.tables.declaration import Table
from flakypipe.tables.store import BATCHES, READ_DEPENDENCIES, READ_RESULTS
from flakypipe.warehouse.files import FileWriter
from flakypipe.warehouse.release import DataFile

_NAMES = ("branch", "run_id", "job")
_ROWS_PER_FLUSH = 1_000_000
_BYTES_PER_FLUSH = 256 * 2**20
# Smaller days share a file with the rest of their month, or years of modest history would be thousands of files.
_ROWS_FOR_A_DAY_FILE = 50_000

BatchRow = dict[str, object]


class Buffers:
    def __init__(self, writer: FileWriter) -> None:
        self.writer = writer
        self.files: dict[str, list[DataFile]] = defaultdict(list)
        self._index: list[pa.Table] = [BATCHES.schema.empty_table()]
        self._waiting: dict[tuple[Table, date | None], list[tuple[pa.Table, list[BatchRow]]]] = defaultdict(list)
        self._rows = self._bytes = 0

    @property
    def batches(self) -> pa.Table:
        return pa.concat_tables(self._index)

    def add(self, table: Table, rows: pa.Table, read_id: int, **facts: str) -> None:
        batch: BatchRow = {"batch_id": _new_ids(1), "read_id": read_id, "table": table.name, "rows": len(rows), **facts}
        self._hold(
            table,
            None,
            masked(table, rows).append_column("batch_id", pa.repeat(batch["batch_id"], len(rows))),
            [batch],
        )

    def add_dependencies(self, rows: pa.Table, read_id: int) -> None:
        commits = rows["commit"].fill_null("")
        for commit in commits.unique().to_pylist():
            branch = mask_name(rows["branch"][0].as_py())
            self.add(READ_DEPENDENCIES, rows.filter(pc.equal(commits, commit)), read_id, commit=commit, branch=branch)

    def add_results(self, rows: pa.Table, read_id: int, first_sequence: int) -> None:
        rows = masked(READ_RESULTS, rows).append_column("sequence", pa.array(np.arange(len(rows)) + first_sequence))
        days = rows["timestamp"].cast(pa.date32())
        numbers = _number_groups(days, rows["commit"], rows["branch"])
        rows = rows.append_column("batch_id", pa.array(numbers + _new_ids(len(rows))))
        counted = (
            rows.select(["batch_id", "timestamp"])
            .append_column("row", pa.array(np.arange(len(rows))))
            .group_by("batch_id", use_threads=False)
            .aggregate([("timestamp", "min"), ("row", "min"), ("row", "count")])
        )
        named = rows.select(["batch_id", "commit", "branch"]).append_column("day", days).take(counted["row_min"])
        index = named.append_column("first_at", counted["timestamp_min"]).append_column("rows", counted["row_count"])
        of_all = {"read_id": read_id, "table": READ_RESULTS.name, "is_report": bool(rows["time_source"][0].as_py())}
        batches_by_day: dict[date, list[BatchRow]] = defaultdict(list)
        for batch in index.to_pylist():
            batches_by_day[batch["day"]].append(batch | of_all)
        if len(batches_by_day) > 1:
            rows = rows.take(pc.sort_indices(days))
        start = 0
        for day, batches in sorted(batches_by_day.items()):
            length = sum(batch["rows"] for batch in batches)  # type: ignore[misc]
            self._hold(READ_RESULTS, day, rows.slice(start, length), batches)
            start += length

    def flush_if_full(self) -> None:
        if self._rows >= _ROWS_PER_FLUSH or self._bytes >= _BYTES_PER_FLUSH:
            self.flush()

    def flush(self) -> None:
        partitions: dict[tuple[Table, str], list[tuple[pa.Table, list[BatchRow]]]] = defaultdict(list)
        for (table, day), held in self._waiting.items():
            is_large = sum(len(rows) for rows, _ in held) >= _ROWS_FOR_A_DAY_FILE
            partitions[table, f"{day:%Y-%m-%d}" if day and is_large else f"{day:%Y-%m}" if day else ""] += held
        for (table, partition), held in partitions.items():
            [file] = self.writer.write(table, [pa.concat_tables(rows for rows, _ in held)], partition)
            self.files[table.name].append(file)
            index = [batch | {"file": file.key} for _, batches in held for batch in batches]
            self._index.append(pa.Table.from_pylist(index, BATCHES.schema))
        self._waiting.clear()
        self._rows = self._bytes = 0

    def _hold(self, table: Table, day: date | None, rows: pa.Table, batches: list[BatchRow]) -> None:
        self._waiting[table, day].append((rows, batches))
        self._rows += len(rows)
        self._bytes += rows.nbytes


def _new_ids(count: int) -> int:
    """Return the first of `count` consecutive ids. They are random, so a new read cannot revive old rows."""
    return secrets.randbelow(2**63 - count)


def _number_groups(*columns: pa.ChunkedArray) -> np.ndarray:
    """Number the distinct combinations of values from 0, and return each row's number."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        encoded = column.combine_chunks().dictionary_encode()
        if len(encoded.dictionary) > 1:
            combined = pa.array(numbers * len(encoded.dictionary) + encoded.indices.to_numpy())
            numbers = combined.dictionary_encode().indices.to_numpy().astype(np.int64)
    return numbers


def masked(table: Table, rows: pa.Table) -> pa.Table:
    for name in (column.name for column in table.columns if column.is_free_text):
        distinct, mask = rows[name].unique(), mask_name if name in _NAMES else mask_text
        safe = pa.array((text and mask(text) for text in distinct.to_pylist()), pa.string())
        if safe != distinct:
            rows = rows.set_column(
                rows.schema.get_field_index(name), name, safe.take(pc.index_in(rows[name], distinct))
            )
    return rows
