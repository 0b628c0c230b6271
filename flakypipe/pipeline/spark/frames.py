"""The tables of a release as Spark DataFrames.

Spark from PyPI has no S3 connector, so executors move rows to and from S3 through Arrow. Writing goes that way on
disk too: the files then have one schema everywhere, and only those that finished tasks return are ever listed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from flakypipe.storage import FolderStore
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.files import FileWriter, projected, read_batches
from flakypipe.warehouse.release import DataFile
from flakypipe.warehouse.snapshot import Draft, Snapshot

_BYTES_PER_TASK = 32 * 2**20
_QUERIES_AT_ONCE = 3


def read_frame(
    spark: SparkSession,
    snapshot: Snapshot,
    table: Table,
    columns: Sequence[str] | None = None,
    files: Sequence[DataFile] | None = None,
) -> DataFrame:
    """Name the columns you need: on S3, Spark cannot prune them."""
    schema, store = projected(table, columns), snapshot.store
    files = snapshot.files(table) if files is None else files
    if not files:
        return to_frame(spark, schema.empty_table())
    if isinstance(store, FolderStore):
        # Spark takes paths as globs.
        paths = [re.sub(r"([\\*?\[\]{}])", r"\\\1", f"file://{store.uri_of(file.key)}") for file in files]
        return spark.read.schema(from_arrow_schema(schema)).parquet(*paths)
    keys = [file.key for file in files]

    def fetch(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in numbers:
            for key in store.expecting(keys[number] for number in batch["id"].to_pylist()):
                yield from read_batches(store, key, schema)

    wanted_tasks = max(spark.sparkContext.defaultParallelism, sum(file.size for file in files) // _BYTES_PER_TASK)
    numbered = spark.range(len(keys), numPartitions=min(len(keys), wanted_tasks))
    return numbered.mapInArrow(fetch, from_arrow_schema(schema))  # type: ignore[arg-type]


def write_frame(writer: FileWriter, table: Table, frame: DataFrame) -> list[DataFile]:
    """If it has the column `piece`, each value of that gets files of its own."""
    labels = [name for name in frame.columns if name == "piece"]

    def store(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = (pa.table(batch) for batch in batches)
        for file in _by_piece(writer, table, list(parts)) if labels else writer.write(table, parts):
            yield pa.record_batch({"file": [file.model_dump_json()]})

    written = frame.select(*table.names, *labels).mapInArrow(store, "file string").collect()  # type: ignore[arg-type]
    return [DataFile.model_validate_json(row.file) for row in written]


def _by_piece(writer: FileWriter, table: Table, parts: list[pa.Table]) -> Iterator[DataFile]:
    for piece in sorted({piece for rows in parts for piece in rows["piece"].unique().to_pylist()}):
        yield from writer.write(table, (rows.filter(pc.field("piece") == piece) for rows in parts), pieces=(piece,))


def to_frame(spark: SparkSession, rows: pa.Table) -> DataFrame:
    return spark.createDataFrame(rows, from_arrow_schema(rows.schema))


class Frames:
    """What a stage reads from and writes to."""

    def __init__(self, spark: SparkSession, draft: Draft) -> None:
        self.spark = spark
        self.draft = draft

    def read(
        self, table: Table, columns: Sequence[str] | None = None, files: Sequence[DataFile] | None = None
    ) -> DataFrame:
        return read_frame(self.spark, self.draft, table, columns, files)

    def add(self, table: Table, frame: DataFrame) -> None:
        """Beside the files that the table has."""
        self.draft.set_files(table, [*self.draft.files(table), *write_frame(self.draft.writer, table, frame)])

    def add_all(self, frames: Mapping[Table, DataFrame]) -> None:
        """Planning a query takes one core and often longer than running it, so several go side by side."""
        with ThreadPoolExecutor(_QUERIES_AT_ONCE) as pool:
            list(pool.map(self.add, frames.keys(), frames.values()))

    @contextmanager
    def cached(self, frame: DataFrame) -> Iterator[DataFrame]:
        try:
            yield frame.persist()
        finally:
            frame.unpersist()
