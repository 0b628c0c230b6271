"""Derive a test's case, suite and package from its name, and divide work into shards by package."""

import hashlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, Ints, numbers

SEPARATOR = r"(?:::|[./\\#:]| [>\x{203a}] )"
SOURCE_EXTENSION = r"(?:[._](?:test|spec))?\.(?:py|[cm]?[jt]sx?|rb|rs|go|java|kt|cs|cc|cpp|php|exs?)$"

# Stored files are sorted by bucket, so changing this number or `buckets_of` requires new summaries.
BUCKETS = 1024


@dataclass(frozen=True)
class Shard:
    """A shard holds the tests whose packages hash to a range of buckets."""

    buckets: range = range(BUCKETS)
    # These ids belong to other shards but are read too, such as the ids of tests that moved into this shard.
    moved_in: frozenset[str] = frozenset()

    @property
    def is_whole(self) -> bool:
        return len(self.buckets) == BUCKETS

    def holds(self, bucket: Ints) -> Flags:
        return (bucket >= self.buckets.start) & (bucket < self.buckets.stop)


def make_shards(count: int) -> list[Shard]:
    bounds = np.linspace(0, BUCKETS, min(max(count, 1), BUCKETS) + 1).astype(int).tolist()
    return [Shard(range(start, stop)) for start, stop in pairwise(bounds)]


def buckets_of(test_ids: pa.Array | pa.ChunkedArray) -> Ints:
    """Return each id's bucket. Regular expressions are slow, so they see each suite once where `::` shows its end."""
    pieces = pc.split_pattern(test_ids, "::", max_splits=1)
    suites, is_split = pc.list_element(pieces, 0), pc.greater(pc.list_value_length(pieces), 1)
    if not pc.all(is_split, min_count=0).as_py():
        case, cases = distinct(without_parameters(suites))
        suites = pc.if_else(is_split, suites, parent(cases).take(case))
    suite, suites = distinct(suites)
    package, packages = distinct(parent(strip(suites, SOURCE_EXTENSION)))
    digests = (hashlib.blake2b(name.encode(), digest_size=4).digest() for name in packages.to_pylist())
    buckets: Ints = np.array([int.from_bytes(digest) % BUCKETS for digest in digests], np.int64)
    return buckets[package[suite]]


def cases_and_suites(test_ids: pa.Array) -> tuple[Ints, Ints, pa.Array]:
    """Return the case of each id, the suite of each case, and the names of the suites."""
    case, cases = distinct(without_parameters(test_ids))
    return case, *distinct(parent(cases))


def without_parameters(names: pa.Array) -> pa.Array:
    return strip(names, r"(?s)(.)[\[(].*", r"\1")


def parent(names: pa.Array) -> pa.Array:
    """Drop each name's last part. `::` outranks the other separators, and a name of one part is its own parent."""
    has_colons = pc.match_substring(names, "::")
    at_colons = pc.list_element(pc.split_pattern(names, "::", max_splits=1, reverse=True), 0)
    at_colons = pc.if_else(pc.equal(at_colons, ""), names, at_colons)
    if pc.all(has_colons, min_count=0).as_py():
        return at_colons
    return pc.if_else(has_colons, at_colons, strip(names, rf"(?s)^(.+){SEPARATOR}.*$", r"\1"))


def strip(text: pa.Array, pattern: str, kept: str = "") -> pa.Array:
    return pc.replace_substring_regex(text, pattern, kept, max_replacements=1)


def distinct(text: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Return each row's index into the distinct values, and those values."""
    encoded = pc.dictionary_encode(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text)
    return numbers(encoded.indices).astype(np.int64), encoded.dictionary
