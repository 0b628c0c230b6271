"""Store and load the graph of which tests used which paths."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from flakypipe.core.arrow import Ints, numbers
from flakypipe.tables.selection import REACH_SUBJECTS, REACH_USES
from flakypipe.warehouse import Draft, Snapshot
from flakypipe.warehouse.files import read_batches

_USES_PER_FILE = 400_000


class Users(NamedTuple):
    """Users are the numbers of the subjects that used a symbol, with how many of its lines each subject ran."""

    subjects: Ints
    lines: Ints


@dataclass(frozen=True)
class Graph:
    # `subjects` has the rows of `reach_subjects`: each is a recorded test or group of tests.
    subjects: pa.Table
    # `users` returns a path's users by symbol. The result is empty for a path that no subject used.
    users: Callable[[str], Mapping[str, Users]]

    @staticmethod
    def of(subjects: pa.Table, uses: pa.Table) -> "Graph":
        return Graph(subjects, _users_in(uses))

    @staticmethod
    def stored(snapshot: Snapshot) -> "Graph | None":
        files = {file.key.split("/")[-2]: file.key for file in snapshot.files(REACH_USES)}
        if not files:
            return None
        count = int(next(iter(files)).rpartition("-")[2])

        @cache
        def read(partition: str) -> Callable[[str], Mapping[str, Users]]:
            batches = read_batches(snapshot.store, files[partition], REACH_USES.schema) if partition in files else ()
            return _users_in(pa.Table.from_batches(batches, REACH_USES.schema))

        return Graph(snapshot.read(REACH_SUBJECTS), lambda path: read(_partition_of(path, count))(path))


def store_graph(draft: Draft, subjects: pa.Table, uses: pa.Table) -> None:
    draft.put(REACH_SUBJECTS, subjects)
    files = (draft.writer.write(REACH_USES, [rows], partition) for partition, rows in _partitioned(uses))
    draft.set_files(REACH_USES, [file for written in files for file in written])


def _partitioned(uses: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """Partition the rows by a hash of the path, so that `select` reads only the files of the changed paths."""
    count = 1 + sum(len(chunk.flatten()) for chunk in uses["subjects"].chunks) // _USES_PER_FILE
    partitions = np.array([_partition_of(path, count) for path in uses["path"].to_pylist()], str)
    return ((partition, uses.filter(partitions == partition)) for partition in np.unique(partitions).tolist())


def _partition_of(path: str, count: int) -> str:
    return f"{zlib.crc32(path.encode(errors='replace')) % count}-of-{count}"


def _users_in(uses: pa.Table) -> Callable[[str], Mapping[str, Users]]:
    rows: dict[str, list[tuple[str, int]]] = {}
    for row, (path, symbol) in enumerate(zip(uses["path"].to_pylist(), uses["symbol"].to_pylist(), strict=True)):
        rows.setdefault(path, []).append((symbol, row))
    return lambda path: {
        symbol: Users(*(numbers(uses[name][row].values) for name in Users._fields))
        for symbol, row in rows.get(path, ())
    }
