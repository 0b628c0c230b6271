"""The commits of the past and what they touched."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flakypipe.core.arrow import Floats, Ints
from flakypipe.ranking.arrays import Postings
from flakypipe.ranking.places import rarity


@dataclass(frozen=True)
class ChangeTraits:
    """What is about to be tested. It may know of the commits numbered below `known_commits`."""

    paths: Sequence[str]
    commits: int
    time: float
    known_commits: int


@dataclass(frozen=True)
class CommitLog:
    """Commits are numbered in order of time, those of pull requests among the others."""

    # Seconds since 1970.
    time: Floats
    # How many commits of the main line there are, up to and including each.
    depth: Ints
    touches: Postings
    # The commits at which a file gained an author. Once stored, only their number is left.
    new_authors: Postings

    def touching(self, key: str, change: ChangeTraits) -> Ints:
        commits = self.touches[key]
        return commits[: commits.searchsorted(change.known_commits)]

    def likeness(self, change: ChangeTraits, key_of: Callable[[str], str]) -> Floats:
        """For each known commit, the rarity of the rarest key that it shares with the change."""
        alike = np.zeros(change.known_commits)
        for key in set(map(key_of, change.paths)):
            if len(commits := self.touching(key, change)):
                alike[commits] = np.maximum(alike[commits], rarity(len(commits), change.known_commits))
        return alike

    def authors(self, path: str, change: ChangeTraits) -> int:
        return int(self.new_authors[file_key(path)].searchsorted(change.known_commits))


def file_key(path: str) -> str:
    return f"file:{path}"


def folder_key(path: str) -> str:
    return f"folder:{posixpath.dirname(path)}"


def extension_key(path: str) -> str:
    return f"extension:{posixpath.splitext(path)[1].lower()}"


def touch_keys(paths: Sequence[str]) -> Iterator[str]:
    return (key_of(path) for path in paths for key_of in (file_key, folder_key, extension_key))
