"""Model a test that flakes by itself, and a group of tests that flake together. Rates come from a fixed grid."""

import numpy as np
from scipy.special import softmax

from flakypipe.history.arrays import TINY, Array, normalised, sum_by
from flakypipe.judge.breaks import runs_of_groups
from flakypipe.judge.cohorts import Cohorts
from flakypipe.judge.episodes import Episodes
from flakypipe.judge.evidence.retries import MOST_REPEATS, chance_of_retries, flake_retry_fails
from flakypipe.judge.history import History
from flakypipe.judge.priors import OwnFlakePriors, SharedFlakePriors


def given_the_others(log_start: Array, owner: Array, likelihood: Array) -> tuple[Array, Array]:
    """Apply Bayes' rule to the episodes of each owner, which is a test or a group.

    Return the belief in each state given the owner's *other* episodes, by episode; and given all of them, by owner.
    """
    given_all = softmax(log_start + sum_by(owner, np.log(likelihood), len(log_start)), axis=1)
    return normalised(given_all[owner] / likelihood), given_all


def is_too_long_for_a_flake(episodes: Episodes, p_own: Array, priors: OwnFlakePriors) -> Array:
    """Say which episodes are too long to be flakes, judging only by how often the test has brief flakes."""
    length, longest = episodes.length, priors.surely_broken - 1

    def flakes_of(fewest: int, most: int) -> Array:
        return np.bincount(episodes.test, p_own * (length >= fewest) * (length <= most))[episodes.test]

    # In a geometric law, each length is `goes_on` times as common as the one before. Few flakes give a low estimate.
    goes_on = (flakes_of(2, longest) / (flakes_of(1, longest - 1) + longest)).clip(max=1)
    return np.asarray((length > longest) & (flakes_of(1, longest) * goes_on ** (length - 1) < priors.by_chance))


class OwnFlakes:
    """A test's state is its flake rate and its stickiness: the chance that a flake carries over into the next run."""

    def __init__(self, history: History, episodes: Episodes, cases: Cohorts, priors: OwnFlakePriors) -> None:
        self._episodes, self._priors = episodes, priors
        self._is_fixed = episodes.fixed < len(history.commits)
        self._rate_shares, self._kind_shares = np.array(priors.rate_shares), np.array(priors.kind_shares)
        self._stickiness, self._retry_fails = np.array(priors.stickiness), priors.retry_fails
        self._rate = np.repeat(priors.rates, len(priors.kind_shares))

        # The pass that ends a failure is part of it, and no further chance to flake.
        steps, spans = history.tests["steps"].to_numpy(), episodes.length + (self._is_fixed & ~episodes.is_flaky)
        clean, log_of_a_pass = (
            np.maximum(steps - np.bincount(episodes.test, spans, len(steps)), 0),
            np.log1p(-self._rate),
        )
        tests, self._test = np.unique(episodes.test, return_inverse=True)
        failing_cases, self._case = np.unique(cases.group_of_test[episodes.test], return_inverse=True)
        self._log_of_case = np.outer(np.bincount(cases.group_of_test, clean)[failing_cases], log_of_a_pass)
        # On a pull request the change itself may be at fault, so the rate there has a floor.
        side_rate, side = self._rate + priors.rates[1], history.tests.iloc[tests]
        self._log_of_test = (
            np.outer(clean[tests], log_of_a_pass)
            + np.outer(side["off_history_flakes"], np.log(side_rate))
            + np.outer(side["off_history_passes"] - side["off_history_flakes"], np.log1p(-side_rate))
        )
        # Tests that never failed differ only in their number of runs.
        runs, self._steady_tests = np.unique(np.delete(clean, tests), return_counts=True)
        self._log_of_steady, self._steady_tests = np.outer(runs, log_of_a_pass), self._steady_tests * (runs > 0)

        # Episodes of equal shape have equal likelihoods, and there are few shapes.
        shapes = (episodes.length * 2 + self._is_fixed) * 2 + episodes.is_flaky
        shapes = shapes * (MOST_REPEATS + 1) + episodes.repeats.clip(max=MOST_REPEATS).astype(np.int64)
        _, self._example, self._shape = np.unique(shapes, return_index=True, return_inverse=True)
        other_causes = np.where(episodes.is_flaky, 1e-12, 1e-4 / episodes.length**2.0)
        self._update(self._likelihood() + other_causes[:, None])

    def learn(self, p_own: Array, p_other: Array) -> None:
        """Update the model from each episode's probability of being an own flake, and of having another cause."""
        as_own = self._likelihood() * (p_own / self.chance)[:, None]
        self._retry_fails = flake_retry_fails(self._episodes, p_own, self._priors)
        self._learn_stickiness(self._given_others * as_own)
        tests_by_rate = self._tests_by_state.reshape(len(self._rate_shares), -1).sum(axis=1)
        self._rate_shares = normalised(tests_by_rate + self._prior_counts(self._priors.rate_shares))
        self._update(as_own + np.maximum(p_other, 1e-12)[:, None])

    def share_mostly_failing(self) -> Array:
        """Return how much of each episode's chance comes from the test failing most of the time."""
        states = (self._rate == self._rate[-1]) & self._priors.mostly_failing_is_broken
        return np.asarray((self._given_others[:, states] * self._likelihood()[:, states]).sum(axis=1) / self.chance)

    def _update(self, likelihood: Array) -> None:
        log_prior = np.log(np.outer(self._rate_shares, self._kind_shares).ravel())
        given_test, of_tests = given_the_others(log_prior + self._log_of_test, self._test, likelihood)
        given_case, _ = given_the_others(log_prior + self._log_of_case, self._case, likelihood)
        self._given_others = given_test + self._priors.weight_of_case * (given_case - given_test)
        of_steady = normalised(np.exp(log_prior + self._log_of_steady))
        self._tests_by_state = of_tests.sum(axis=0) + self._steady_tests @ of_steady
        # This is the chance of each episode as an own flake, judging by the test's other episodes.
        self.chance = np.maximum(np.einsum("es,es->e", self._given_others, self._likelihood()), 1e-100)

    def _prior_counts(self, shares: tuple[float, ...]) -> Array:
        return np.multiply(self._priors.weight, shares)

    def _state_stickiness(self) -> Array:
        stickiness = np.tile(self._stickiness, (len(self._rate_shares), 1))
        stickiness[-2] = self._priors.stickiness_of_the_worst
        return stickiness.ravel()

    def _likelihood(self) -> Array:
        episodes, rows = self._episodes, self._example[:, None]
        goes_on = self._rate + (1 - self._rate) * self._state_stickiness()
        over_commits = self._rate * goes_on ** (episodes.length[rows] - 1) * (1 - goes_on * self._is_fixed[rows])
        retry_fails = np.maximum(self._retry_fails, self._rate)
        return np.asarray((over_commits * chance_of_retries(episodes, retry_fails, rows))[self._shape])

    def _learn_stickiness(self, posterior: Array) -> None:
        episodes, priors = self._episodes, self._priors
        went_on, ended, flakes = np.stack([episodes.length - 1, self._is_fixed, np.ones(len(episodes))]) @ posterior
        stickiness = self._state_stickiness()
        stuck = went_on * stickiness / (self._rate + (1 - self._rate) * stickiness)
        stuck, chances, flakes = (
            count.reshape(len(self._rate_shares), -1)[:-2].sum(axis=0) for count in (stuck, went_on + ended, flakes)
        )
        self._stickiness = (stuck + self._prior_counts(priors.stickiness)) / (chances + priors.weight)
        self._kind_shares = normalised(flakes + self._prior_counts(priors.kind_shares))


class SharedFlakes:
    """A shared flake hits several tests of a group at once, as when their fixture fails now and then."""

    def __init__(self, history: History, cohorts: Cohorts, priors: SharedFlakePriors) -> None:
        self._priors, self._rates, self._size = priors, np.array(priors.rates), len(cohorts)
        self._rows = rows = np.flatnonzero((cohorts.episodes >= 2) & (cohorts.length <= priors.longest))
        self._occurrences = cohorts.length[rows] + cohorts.variants[rows] - 1
        self._group, self._shares = cohorts.group[rows], np.array(priors.rate_shares)
        self._log_of_runs = np.outer(runs_of_groups(history, cohorts), np.log1p(-self._rates))
        # A group of one test cannot flake together, and so says nothing of how many groups do.
        self._has_several = np.bincount(cohorts.group_of_test) >= 2
        self._update(np.ones((len(rows), len(self._rates))))

    def chance(self) -> Array:
        chance = np.zeros(self._size)
        chance[self._rows] = self._rate**self._occurrences
        return chance

    def learn(self, p_shared: Array) -> None:
        p_shared = p_shared[self._rows].clip(max=1 - 1e-9)
        self._update((1 - p_shared)[:, None] + np.outer(p_shared / self._rate, self._rates))

    def _update(self, likelihood: Array) -> None:
        given_others, of_groups = given_the_others(np.log(self._shares) + self._log_of_runs, self._group, likelihood)
        prior_counts = np.multiply(self._priors.weight, self._priors.rate_shares)
        self._shares = normalised(of_groups[self._has_several].sum(axis=0) + prior_counts)
        self._rate = np.maximum(given_others @ self._rates, TINY**0.1)
