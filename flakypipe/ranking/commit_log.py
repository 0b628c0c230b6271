"""The commits of the past and what they touched."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flakypipe.core.arrow import Floats, Ints
from flakypipe.ranking.arrays import Postings
from flakypipe.ranking.places import rarity

DAY_S = 86_400


@dataclass(frozen=True)
class ChangeTraits:
    """What is about to be tested. It may know of the commits numbered below `known_commits`."""

    paths: Sequence[str]
    time: float
    known_commits: int


@dataclass(frozen=True)
class CommitLog:
    """Commits are numbered in order of time, those of pull requests among the others."""

    # Seconds since 1970.
    time: Floats
    # These count the commits of the main line, and the tested ones among them, up to and including each.
    depth: Ints
    runs: Ints
    # This gives the commits that changed a path.
    touches: Postings

    def runs_ago(self, commits: Ints, change: ChangeTraits) -> Ints:
        """The newest run of the main line was 1 run ago."""
        return np.asarray(self.runs[change.known_commits - 1] + 1 - self.runs[commits])

    def likeness(self, change: ChangeTraits, after: Ints, until: Ints) -> Floats:
        """Say from 0 to 1 how like the change the commits of each range were, by the rarest file that they share.

        A range that begins at -1 is its last commit alone.
        """
        alike = np.zeros(len(self.depth))
        for path in change.paths:
            commits = self.touches[path]
            commits = commits[: commits.searchsorted(change.known_commits)]
            alike[commits] = np.maximum(alike[commits], rarity(len(commits), change.known_commits))
        so_far = np.cumsum(alike * np.diff(self.depth, prepend=0))
        mean = (so_far[until] - so_far[after]) / np.maximum(self.depth[until] - self.depth[after], 1)
        return np.where(after < 0, alike[until], mean)
