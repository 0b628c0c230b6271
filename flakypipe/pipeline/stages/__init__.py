"""Define the six stages of a night. Each module declares its STAGE, with the tables that it reads and writes."""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass

from flakypipe.pipeline.context import Context
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.snapshot import Scope


@dataclass(frozen=True)
class Stage:
    """A stage may use only the tables that it declares. It may read what it writes, and all of the last release."""

    name: str
    work: Callable[[Context], None]
    reads: Collection[Table] = ()
    writes: Collection[Table] = ()

    def run(self, context: Context) -> None:
        scoped = copy(context)
        scoped.draft = copy(context.draft)
        scoped.draft.scope = Scope(self.name, {*self.reads, *self.writes}, set(self.writes))
        for table in self.writes:  # The stage may have run before, and its tasks only ever add files.
            scoped.draft.release.tables.pop(table.name, None)
        self.work(scoped)
