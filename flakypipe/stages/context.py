"""What every stage is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from pyspark.sql import SparkSession

from flakypipe.config import Settings
from flakypipe.stages.spark.session import start_spark
from flakypipe.tables.store import INPUT_TABLES, VERDICT_BITS
from flakypipe.warehouse import Draft, Snapshot, Warehouse
from flakypipe.warehouse.frames import Frames

T = TypeVar("T")
R = TypeVar("R")

# As measured on Parquet. Other formats are bulkier, which errs toward more memory.
_SOURCE_PER_SUMMARY = 8


@dataclass
class Context:
    settings: Settings
    warehouse: Warehouse
    draft: Draft
    verbose: bool = False
    # Fold every stored result again, trusting no earlier summary.
    rebuild: bool = False

    @cached_property
    def base(self) -> Snapshot:
        base = self.warehouse.base_of(self.draft.release)
        return base.only(INPUT_TABLES) if self.rebuild else base

    def spark(self, source_bytes: int = 0) -> SparkSession:
        """Started on first use, so that a mistake in the arguments is reported without waiting for Java.

        Its queries read summaries, so it is sized for those that exist and those that `source_bytes` will add.
        """
        summaries = (self.draft if self.draft.has(VERDICT_BITS) else self.base).files(VERDICT_BITS)
        input_bytes = sum(file.size for file in summaries) + source_bytes // _SOURCE_PER_SUMMARY
        return start_spark(input_bytes, self.settings.spark_conf, verbose=self.verbose)

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """One Spark task for each item."""
        return self.spark().sparkContext.parallelize(items, len(items)).map(function).collect() if items else []

    def frames(self) -> Frames:
        return Frames(self.spark(), self.draft)
