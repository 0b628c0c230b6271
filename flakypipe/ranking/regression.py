"""The chance that a test really fails at its next run, as logistic models whose weights are plain data."""

from dataclasses import dataclass

import numpy as np

from flakypipe.core.arrow import Floats
from flakypipe.ranking.features import Features

INTERCEPT = "intercept"
Weights = dict[str, float]


@dataclass(frozen=True)
class Model:
    # For a passing test, when the changed paths are known and when they are not.
    breaking_by_change: Weights
    breaking: Weights
    staying_broken: Weights

    def of_passing(self, knows_paths: bool) -> Weights:
        return self.breaking_by_change if knows_paths else self.breaking

    def p_failure(self, features: Features, knows_paths: bool) -> Floats:
        log_odds = weigh(self.of_passing(knows_paths), features)
        failing = np.flatnonzero(features["streak"])
        log_odds[failing] = weigh(self.staying_broken, {name: values[failing] for name, values in features.items()})
        return probability(log_odds)


_OF_THE_PAST: Weights = {
    "new": 2,
    "breaks": 0.5,
    "flakes": 0.2,
    "recent_failures": 0.2,
    "neighbours_breaks": 0.3,
    "nearby_churn": 0.2,
    "commits_since_run": 0.2,
}
_OF_THE_CHANGE: Weights = {
    "broken_by_file": 0.3,
    "broken_by_folder": 0.5,
    "neighbours_broken_by_folder": 0.5,
    "name_nearness": 4,
    "folder_nearness": 2,
    "edited": 1,
}

# Stands in until there are breaks to learn from, and is where training starts from after that.
HEURISTIC = Model(
    breaking_by_change={INTERCEPT: -8} | _OF_THE_PAST | _OF_THE_CHANGE,
    breaking={INTERCEPT: -7} | _OF_THE_PAST,
    staying_broken={INTERCEPT: -1, "streak": 1, "flakes": -0.2},
)


def weigh(weights: Weights, features: Features) -> Floats:
    log_odds = np.full(len(features["streak"]), weights[INTERCEPT], float)
    for name, values in features.items():
        if weight := weights.get(name):
            log_odds += weight * values
    return log_odds


def probability(log_odds: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))
    return chance
