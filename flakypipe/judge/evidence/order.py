"""Recognise polluted tests. They fail every attempt, as broken tests do, but only in runs with a bad order."""

from dataclasses import dataclass

import numpy as np

from flakypipe.history.arrays import Array, look_up, pair
from flakypipe.judge.evidence import Evidence, Likelihoods


@dataclass
class Order(Evidence):
    """Passing alone proves a flake only after two brief, ended failures, since adding a polluter is a real break."""

    def __post_init__(self) -> None:
        episodes, verdicts = self.episodes, self.history.non_passing
        keys = pair(verdicts["test"].to_numpy(), verdicts["position"].to_numpy())
        self._is_polluted = look_up(keys, verdicts["is_polluted"].to_numpy(), pair(episodes.test, episodes.first))

    def weigh(self, _p_own: Array, _p_flake: Array) -> Likelihoods:
        return Likelihoods(*np.ones((3, len(self.episodes))))

    def proves_flakes(self) -> Array:
        episodes = self.episodes
        has_ended = (episodes.fixed < len(self.history.commits)) & (episodes.length < self.priors.own.surely_broken)
        is_brief = self._is_polluted & has_ended & (episodes.marked_culprit < 0)
        return np.asarray(is_brief & (np.bincount(episodes.test, is_brief)[episodes.test] > 1))

    def remarks(self, _cause: Array) -> Array:
        return np.where(self._is_polluted, "It passed alone, so it depends on the order of the tests. ", "").astype(
            object
        )
