"""What the stages ask of an engine: to run tasks side by side, and to run SQL. There are two, embedded and Spark."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.files import FileWriter
from flakypipe.warehouse.release import DataFile

if TYPE_CHECKING:
    from sqlglot import exp

T = TypeVar("T")
R = TypeVar("R")

# If a query's result has this column, each of its values gets files of its own.
PARTITION = "partition_value"


@dataclass(frozen=True)
class Stored:
    table: Table
    files: Sequence[DataFile]


Input: TypeAlias = Stored | pa.Table


@dataclass(frozen=True)
class View:
    name: str
    query: "exp.Expr"
    # It is read several times, and so is worth holding.
    is_reused: bool


@dataclass(frozen=True)
class Script:
    """Views may read the inputs and earlier views. Each result is a query whose rows belong to a table."""

    inputs: Mapping[str, Input]
    views: Sequence[View]
    results: Mapping[Table, "exp.Expr"]


class Engine(Protocol):
    @property
    def cores(self) -> int:
        """How many tasks run at once."""

    @property
    def is_cluster(self) -> bool:
        """Tasks run on other machines."""

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Run one task for each item, and return their results in order."""

    def run_sql(self, script: Script, writer: FileWriter) -> dict[Table, list[DataFile]]:
        """Write the script's results to new files."""


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def uses_spark(settings: Settings) -> bool:
    has_master = "spark.master" in settings.spark_conf or is_submitted()
    return settings.engine == "spark" or (settings.engine == "auto" and has_master)


def write_result(writer: FileWriter, table: Table, batches: Iterable[pa.RecordBatch]) -> list[DataFile]:
    """Optional columns that the query lacks are null, as the model's are under the rule judge."""
    parts = [pa.table(batch) for batch in batches]
    if not parts:
        return []
    rows = pa.concat_tables(parts)
    for column in table.columns:
        if column.is_optional and column.name not in rows.column_names:
            rows = rows.append_column(column.name, pa.nulls(len(rows), column.type))
    if PARTITION not in rows.column_names:
        return writer.write(table, [rows])
    values = sorted(rows[PARTITION].unique().to_pylist())
    by_value = ((value, rows.filter(pc.field(PARTITION) == value)) for value in values)
    return [file for value, own in by_value for file in writer.write(table, [own], partitions=(value,))]


def run_task(function: Callable[[T], R], item: T) -> R:
    """A worker lives on, and Arrow would keep for itself the memory that the next task's pandas needs."""
    try:
        return function(item)
    finally:
        pa.default_memory_pool().release_unused()
