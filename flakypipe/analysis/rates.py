"""95% score intervals, as Spark expressions."""

from pyspark.sql import Column
from pyspark.sql import functions as F

_Z = 1.959964


def rounded(value: Column) -> Column:
    """Sums of doubles differ in their last bits with the order of rows; rounding keeps reruns equal."""
    return F.round(value, 9)


def poisson_interval(events: Column, exposure: Column) -> tuple[Column, Column]:
    centre, margin = events + _Z**2 / 2, _Z * F.sqrt(events + _Z**2 / 4)
    return rounded(F.greatest(centre - margin, F.lit(0.0)) / exposure), rounded((centre + margin) / exposure)


def wilson_interval(hits: Column, trials: Column) -> tuple[Column, Column]:
    """From 0 to 1 where there are no trials."""
    centre, margin = hits + _Z**2 / 2, _Z * F.sqrt(hits * (trials - hits) / F.greatest(trials, F.lit(1)) + _Z**2 / 4)
    low = F.when(hits > 0, (centre - margin) / (trials + _Z**2)).otherwise(0.0)
    return low, F.when(hits < trials, (centre + margin) / (trials + _Z**2)).otherwise(1.0)
