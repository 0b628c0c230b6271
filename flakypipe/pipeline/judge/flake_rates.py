"""A hidden Markov model of how often something flakes: a test by itself, or a group of tests together.

The hidden state is a flake rate from a fixed grid, and now and then it is drawn anew. Clean runs are crossed in one
step, so the work grows with the episodes and not with the runs.
"""

import numpy as np

from flakypipe.history.arrays import TINY, Array, normalised


class Tracks:
    """The episodes of each owner in order, with the clean runs between them."""

    def __init__(self, owner: Array, position: Array, clean_so_far: Array, clean_in_all: Array) -> None:
        """The first three are by episode; the last is by owner, including owners with no episode."""
        self.owners, self.owner = np.unique(owner, return_inverse=True)
        self.spotless_runs = np.delete(clean_in_all, self.owners)
        order = np.lexsort((position, owner))
        rank = np.arange(len(owner)) - np.searchsorted(owner[order], owner[order])
        # Every owner's first episode, then every second, and so on.
        self.rounds = np.split(order[np.argsort(rank, kind="stable")], np.cumsum(np.bincount(rank))[:-1])
        self.clean_before = np.zeros(len(owner))
        self.clean_before[order] = np.maximum(clean_so_far[order] - (rank > 0) * np.roll(clean_so_far[order], 1), 0)
        counted = np.bincount(self.owner, self.clean_before)
        self.clean_after = np.maximum(clean_in_all[self.owners] - counted, 0)


class FlakeRates:
    def __init__(self, rates: Array, prior: Array, change: float) -> None:
        """`change` is the chance per run that the rate is drawn anew."""
        self.prior = prior
        # One clean run is the matrix diag(1 - rates) @ (stay or redraw). This scaling makes it symmetric.
        scale, joint = np.sqrt(prior / (1 - rates)), np.sqrt(prior * (1 - rates))
        values, vectors = np.linalg.eigh((1 - change) * np.diag(1 - rates) + change * np.outer(joint, joint))
        self._log_values = np.log(values / values.max())
        self._into, self._out_of = vectors / scale[:, None], vectors.T * scale

    def after_clean_runs(self, belief: Array, runs: Array) -> Array:
        return _positive((belief @ self._into * np.exp(np.outer(runs, self._log_values))) @ self._out_of)

    def _before_clean_runs(self, likelihood: Array, runs: Array) -> Array:
        return _positive((likelihood @ self._out_of.T * np.exp(np.outer(runs, self._log_values))) @ self._into.T)

    def beliefs(self, tracks: Tracks, likelihood: Array, start: Array | None = None) -> tuple[Array, Array]:
        """The state at each episode given all the owner's *other* episodes, and each owner's state now.

        `likelihood` is by episode and state. `start` is each owner's belief before its first run.
        """
        owners = len(tracks.clean_after)
        forward = np.tile(self.prior, (owners, 1)) if start is None else start.copy()
        given_others = np.empty_like(likelihood)
        for rows in tracks.rounds:
            owner = tracks.owner[rows]
            given_others[rows] = belief = self.after_clean_runs(forward[owner], tracks.clean_before[rows])
            forward[owner] = normalised(belief * likelihood[rows])
        backward = self._before_clean_runs(np.ones_like(forward), tracks.clean_after)
        for rows in reversed(tracks.rounds):
            owner = tracks.owner[rows]
            later = backward[owner]
            given_others[rows] *= later
            backward[owner] = self._before_clean_runs(normalised(later * likelihood[rows]), tracks.clean_before[rows])
        return normalised(given_others), self.after_clean_runs(forward, tracks.clean_after)

    def total_of_spotless(self, runs: Array) -> Array:
        """The summed states of owners that have had nothing but clean runs."""
        distinct, owners = np.unique(runs[runs > 0], return_counts=True)
        return np.asarray(owners @ self.after_clean_runs(self.prior[None, :], distinct))


def _positive(weights: Array) -> Array:
    """Rounding can leave a state that is all but impossible slightly below zero."""
    return normalised(np.maximum(weights, TINY**0.1))
