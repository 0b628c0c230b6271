"""Give each stage its settings and its draft, and run its tasks on the engine."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial

from flakypipe.config import Settings
from flakypipe.core.packages import Shard, make_shards
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.engines import Engine, R, T, uses_spark
from flakypipe.pipeline.engines.embedded import Embedded
from flakypipe.pipeline.intake.listing import list_source
from flakypipe.storage import Entry, open_store
from flakypipe.tables.store import INPUT_TABLES
from flakypipe.warehouse import Draft, Snapshot, Warehouse
from flakypipe.warehouse.release import DataFile


@dataclass
class Context:
    settings: Settings
    warehouse: Warehouse
    draft: Draft
    source: str = ""
    verbose: bool = False
    # A rebuild folds every stored result again, and trusts no earlier summary.
    rebuild: bool = False
    # This flag lets a run go on without damaged rows that cannot be read from the source again.
    accept_loss: bool = False
    # This flag accepts a new source although it looks like another repository's.
    same_repository: bool = False

    @cached_property
    def entries(self) -> list[Entry]:
        return list_source(open_store(self.source), self.warehouse.store)

    @cached_property
    def base(self) -> Snapshot:
        base = self.warehouse.base_of(self.draft.release)
        return base.only(INPUT_TABLES) if self.rebuild else base

    def engine(self, source_bytes: int = 0) -> Engine:
        """Return Spark, which starts on the first call, or an embedded engine sized for the stored and new data."""
        if not uses_spark(self.settings):
            stored = (file.size for files in list(self.draft.release.tables.values()) for file in files)
            return Embedded.sized_for(source_bytes + sum(stored))
        from flakypipe.pipeline.engines.spark import Spark
        from flakypipe.pipeline.engines.spark_session import start_spark

        return Spark(start_spark(self.settings.spark_conf, verbose=self.verbose))

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Run one task for each item."""
        return self.engine().map(function, items) if items else []

    @cached_property
    def shards(self) -> list[Shard]:
        return self.shards_of(Timeline.of(self.draft))

    def shards_of(self, history: Timeline) -> list[Shard]:
        """The data sets the number of shards, so that every cluster publishes the same tables."""
        return make_shards(math.ceil(history.most_tests() / self.settings.tests_per_task))

    def in_shards(self, work: Callable[[Draft], R]) -> list[R]:
        return self.run([(work, shard) for shard in self.shards])

    def run_one(self, work: Callable[[Draft], R]) -> R:
        return self.run([(work, Shard())])[0]

    def run(self, tasks: Sequence[tuple[Callable[[Draft], R], Shard]]) -> list[R]:
        """Run each task on its shard's view of the draft, and add the tasks' new files to the draft, in order."""
        # The engine gets a copy, because another stage may add tables while the draft is pickled.
        done = self.map(partial(_run, _copy(self.draft)), tasks)
        tables = self.draft.release.tables
        for added, _ in done:
            tables.update({name: [*tables.get(name, ()), *files] for name, files in added.items()})
        return [result for _, result in done]


def _run(draft: Draft, task: tuple[Callable[[Draft], R], Shard]) -> tuple[dict[str, list[DataFile]], R]:
    (work, shard), own, before = task, _copy(draft), draft.release.tables
    result = work(own.of_shard(shard))
    changed = {name: files for name, files in own.release.tables.items() if files is not before.get(name)}
    return {
        name: [file for file in files if file not in before.get(name, ())] for name, files in changed.items()
    }, result


def _copy(draft: Draft) -> Draft:
    copied = copy(draft)
    copied.release = draft.release.model_copy(update={"tables": dict(draft.release.tables)})
    return copied
