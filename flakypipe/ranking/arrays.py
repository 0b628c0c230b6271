"""Build an inverted index, and number the elements within groups, on NumPy arrays."""

import hashlib
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from flakypipe.core.arrow import Ints


@dataclass(frozen=True)
class Postings:
    """An inverted index, as pairs sorted by key and then member. Keys are hashed, so loading it converts nothing."""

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


def count_earlier(values: Ints) -> Ints:
    """Count, for each element, the equal ones before it."""
    order, counts = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - values[order].searchsorted(values[order])
    return counts


@lru_cache(maxsize=2**16)
def _hash(key: str) -> int:
    return int.from_bytes(hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest(), signed=True)
