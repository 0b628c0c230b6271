"""The engine for a cluster. Spark runs both the tasks and the SQL.

Spark from PyPI has no S3 connector, so executors move rows to and from S3 through Arrow. Writing goes that way on
disk too: the files then have one schema everywhere, and only those that finished tasks return are ever listed.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from flakypipe.errors import EngineError, StorageError
from flakypipe.pipeline.engines import Input, R, Script, Stored, T, run_task, write_result
from flakypipe.storage import FolderStore, Store
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.files import FileWriter, read_batches
from flakypipe.warehouse.release import DataFile

log = logging.getLogger("flakypipe")

_BYTES_PER_TASK = 32 * 2**20
# Planning a query takes one core and often longer than running it, so several go side by side.
_QUERIES_AT_ONCE = 3


@dataclass(frozen=True)
class Spark:
    session: SparkSession

    @property
    def cores(self) -> int:
        return self.session.sparkContext.defaultParallelism

    @property
    def is_cluster(self) -> bool:
        return not re.fullmatch(r"local(\[.*\])?", self.session.sparkContext.master or "")

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        with _explaining_errors():
            return self.session.sparkContext.parallelize(items, len(items)).map(partial(run_task, function)).collect()

    def run_sql(self, script: Script, writer: FileWriter) -> dict[Table, list[DataFile]]:
        with _explaining_errors(), ExitStack() as held, ThreadPoolExecutor(_QUERIES_AT_ONCE) as pool:
            for name, rows in script.inputs.items():
                self.read(writer.store, rows).createOrReplaceTempView(name)
            for view in script.views:
                frame = self.session.sql(view.query.sql("spark"))
                frame.createOrReplaceTempView(view.name)
                if view.is_reused:
                    held.callback(frame.persist().unpersist)
            results = [self.session.sql(query.sql("spark")) for query in script.results.values()]
            return dict(zip(script.results, pool.map(partial(_write, writer), script.results, results), strict=True))

    def read(self, store: Store, rows: Input) -> DataFrame:
        if not isinstance(rows, Stored):
            frame = self.session.createDataFrame(rows, from_arrow_schema(rows.schema))
            return frame.hint("broadcast") if rows.nbytes < _BYTES_PER_TASK else frame
        schema, keys = rows.table.schema, [file.key for file in rows.files]
        if not keys:
            return self.read(store, schema.empty_table())
        if isinstance(store, FolderStore):
            # Spark takes paths as globs.
            paths = [re.sub(r"([\\*?\[\]{}])", r"\\\1", f"file://{store.uri_of(key)}") for key in keys]
            return self.session.read.schema(from_arrow_schema(schema)).parquet(*paths)

        def fetch(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in numbers:
                for key in store.expecting(keys[number] for number in batch["id"].to_pylist()):
                    yield from read_batches(store, key, schema)

        tasks = max(self.cores, sum(file.size for file in rows.files) // _BYTES_PER_TASK)
        numbered = self.session.range(len(keys), numPartitions=min(len(keys), tasks))
        return numbered.mapInArrow(fetch, from_arrow_schema(schema))  # type: ignore[arg-type]


def _write(writer: FileWriter, table: Table, frame: DataFrame) -> list[DataFile]:
    def store(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for file in write_result(writer, table, batches):
            yield pa.record_batch({"file": [file.model_dump_json()]})

    written = frame.mapInArrow(store, "file string").collect()  # type: ignore[arg-type]
    return [DataFile.model_validate_json(row.file) for row in written]


def progress() -> str:
    if SparkContext._active_spark_context is None:
        return ""
    tracker = SparkContext._active_spark_context.statusTracker()
    steps = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
    done, total = sum(step.numCompletedTasks for step in steps), sum(step.numTasks for step in steps)
    return f", {done} of {total} tasks of this step done" if total else ""


@contextmanager
def _explaining_errors() -> Iterator[None]:
    """An executor's error reaches the driver as text, deep inside a stack trace."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        log.debug("A Spark job failed.", exc_info=True)
        trace = str(error)
        if ours := re.search(r"flakypipe\.errors\.(?:StorageError|UnreadableObject): (.*)", trace):
            raise StorageError(ours[1]) from error
        causes = re.findall(r"^(?:Caused by: |: )?([\w.]+(?:Error|Exception): .*)", trace, re.MULTILINE)
        cause = causes[-1] if causes else trace.strip().partition("\n")[0]
        raise EngineError(f"A Spark job failed: {cause[:400]}\nRun with --verbose for Spark's log.") from error
