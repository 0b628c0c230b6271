"""The six stages of a night. Each module declares its STAGE, with the tables that it reads and writes."""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass

from flakypipe.pipeline.context import Context
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.snapshot import Scope


@dataclass(frozen=True)
class Stage:
    """It may also read what it writes, and anything in the release before. Any other table is refused."""

    name: str
    work: Callable[[Context], None]
    reads: Collection[Table] = ()
    writes: Collection[Table] = ()

    def run(self, context: Context) -> None:
        scoped = copy(context)
        scoped.draft = copy(context.draft)
        scoped.draft.scope = Scope(self.name, {*self.reads, *self.writes}, set(self.writes))
        for table in self.writes:  # It may have run before, and its tasks only ever add files.
            scoped.draft.release.tables.pop(table.name, None)
        self.work(scoped)
