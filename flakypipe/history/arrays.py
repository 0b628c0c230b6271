"""Provide the array type, and operations on groups of rows."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Array = NDArray[Any]

TINY = 1e-300


def pair(high: Array, low: Array) -> Array:
    """Pack two non-negative numbers into one sortable key, with `low` in the lower 32 bits."""
    return np.asarray((high.astype(np.int64, copy=False) << 32) | low.astype(np.int64, copy=False))


def high_of(pairs: Array) -> Array:
    return pairs >> 32


def low_of(pairs: Array) -> Array:
    return pairs & 0xFFFFFFFF


def number_pairs(high: Array, low: Array) -> Array:
    """Number the distinct pairs from 0, in order, and return each row's number."""
    return np.unique(pair(high, low), return_inverse=True)[1]


def sum_by(group: Array, values: Array, groups: int) -> Array:
    """Add up the rows of `values` in each group."""
    if values.ndim == 1:
        return np.bincount(group, values, groups).astype(float)
    from scipy.sparse import csr_array  # The CI side has no SciPy.

    members = csr_array((np.ones(len(group), values.dtype), (group, np.arange(len(group)))), (groups, len(group)))
    return np.asarray(members @ values)


def extreme_by(pick: np.ufunc, group: Array, values: Array, groups: int) -> Array:
    """Return the `np.minimum` or `np.maximum` of each group, or 0 for an empty group."""
    extremes = np.zeros(groups, values.dtype)
    extremes[group] = values
    pick.at(extremes, group, values)
    return extremes


def best_by(group: Array, score: Array) -> Array:
    """Return the row with the highest score in each group; the last wins a tie. Groups are numbered in row order."""
    groups = int(group[-1]) + 1 if len(group) else 0
    rows = np.flatnonzero(score >= extreme_by(np.maximum, group, score, groups)[group] - 1e-9)
    return extreme_by(np.maximum, group[rows], rows, groups)


def expand_ranges(start: Array, stop: Array) -> tuple[Array, Array]:
    """Expand ranges into two arrays: the index of the range, and each number in that range."""
    sizes = np.maximum(stop - start, 0)
    row = np.repeat(np.arange(len(sizes)), sizes)
    return row, start[row] + np.arange(len(row)) - (np.cumsum(sizes) - sizes)[row]


def look_up(keys: Array, values: Array, wanted: Array, missing: float = 0) -> Array:
    """Return the value of each wanted key, or `missing`. `keys` must be sorted."""
    if not len(keys):
        return np.full((len(wanted), *values.shape[1:]), missing, values.dtype)
    at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    found = values[at]
    found[keys[at] != wanted] = missing
    return np.asarray(found)


def distinct_rows(rows: "pd.DataFrame") -> tuple["pd.DataFrame", Array]:
    """Return the distinct rows, and each row's index among them."""
    kind = rows.groupby(list(rows.columns), sort=False).ngroup().to_numpy()
    return rows.iloc[np.unique(kind, return_index=True)[1]], kind


def normalised(weights: Array) -> Array:
    return np.asarray(weights / np.maximum(weights.sum(axis=-1, keepdims=True), TINY))
