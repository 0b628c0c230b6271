"""Describe where tests are, and measure how near a changed path is to them.

A test's place is its file and its class, module or package. Places and paths are both reduced to keys, and a shared
key counts for more the fewer places have it.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, Floats, Ints, longs
from flakypipe.core.edits import plain_path
from flakypipe.core.identity import SEPARATOR, TITLE_SEPARATOR
from flakypipe.core.packages import distinct, without_parameters
from flakypipe.ranking.arrays import Postings

_WORD = re.compile(r"[^\W_]{2,}")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_TEST_WORDS = frozenset({"test", "tests", "spec", "it"})


@dataclass(frozen=True)
class Places:
    # Places and cases are numbered from 0, and `index` maps a key to the places that have it.
    of_test: Ints
    # A case is a test on all its variants and with all its parameters.
    case_of_test: Ints
    index: Postings

    @staticmethod
    def of(tests: pa.Table) -> "Places":
        ids = tests["test_id"]
        of_test, names = distinct(pc.binary_join_element_wise(tests["file"], groups_of(ids), "\0"))
        files_and_groups = (name.partition("\0") for name in names.to_pylist())
        index = Postings.of(_place_keys(group, file) for file, _, group in files_and_groups)
        return Places(of_test, distinct(without_parameters(ids))[0], index)

    @cached_property
    def count(self) -> int:
        return int(self.of_test.max(initial=-1)) + 1

    def nearness(self, paths: Sequence[str], is_known: Flags) -> tuple[Floats, Ints]:
        """Return, for each place, the rarity of its rarest key shared with a path, and that path's index.

        The rarity is the number of known places divided by the number that have the key. Only known places count,
        so tests that are yet to be written change nothing.
        """
        best, source = np.ones(self.count), np.zeros(self.count, np.int64)
        known = np.count_nonzero(is_known)
        for key, number in {key: number for number, path in enumerate(paths) for key in _path_keys(path)}.items():
            if len(places := self.index[key]):
                times_rarer = known / max(int(np.count_nonzero(is_known[places])), 1)
                nearer = places[best[places] < times_rarer]
                best[nearer], source[nearer] = times_rarer, number
        return best, source


def rarity(having: int, total: int) -> float:
    """Rate a key's rarity, from 1 if one member has the key to 0 if all members have it."""
    return float(1 - np.log(max(having, 1)) / np.log(total)) if total > 1 else 0.0


def groups_of(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return the class, module, package or file that each id starts with."""
    first = longs(np.zeros(1))[0]  # A plain 0 would make Arrow import pandas.
    for separator in (SEPARATOR, TITLE_SEPARATOR):
        ids = pc.list_element(pc.split_pattern(ids, separator, max_splits=1), first)
    return ids


def _place_keys(group: str, file: str) -> Iterator[str]:
    file = plain_path(file)
    yield from (f"word:{word}" for word in words_of(f"{group} {posixpath.splitext(file)[0]}"))
    yield _stem_key(_stem(file) if file else _stem(group) if "/" in group else group.rpartition(".")[2])
    yield from _folder_keys(file or (group.lstrip("/") if "/" in group else group.replace(".", "/")))


@lru_cache(maxsize=2**14)
def _path_keys(path: str) -> list[str]:
    words = [f"word:{word}" for word in words_of(posixpath.splitext(path)[0])]
    return [*words, *[_stem_key(_stem(path))] * bool(words_of(_stem(path))), *_folder_keys(path)]


def _folder_keys(path: str) -> Iterator[str]:
    folder = ""
    for name in re.split("[/:]", path)[:-1]:
        folder += f"{name}/"
        yield f"folder:{folder}"


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _stem_key(stem: str) -> str:
    """Return a key that is the same for `order_book`, `test_order_book` and `OrderBookTest`."""
    return f"stem:{' '.join(words_of(stem))}"


def words_of(text: str) -> list[str]:
    return [word for word in _WORD.findall(_HUMP.sub(" ", text).lower()) if word not in _TEST_WORDS]
