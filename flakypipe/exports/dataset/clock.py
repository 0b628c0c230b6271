"""Count the events that a test, commit or other numbered thing had before a given time.

A stamp packs the thing's number above the time in seconds, so that one sorted array holds every thing's events in
order and a binary search finds how many came before a moment.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flakypipe.history.arrays import Array

_TIME_BITS = 32


def seconds(times: "pd.Series[Any]") -> Array:
    return times.to_numpy("datetime64[us]").astype("datetime64[s]").astype(np.int64)


def stamps(things: ArrayLike, times: ArrayLike) -> Array:
    packed: Array = np.asarray(things, np.int64) << _TIME_BITS | np.clip(np.asarray(times, np.int64), 0, 2**32 - 1)
    return packed


class EventTimes:
    """The times of each thing's events, such as each test's failures."""

    def __init__(self, things: ArrayLike, times: ArrayLike) -> None:
        self.stamps = np.sort(stamps(things, times))

    def index(self, things: ArrayLike, times: ArrayLike) -> Array:
        """Return the index of each thing's first event at or after the time."""
        return np.searchsorted(self.stamps, stamps(things, times))

    def between(self, things: ArrayLike, start: ArrayLike, end: ArrayLike) -> Array:
        """Count each thing's events from `start` up to, but not including, `end`."""
        counts: Array = self.index(things, end) - self.index(things, start)
        return counts


class RunningCount:
    """A running count tallies events too many to keep, at stamps given in advance. Only differences are meaningful."""

    def __init__(self, *asked: Array) -> None:
        self._asked = np.unique(np.concatenate(asked))
        self._counts = np.zeros(len(self._asked) + 1, np.int64)

    def add(self, events: Array) -> None:
        np.add.at(self._counts, np.searchsorted(self._asked, events, "right"), 1)

    def before(self, asked: Array) -> Array:
        return np.cumsum(self._counts)[np.searchsorted(self._asked, asked)]
