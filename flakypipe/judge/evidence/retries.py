"""Weigh retries. A break fails every attempt on a commit, an outage most of them, and a flake few."""

from dataclasses import dataclass

import numpy as np

from flakypipe.history.arrays import Array, pair
from flakypipe.judge.episodes import Episodes
from flakypipe.judge.evidence import Evidence, Likelihoods
from flakypipe.judge.priors import OwnFlakePriors

MOST_REPEATS = 20


@dataclass
class Retries(Evidence):
    """Retries are weighed here only for events. An own flake's depend on its rate, so `OwnFlakes` weighs those."""

    def __post_init__(self) -> None:
        episodes = self.episodes
        # An outage's tests are retried together, so episodes whose retries went the same way are one observation.
        courses = pair(self.levels[-1].of_episode, 2 * episodes.repeats + episodes.is_flaky)
        _, course, alike = np.unique(courses, return_inverse=True, return_counts=True)
        self._if_outage = chance_of_retries(episodes, self.priors.outages.retry_fails) ** (1 / alike[course])

    def weigh(self, p_own: Array, _p_flake: Array) -> Likelihoods:
        episodes = self.episodes
        return Likelihoods(
            if_break=~episodes.is_flaky,
            if_shared_flake=chance_of_retries(episodes, flake_retry_fails(episodes, p_own, self.priors.own)),
            if_outage=self._if_outage,
        )


def flake_retry_fails(episodes: Episodes, p_own: Array, priors: OwnFlakePriors) -> float:
    """Estimate the chance that the retry of a flake fails too."""
    failed = p_own @ episodes.repeats.clip(max=MOST_REPEATS)
    return float((failed + priors.weight * priors.retry_fails) / (failed + p_own @ episodes.is_flaky + priors.weight))


def chance_of_retries(episodes: Episodes, retry_fails: Array | float, rows: Array | slice = slice(None)) -> Array:
    """Return the chance of what the retries showed, if each fails with the given chance."""
    repeats = episodes.repeats[rows].clip(max=MOST_REPEATS)
    return np.asarray(retry_fails**repeats * np.where(episodes.is_flaky[rows], 1 - retry_fails, 1))
