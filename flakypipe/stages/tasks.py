"""Run plain Arrow code on the executors. A task reads and writes the warehouse, and only file names come back."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from flakypipe.stages.context import Context
from flakypipe.tables.declaration import Table
from flakypipe.warehouse import Draft, Snapshot
from flakypipe.warehouse.release import DataFile

Tables = Mapping[Table, pa.Table | pd.DataFrame]
Written = dict[str, list[DataFile]]

_WRITTEN = TypeAdapter(Written)


def run_tasks(context: Context, tasks: Sequence[Callable[[Snapshot], Tables]]) -> list[Written]:
    """For each task, the files that it wrote, by table name."""
    # Another stage may add tables while Spark pickles this, so it gets a copy.
    release = context.draft.release
    draft = Draft(context.draft.store, release.model_copy(update={"tables": dict(release.tables)}))

    def run(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for number in (number for rows in numbers for number in rows["id"].to_pylist()):
            tables = tasks[number](draft).items()
            written = {table.name: draft.writer.write(table, [_arrow(table, rows)]) for table, rows in tables}
            yield pa.record_batch({"written": [_WRITTEN.dump_json(written)]})

    if not tasks:
        return []
    numbered = context.spark().range(len(tasks), numPartitions=len(tasks))
    results = numbered.mapInArrow(run, "written binary").collect()  # type: ignore[arg-type]
    return [_WRITTEN.validate_json(row.written) for row in results]


def _arrow(table: Table, rows: pa.Table | pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(rows[table.names], preserve_index=False) if isinstance(rows, pd.DataFrame) else rows
