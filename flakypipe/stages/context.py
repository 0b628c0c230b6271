"""What every stage is given."""

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import SparkSession

from flakypipe.config import Settings
from flakypipe.stages.spark.session import start_spark
from flakypipe.tables.store import VERDICT_BITS
from flakypipe.warehouse import Draft, Snapshot, Warehouse
from flakypipe.warehouse.frames import Frames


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
        return self.warehouse.base_of(self.draft.release)

    def spark(self, input_bytes: int = 0) -> SparkSession:
        """Started on first use, so that a mistake in the arguments is reported without waiting for Java."""
        summaries = (self.draft if self.draft.has(VERDICT_BITS) else self.base).files(VERDICT_BITS)
        input_bytes += sum(file.size for file in summaries)
        return start_spark(input_bytes, self.settings.spark_conf, verbose=self.verbose)

    def frames(self, input_bytes: int = 0) -> Frames:
        return Frames(self.spark(input_bytes), self.draft)
