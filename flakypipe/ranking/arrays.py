"""NumPy arrays, the way to them from Arrow, and an inverted index on them."""

import hashlib
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def numbers(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A read-only view of a numeric column with no nulls. `to_numpy` would import pandas, which `select` avoids."""
    if not len(column):
        return np.empty(0, np.float64 if pa.types.is_floating(column.type) else np.int64)
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


@dataclass(frozen=True)
class Postings:
    """Pairs sorted by key, then member. Keys are hashed, so that a stored index is usable as read."""

    hashes: Ints
    members: Ints

    @staticmethod
    def of(keys_by_member: Iterable[Iterable[str]]) -> "Postings":
        hashes, sizes = array("q"), array("q")
        for keys in keys_by_member:
            distinct = set(keys)
            hashes.extend(map(_hash, distinct))
            sizes.append(len(distinct))
        order = np.argsort(hashes, kind="stable")
        return Postings(np.asarray(hashes)[order], np.repeat(np.arange(len(sizes)), np.asarray(sizes))[order])

    def __getitem__(self, key: str) -> Ints:
        wanted = _hash(key)
        return self.members[self.hashes.searchsorted(wanted) : self.hashes.searchsorted(wanted, "right")]


@lru_cache(maxsize=2**16)
def _hash(key: str) -> int:
    return int.from_bytes(hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest(), signed=True)
