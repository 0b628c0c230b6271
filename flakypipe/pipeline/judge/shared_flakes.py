"""The third explanation: the tests of a group flaked together, as some groups often do."""

import numpy as np

from flakypipe.history.arrays import Array, normalised
from flakypipe.pipeline.judge.breaks import runs_of_groups
from flakypipe.pipeline.judge.cohorts import Cohorts
from flakypipe.pipeline.judge.flake_rates import FlakeRates, Tracks
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.priors import Priors


class SharedFlakes:
    def __init__(self, history: History, cohorts: Cohorts, priors: Priors) -> None:
        self._priors, self._change, self._rates = priors.shared, priors.own.rate_changes, np.array(priors.shared.rates)
        self._size = len(cohorts)
        self._rows = rows = np.flatnonzero((cohorts.episodes >= 2) & (cohorts.length <= priors.shared.longest))
        self._occurrences = cohorts.length[rows] + cohorts.variants[rows] - 1
        self._shares = np.array(priors.shared.rate_shares)

        group, steps = cohorts.group[rows], np.bincount(cohorts.group_of_test, history.tests["steps"])
        # A group of one test cannot flake together, and so says nothing of how many groups do.
        runs = runs_of_groups(history, cohorts) * (np.bincount(cohorts.group_of_test) >= 2)
        self._tracks = Tracks(
            group, cohorts.first[rows], cohorts.passes_before[rows] * runs[group] / steps[group], runs
        )
        self._update(np.ones((len(rows), len(self._rates))))

    def chance(self) -> Array:
        chance = np.zeros(self._size)
        chance[self._rows] = self._rate * (self._rate + self._priors.goes_on) ** (self._occurrences - 1)
        return chance

    def learn(self, p_shared: Array) -> None:
        p_shared = p_shared[self._rows].clip(max=1 - 1e-9)
        self._update((1 - p_shared)[:, None] + np.outer(p_shared / self._rate, self._rates))

    def _update(self, likelihood: Array) -> None:
        rate_model = FlakeRates(self._rates, self._shares, self._change)
        given_others, now = rate_model.beliefs(self._tracks, likelihood)
        self._rate = given_others @ self._rates
        states = now.sum(axis=0) + rate_model.total_of_spotless(self._tracks.spotless_runs)
        self._shares = normalised(states + self._priors.weight * np.array(self._priors.rate_shares))
