"""Sort episodes into windows: stretches of commits over which they may have failed together.

Not every test runs on every commit, so an episode only bounds when its trouble began and ended. Of the windows
within those bounds it takes the one that most of its relatives could share.
"""

import numpy as np

from flakypipe.history.arrays import Array, best_by, pair, spread
from flakypipe.pipeline.judge.episodes import Bounds
from flakypipe.pipeline.judge.hierarchy import CASE, Hierarchy
from flakypipe.pipeline.judge.priors import ReachPriors

_CANDIDATES = 5


def assign_windows(episodes: Bounds, hierarchy: Hierarchy, priors: ReachPriors) -> Array:
    starts, ends = np.unique(episodes.first), np.unique(episodes.fixed)
    start_stop = np.searchsorted(starts, episodes.first, "right")
    start_from = np.where(episodes.passed < 0, start_stop - 1, np.searchsorted(starts, episodes.passed, "right"))
    end_from, end_own = np.searchsorted(ends, episodes.last, "right"), np.searchsorted(ends, episodes.fixed)

    episode, start = spread(np.maximum(start_from, start_stop - _CANDIDATES), start_stop)
    end_stop = np.minimum(end_own + 1, end_from + _CANDIDATES)
    # Counted down, so that the shortest window comes last and wins a tie.
    row, back = spread(np.zeros_like(episode), (end_stop - end_from)[episode])
    episode, start = episode[row], start[row]
    end = np.where(back == 0, end_own[episode], end_stop[episode] - 1 - back)

    _, window, sharers = np.unique(pair(start, end), return_inverse=True, return_counts=True)
    score = priors.weight_of_strangers * np.log(sharers[window])
    for group in hierarchy.groups[CASE:]:
        _, node, sharers = np.unique(
            pair(group[episodes.test[episode]], window), return_inverse=True, return_counts=True
        )
        score += np.log(sharers[node])
    return np.unique(window[best_by(episode, score)], return_inverse=True)[1]
