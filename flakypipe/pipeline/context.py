"""What every stage is given, and how it runs plain Arrow code on the executors."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession

from flakypipe.config import Settings
from flakypipe.history import summary_bytes
from flakypipe.pipeline.spark.frames import Frames
from flakypipe.pipeline.spark.session import start_spark
from flakypipe.tables.declaration import Table
from flakypipe.tables.store import INPUT_TABLES
from flakypipe.warehouse import Draft, Snapshot, Warehouse
from flakypipe.warehouse.release import DataFile

T = TypeVar("T")
R = TypeVar("R")

# As measured on Parquet. Other formats are bulkier, which errs toward more memory.
_SOURCE_PER_SUMMARY = 8


@dataclass
class Context:
    settings: Settings
    warehouse: Warehouse
    draft: Draft
    source: str = ""
    verbose: bool = False
    # Fold every stored result again, trusting no earlier summary.
    rebuild: bool = False
    # Go on without damaged rows that the source cannot give back.
    accept_loss: bool = False
    # Take a new source although it looks like another repository's.
    same_repository: bool = False

    @cached_property
    def base(self) -> Snapshot:
        base = self.warehouse.base_of(self.draft.release)
        return base.only(INPUT_TABLES) if self.rebuild else base

    def spark(self, source_bytes: int = 0) -> SparkSession:
        """Started on first use, so that a mistake in the arguments is reported without waiting for Java.

        Its queries read summaries, so it is sized for those that exist and those that `source_bytes` will add.
        """
        input_bytes = summary_bytes(self.draft, self.base) + source_bytes // _SOURCE_PER_SUMMARY
        return start_spark(input_bytes, self.settings.spark_conf, verbose=self.verbose)

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """One Spark task for each item."""
        return self.spark().sparkContext.parallelize(items, len(items)).map(function).collect() if items else []

    def frames(self) -> Frames:
        return Frames(self.spark(), self.draft)


Tables = Mapping[Table, pa.Table | pd.DataFrame]
Written = dict[str, list[DataFile]]


def run_tasks(context: Context, tasks: Sequence[Callable[[Snapshot], Tables]]) -> list[Written]:
    """For each task, the files that it wrote, by table name."""
    # Another stage may add tables while Spark pickles this, so it gets a copy.
    draft = copy(context.draft)
    draft.release = draft.release.model_copy(update={"tables": dict(draft.release.tables)})
    return context.map(partial(_run_task, draft), tasks)


def _run_task(draft: Draft, task: Callable[[Snapshot], Tables]) -> Written:
    return {table.name: draft.writer.write(table, [_arrow(table, rows)]) for table, rows in task(draft).items()}


def _arrow(table: Table, rows: pa.Table | pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(rows[table.names], preserve_index=False) if isinstance(rows, pd.DataFrame) else rows
