"""Keep the files of partitions whose input did not change since last night.

A step writes its tables in partitions, such as blocks or months, and gives each a cache key: a hash of the partition's
input and of the step's version. The release records the keys. A partition with last night's key keeps its files.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.pipeline.context import Context
from flakypipe.tables.declaration import Table
from flakypipe.tables.judged import UNFIXED
from flakypipe.warehouse import Draft
from flakypipe.warehouse.release import DataFile

# Raise a step's version when the same input would give other rows. A test fails if that is forgotten.
VERSIONS = {
    "variants": 1,
    "fold": 5,
    "rules": 1,
    "totals": 1,
    "months": 1,
    "judge": 7,
    "failures": 3,
    "builds": 1,
    "quotes": 2,
    "events": 3,
}


@dataclass(frozen=True)
class Checkpoints:
    """An instance holds one step's cache keys. A partition's input may be any value that its `repr` identifies."""

    context: Context
    step: str

    @property
    def keys(self) -> dict[str, str]:
        """Return the keys that the step gave its partitions tonight."""
        return self.context.draft.release.checkpoints[self.step]

    @property
    def earlier_keys(self) -> dict[str, str]:
        return self.context.base.release.checkpoints.get(self.step, {})

    def key(self, given: object) -> str:
        return hashlib.sha256(repr((VERSIONS[self.step], given)).encode()).hexdigest()[:32]

    def restore(self, tables: Iterable[Table], inputs: Mapping[str, object]) -> set[str]:
        """Start the tables with last night's files of the unchanged partitions, and return those partitions."""
        draft, keys = self.context.draft, {name: self.key(given) for name, given in inputs.items()}
        kept = {name for name, _ in keys.items() & self.earlier_keys.items()}
        for table in tables:
            draft.set_files(table, files_of(kept, self.context.base.files(table)))
        # Another stage may be pickling the old dictionary.
        draft.release.checkpoints = draft.release.checkpoints | {self.step: keys}
        return kept


def add_by_month(draft: Draft, table: Table, rows: pa.Table, month: pa.ChunkedArray, kept: Collection[str]) -> None:
    """Add a file for each month that is not kept. Open failures have no month, and get a file of their own."""
    month = month.fill_null(UNFIXED)
    for each in sorted(set(month.unique().to_pylist()).difference(kept)):
        draft.add(table, rows.filter(pc.equal(month, each)), (each,))


def files_of(partitions: Collection[str], files: Iterable[DataFile]) -> list[DataFile]:
    return [file for file in files if file.partitions and all(name in partitions for name in file.partitions)]


def files_but(partitions: Collection[str], files: Iterable[DataFile]) -> list[DataFile]:
    return [file for file in files if not files_of(partitions, [file])]
