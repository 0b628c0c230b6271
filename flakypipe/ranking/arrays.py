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
    """An inverted index holds pairs sorted by key, then member. Keys are hashed, so it is usable as stored."""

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


def place_in_family(family: Ints) -> Ints:
    """Count, for each element, the equal ones before it."""
    order, place = np.argsort(family, kind="stable"), np.empty(len(family), np.int64)
    place[order] = np.arange(len(family)) - family[order].searchsorted(family[order])
    return place


@lru_cache(maxsize=2**16)
def _hash(key: str) -> int:
    return int.from_bytes(hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest(), signed=True)
