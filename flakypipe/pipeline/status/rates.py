"""Compute 95% score intervals for rates."""

import numpy as np

from flakypipe.history.arrays import Array

Z_95 = 1.959964
# Sums of doubles differ in their last bits with the order of rows; rounding keeps reruns equal.
DECIMALS = 9


def wilson_interval(hits: Array, trials: Array) -> tuple[Array, Array]:
    """Return the low and high bounds of each rate. With no trials, they are 0 and 1."""
    centre, margin = hits + Z_95**2 / 2, Z_95 * np.sqrt(hits * (trials - hits) / np.maximum(trials, 1) + Z_95**2 / 4)
    low, high = (centre - margin) / (trials + Z_95**2), (centre + margin) / (trials + Z_95**2)
    return np.where(hits > 0, low, 0.0), np.where(hits < trials, high, 1.0)
