"""95% score intervals."""

import numpy as np

from flakypipe.history.arrays import Array

_Z = 1.959964
# Sums of doubles differ in their last bits with the order of rows; rounding keeps reruns equal.
DECIMALS = 9


def poisson_interval(events: Array, exposure: Array) -> tuple[Array, Array]:
    centre, margin = events + _Z**2 / 2, _Z * np.sqrt(events + _Z**2 / 4)
    return ((centre - margin).clip(0) / exposure).round(DECIMALS), ((centre + margin) / exposure).round(DECIMALS)


def wilson_interval(hits: Array, trials: Array) -> tuple[Array, Array]:
    """From 0 to 1 where there are no trials."""
    centre, margin = hits + _Z**2 / 2, _Z * np.sqrt(hits * (trials - hits) / np.maximum(trials, 1) + _Z**2 / 4)
    low, high = (centre - margin) / (trials + _Z**2), (centre + margin) / (trials + _Z**2)
    return np.where(hits > 0, low, 0.0), np.where(hits < trials, high, 1.0)
