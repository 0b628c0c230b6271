"""Record past commits and the paths that they changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flakypipe.core.arrow import Floats, Ints
from flakypipe.ranking.arrays import Postings
from flakypipe.ranking.places import rarity

DAY_S = 86_400


@dataclass(frozen=True)
class ChangeTraits:
    """What is known of the change to be tested. Its ranking may use only the commits below `known_commits`."""

    paths: Sequence[str]
    time: float
    known_commits: int


@dataclass(frozen=True)
class CommitLog:
    """The log numbers commits in order of time, with the commits of pull requests among the others."""

    # Times are in seconds since 1970.
    time: Floats
    # Up to and including each commit, `depth` counts the main line's commits, and `runs` counts the tested ones.
    depth: Ints
    runs: Ints
    # `touches` maps a path to the commits that changed it.
    touches: Postings

    def runs_ago(self, commits: Ints, change: ChangeTraits) -> Ints:
        """Return how many runs ago each commit was. The newest run of the main line was 1 run ago."""
        return np.asarray(self.runs[change.known_commits - 1] + 1 - self.runs[commits])

    def likeness(self, change: ChangeTraits, after: Ints, until: Ints) -> Floats:
        """Rate from 0 to 1 how similar each range's commits are to the change, by the rarest file that they share.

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
