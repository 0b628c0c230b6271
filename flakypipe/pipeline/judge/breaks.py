"""The second explanation: a commit broke some of a group's tests, and they fail until another fixes them."""

import numpy as np

from flakypipe.history.arrays import TINY, Array, extreme_by, normalised
from flakypipe.pipeline.judge.cohorts import Cohorts
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.kinship import Touches

# Time to fix is a mixture of geometric laws with these means, in commits.
_MEAN_COMMITS = np.array([2, 5, 12, 40, 200])
_SURVIVAL = 1 - 1 / _MEAN_COMMITS
_DURATION_PRIOR = np.ones(len(_MEAN_COMMITS))
# Breaks that are fixed at once look like flakes. Unchecked, they would come to explain those too.
_MOST_FIXED_AT_ONCE = 0.3

# Priors of each chance, as (breaks, opportunities).
_PER_COMMIT = (0.3, 600)
_PER_TOUCH = (0.3, 30)
_AT_BIRTH = (0.3, 30)


class TimeToFix:
    def __init__(self) -> None:
        self.shares = normalised(_DURATION_PRIOR)

    def learn(self, breaks: Array) -> None:
        shares = normalised(breaks + _DURATION_PRIOR)
        excess = max(shares[0] - _MOST_FIXED_AT_ONCE, 0)
        self.shares = shares + excess * np.array([-1, *normalised(shares[1:])])


class Breaks:
    """How likely a group is to break at the start of a cohort and be fixed at its end."""

    def __init__(
        self, history: History, cohorts: Cohorts, touches: tuple[Touches, ...], time_to_fix: TimeToFix
    ) -> None:
        self._time_to_fix = time_to_fix
        is_born = cohorts.passed < 0
        suspects = np.where(is_born, 0, cohorts.first - cohorts.passed)
        touched = [~is_born * touch.count(cohorts.test, cohorts.passed, cohorts.first) for touch in touches]
        self._opportunities = np.column_stack([suspects, is_born, *touched])

        is_fixed = cohorts.fixed < len(history.commits)
        self._duration = (
            _mean_survival(np.maximum(suspects, 1))
            * (
                _SURVIVAL ** (cohorts.last - cohorts.first)[:, None]
                - is_fixed[:, None] * _SURVIVAL ** (cohorts.fixed - cohorts.first)[:, None]
            )
            + 1e-60
        )

        _, example = np.unique(cohorts.group_of_test, return_index=True)
        start, end = np.full(len(example), history.tested[0] - 1), np.full(len(example), history.tested[-1])
        # Some breaks are fixed before the group runs again: the more, the less often it runs.
        run_share = (runs_of_groups(history, cohorts) / (end - start))[:, None]
        while_present = np.maximum(run_share, history.run_share * len(history.tested) / (end - start)[:, None])
        seen = run_share / (1 - (1 - while_present) * _SURVIVAL)
        opportunities = [end - start, np.ones(len(example)), *(touch.count(example, start, end) for touch in touches)]
        self._exposure = np.stack(opportunities) @ seen
        self._exposure[1] = len(example)
        self._seen = seen[cohorts.group].mean(axis=0)
        self._prior = np.array([_PER_COMMIT, _AT_BIRTH, *[_PER_TOUCH] * len(touches)])
        self._rates = self._prior[:, 0] / self._prior[:, 1]
        # A first guess, from the cohorts that flakes explain least.
        self.learn(0.3 * (cohorts.length >= 3))

    @property
    def per_commit(self) -> float:
        return float(self._rates[0])

    @property
    def per_touch(self) -> Array:
        return np.asarray(self._rates[2:])

    def chance(self) -> Array:
        return np.asarray((self._opportunities @ self._rates) * (self._duration @ self._time_to_fix.shares))

    def learn(self, p_break: Array) -> Array:
        """Returns the expected number of breaks of each duration."""
        breaks = p_break @ normalised(self._opportunities * self._rates)
        exposure = self._exposure @ self._time_to_fix.shares
        self._rates = np.maximum((breaks + self._prior[:, 0]) / (exposure + self._prior[:, 1]), TINY)
        return np.asarray(p_break @ normalised(self._duration * self._time_to_fix.shares) / self._seen)


def runs_of_groups(history: History, cohorts: Cohorts) -> Array:
    """A group ran about as often as its busiest test."""
    groups = int(cohorts.group_of_test.max()) + 1
    return extreme_by(np.maximum, cohorts.group_of_test, history.tests["steps"].to_numpy(), groups)


def _mean_survival(commits: Array) -> Array:
    """The chance that a break by any one of so many commits in a row is still there at the last of them."""
    return np.asarray((1 - _SURVIVAL ** commits[:, None]) * _MEAN_COMMITS / commits[:, None])
