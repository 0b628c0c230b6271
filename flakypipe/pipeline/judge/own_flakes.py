"""The first explanation of an episode: the test flaked by itself."""

import numpy as np

from flakypipe.history.arrays import Array, normalised
from flakypipe.pipeline.judge.cohorts import Cohorts
from flakypipe.pipeline.judge.episodes import Episodes
from flakypipe.pipeline.judge.flake_rates import FlakeRates, Tracks
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.priors import OwnFlakePriors

_MOST_REPEATS = 20
# A case's episodes are taken one after another, which would stall on a mass failure of generated parameters.
_MOST_POOLED = 2000


class OwnFlakes:
    """A state is a rate and a kind."""

    def __init__(self, history: History, episodes: Episodes, cases: Cohorts, priors: OwnFlakePriors) -> None:
        self._episodes, self._priors = episodes, priors
        self._is_fixed = episodes.fixed < len(history.commits)
        self._rate_shares, self._kind_shares = np.array(priors.rate_shares), np.array(priors.kind_shares)
        self._stickiness, self.retry_fails = np.array(priors.stickiness), priors.retry_fails
        self._rate = np.repeat(priors.rates, len(priors.kind_shares))

        steps = history.tests["steps"].to_numpy()
        # The pass that ends a failure is part of it, and no further chance to flake.
        spans = episodes.length + (self._is_fixed & ~episodes.is_flaky)
        failed_before = np.cumsum(spans) - spans
        failed_before -= failed_before[np.searchsorted(episodes.test, episodes.test)]
        clean = np.maximum(steps - np.bincount(episodes.test, spans, len(steps)), 0)
        self._tracks = Tracks(episodes.test, episodes.first, episodes.steps_before - failed_before, clean)
        self._case_tracks = None
        if cases.group_of_test.max() + 1 < len(steps):
            case, clean_so_far = cases.group[cases.of_episode], cases.passes_before[cases.of_episode]
            self._pooled = rows = np.flatnonzero(np.bincount(case)[case] <= _MOST_POOLED)
            clean_in_all = np.bincount(cases.group_of_test, clean)
            self._case_tracks = Tracks(case[rows], episodes.first[rows], clean_so_far[rows], clean_in_all)
        tests = self._tracks.owners
        side_steps, side_flakes = (
            history.tests[name].to_numpy()[tests, None] for name in ("side_steps", "side_flakes")
        )
        # The change under review may itself be at fault, hence the floor under the rate.
        side_rate = self._rate + priors.rates[1]
        side = side_flakes * np.log(side_rate) + (side_steps - side_flakes) * np.log1p(-side_rate)
        self._side_evidence = np.exp(side - side.max(axis=1, keepdims=True))

        # Episodes of equal shape have equal likelihoods, and there are few shapes.
        shapes = (episodes.length * 2 + self._is_fixed) * 2 + episodes.is_flaky
        shapes = shapes * (_MOST_REPEATS + 1) + episodes.repeats.clip(max=_MOST_REPEATS).astype(np.int64)
        _, self._example, self._shape = np.unique(shapes, return_index=True, return_inverse=True)
        other_causes = np.where(episodes.is_flaky, 1e-12, 1e-4 / episodes.length**2.0)
        self._update(self._likelihood() + other_causes[:, None])

    def learn(self, p_own: Array, p_other: Array) -> None:
        """Take in how likely each episode is, all things considered, to be an own flake."""
        as_own = self._likelihood() * (p_own / self.chance)[:, None]
        self._learn_repetition(self._given_others * as_own, p_own)
        states = self._states_now.sum(axis=0) + self._rate_model.total_of_spotless(self._tracks.spotless_runs)
        self._rate_shares = normalised(
            states.reshape(len(self._rate_shares), -1).sum(axis=1) + self._prior_counts(self._priors.rate_shares)
        )
        self._update(as_own + np.maximum(p_other, 1e-12)[:, None])

    def _update(self, likelihood: Array) -> None:
        self._rate_model = FlakeRates(
            self._rate, np.outer(self._rate_shares, self._kind_shares).ravel(), self._priors.rate_changes
        )
        start = normalised(self._rate_model.prior * self._side_evidence)
        self._given_others, self._states_now = self._rate_model.beliefs(self._tracks, likelihood, start)
        if self._case_tracks:
            given_case, _ = self._rate_model.beliefs(self._case_tracks, likelihood[self._pooled])
            self._given_others[self._pooled] += self._priors.weight_of_case * (
                given_case - self._given_others[self._pooled]
            )
        # The chance of each episode as an own flake, judging by the test's other episodes.
        self.chance = np.maximum(np.einsum("es,es->e", self._given_others, self._likelihood()), 1e-100)

    def share_mostly_failing(self) -> Array:
        """How much of each episode's chance comes from the test failing most of the time."""
        states = (self._rate == self._rate[-1]) & self._priors.mostly_failing_is_broken
        return np.asarray((self._given_others[:, states] * self._likelihood()[:, states]).sum(axis=1) / self.chance)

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
        retry_fails = np.maximum(self.retry_fails, self._rate)
        return np.asarray((over_commits * chance_of_retries(episodes, retry_fails, rows))[self._shape])

    def _learn_repetition(self, posterior: Array, p_own: Array) -> None:
        episodes, priors = self._episodes, self._priors
        repeats = p_own @ episodes.repeats.clip(max=_MOST_REPEATS)
        retries = repeats + p_own @ episodes.is_flaky
        self.retry_fails = (repeats + priors.weight * priors.retry_fails) / (retries + priors.weight)

        went_on, ended, flakes = np.stack([episodes.length - 1, self._is_fixed, np.ones(len(episodes))]) @ posterior
        stickiness = self._state_stickiness()
        stuck = went_on * stickiness / (self._rate + (1 - self._rate) * stickiness)
        stuck, chances, flakes = (
            count.reshape(len(self._rate_shares), -1)[:-2].sum(axis=0) for count in (stuck, went_on + ended, flakes)
        )
        self._stickiness = ((stuck + self._prior_counts(priors.stickiness)) / (chances + priors.weight)).clip(
            max=priors.most_stickiness
        )
        self._kind_shares = normalised(flakes + self._prior_counts(priors.kind_shares))


def chance_of_retries(episodes: Episodes, retry_fails: Array | float, rows: Array | slice = slice(None)) -> Array:
    """The chance of what the retries showed, if each fails with the given chance."""
    repeats = episodes.repeats[rows].clip(max=_MOST_REPEATS)
    return np.asarray(retry_fails**repeats * np.where(episodes.is_flaky[rows], 1 - retry_fails, 1))
