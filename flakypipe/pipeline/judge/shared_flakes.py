"""The third explanation: the tests of a group flaked together, as some groups do by habit."""

import numpy as np

from flakypipe.history.arrays import Array, normalised
from flakypipe.pipeline.judge.breaks import runs_of_groups
from flakypipe.pipeline.judge.cohorts import Cohorts
from flakypipe.pipeline.judge.habits import Habits, Tracks
from flakypipe.pipeline.judge.history import History

_RATES = np.array([0, 0.003, 0.01, 0.03, 0.1])
_RATE_PRIOR = np.array([0.96, 0.01, 0.01, 0.01, 0.01])
# The chance that it happens again on the next run, and on each further variant, beyond the group's own rate.
_GOES_ON = 0.02
_LONGEST = 2
_PRIOR_WEIGHT = 30


class SharedFlakes:
    def __init__(self, history: History, cohorts: Cohorts) -> None:
        self._size = len(cohorts)
        self._rows = rows = np.flatnonzero((cohorts.episodes >= 2) & (cohorts.length <= _LONGEST))
        self._occurrences = cohorts.length[rows] + cohorts.variants[rows] - 1
        self._shares = _RATE_PRIOR

        group, steps = cohorts.group[rows], np.bincount(cohorts.group_of_test, history.tests["steps"])
        # A group of one test cannot flake together, and so says nothing of how many groups do.
        runs = runs_of_groups(history, cohorts) * (np.bincount(cohorts.group_of_test) >= 2)
        self._tracks = Tracks(
            group, cohorts.first[rows], cohorts.passes_before[rows] * runs[group] / steps[group], runs
        )
        self._update(np.ones((len(rows), len(_RATES))))

    def chance(self) -> Array:
        chance = np.zeros(self._size)
        chance[self._rows] = self._rate * (self._rate + _GOES_ON) ** (self._occurrences - 1)
        return chance

    def learn(self, p_shared: Array) -> None:
        p_shared = p_shared[self._rows].clip(max=1 - 1e-9)
        self._update((1 - p_shared)[:, None] + np.outer(p_shared / self._rate, _RATES))

    def _update(self, likelihood: Array) -> None:
        habits = Habits(_RATES, self._shares)
        given_others, now = habits.beliefs(self._tracks, likelihood)
        self._rate = given_others @ _RATES
        states = now.sum(axis=0) + habits.total_of_spotless(self._tracks.spotless_runs)
        self._shares = normalised(states + _PRIOR_WEIGHT * _RATE_PRIOR)
