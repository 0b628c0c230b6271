"""Where tests live, and how near a changed path is to them.

A test's place is its file and its class, module or package. Places and paths are both reduced to keys, and a shared
key counts for more the fewer places have it.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flakypipe.core.arrow import Flags, Floats, Ints
from flakypipe.core.edits import plain_path, tails
from flakypipe.ranking.arrays import Postings

_WORD = re.compile(r"[^\W_]{2,}")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_TEST_WORDS = frozenset({"test", "tests", "spec", "it"})
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


@dataclass(frozen=True)
class Nearness:
    """One value for each place."""

    by_name: Floats
    by_folder: Floats
    # A feature of the model. Which tests must run for being edited is for `Edits` to say.
    is_edited: Flags
    # Which of the paths is nearest, where any is near.
    nearest: Ints

    @cached_property
    def either(self) -> Floats:
        return np.maximum(self.by_name, self.by_folder)


@dataclass(frozen=True)
class Places:
    of_test: Ints
    index: Postings

    @cached_property
    def count(self) -> int:
        return int(self.of_test.max(initial=-1)) + 1

    def nearness(self, paths: Sequence[str], is_known: Flags) -> Nearness:
        """Only known places make a key common, so tests that are yet to be written change nothing."""
        by_name, named_by = self._rarest_shared(paths, _name_keys_of_path, is_known)
        by_folder, housed_by = self._rarest_shared(paths, _folder_keys, is_known)
        is_edited = np.zeros(self.count, bool)
        for key in {key for path in paths for key in _edit_keys_of_path(path)}:
            is_edited[self.index[key]] = True
        return Nearness(by_name, by_folder, is_edited, np.where(by_name >= by_folder, named_by, housed_by))

    def _rarest_shared(
        self, paths: Sequence[str], keys_of: Callable[[str], Iterator[str]], is_known: Flags
    ) -> tuple[Floats, Ints]:
        best, source = np.zeros(self.count), np.zeros(self.count, np.int64)
        known = int(np.count_nonzero(is_known))
        path_with = {key: number for number, path in enumerate(paths) for key in keys_of(path)}
        for key, number in path_with.items():
            if len(places := self.index[key]):
                weight = rarity(int(np.count_nonzero(is_known[places])), known)
                nearer = places[best[places] < weight]
                best[nearer], source[nearer] = weight, number
        return best, source


def rarity(having: int, total: int) -> float:
    """From 1 for a key that one member has to 0 for a key that all have."""
    return float(1 - np.log(max(having, 1)) / np.log(total)) if total > 1 else 0.0


def place_keys(group: str, file: str) -> Iterator[str]:
    file = plain_path(file)
    yield from (f"word:{word}" for word in words_of(f"{group} {posixpath.splitext(file)[0]}"))
    yield _stem_key(_stem(file) if file else _stem(group) if "/" in group else group.rpartition(".")[2])
    yield from _folder_keys(file or (group.lstrip("/") if "/" in group else group.replace(".", "/")))
    if file:
        yield from (f"file:{tail}" for tail in (tails(file) if _ABSOLUTE.match(file) else [file]))
        return
    # With no file, the id is the only clue: a path, a Go package, or a module followed by classes.
    yield from (f"file:{group}", f"go:{posixpath.basename(group)}")
    parts = group.partition("$")[0].split(".")
    yield f"module:{'/'.join(parts)}"
    while len(parts) > 1 and parts.pop()[:1].isupper():
        yield f"module:{'/'.join(parts)}"


def _name_keys_of_path(path: str) -> Iterator[str]:
    yield from (f"word:{word}" for word in words_of(posixpath.splitext(path)[0]))
    if words_of(_stem(path)):
        yield _stem_key(_stem(path))


def _folder_keys(path: str) -> Iterator[str]:
    folder = ""
    for name in re.split("[/:]", path)[:-1]:
        folder += f"{name}/"
        yield f"folder:{folder}"


def _edit_keys_of_path(path: str) -> Iterator[str]:
    """Reports name files from a subproject or a source root, so any tail of the path may be the test's file."""
    for tail in tails(path):
        yield from (f"file:{tail}", f"module:{posixpath.splitext(tail)[0]}")
    if path.endswith("_test.go"):
        yield f"go:{posixpath.basename(posixpath.dirname(path))}"


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _stem_key(stem: str) -> str:
    """The same for `order_book`, `test_order_book` and `OrderBookTest`."""
    return f"stem:{' '.join(words_of(stem))}"


def words_of(text: str) -> list[str]:
    return [word for word in _WORD.findall(_HUMP.sub(" ", text).lower()) if word not in _TEST_WORDS]
