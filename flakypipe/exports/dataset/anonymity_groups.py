"""Put commits in anonymity groups, of which no person wrote more than one in `k`.

Whatever is guessed of a group's authors is then right for at most one in `k` of its commits, even for someone who has
the repository and this code. A split starts as one group, less the commits that its busiest authors have too many of.
Each trait is then shown on as many commits as leave both them and the rest a group.

A bot's commits have no person. They join the groups that people's commits have formed, and count for nothing there: a
reader can often tell which they are.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from flakypipe.exports.dataset.clock import Array


def form_groups(commits: pd.DataFrame, traits: Sequence[str], k: int) -> pd.DataFrame:
    """For each commit that can be hidden, whether each trait may be shown. Earlier rows are preferred."""
    person = pd.factorize(commits["person"])[0]
    splits = (np.flatnonzero(commits["split"] == split) for split in commits["split"].unique())
    groups = [rows[_with_bots(person[rows], k)] for rows in splits]
    kept = np.concatenate([np.empty(0, int), *groups])
    shown = {}
    for trait in traits:
        value, shown[trait] = pd.factorize(commits[trait], sort=True)[0], np.zeros(len(commits), bool)
        parts = [part for group in groups for part in _divide(group, person, value, k)]
        for rows, is_shown in parts:
            shown[trait][rows] = is_shown
        groups = [rows for rows, _ in parts]
    return pd.DataFrame(shown, commits.index).iloc[kept]


def _divide(group: Array, person: Array, value: Array, k: int) -> Iterator[tuple[Array, bool]]:
    """A group for each value that can have one, commonest first, then the rest. A value of -1 is unknown."""
    values, counts = np.unique(value[group], return_counts=True)
    for index in np.argsort(-counts, kind="stable"):
        if values[index] >= 0 and counts[index] >= k:
            leaves = _with_bots(person[group], k, among=value[group] == values[index])
            yield group[leaves], True
            group = group[~leaves]
    yield group, False


def _with_bots(person: Array, k: int, among: Array | None = None) -> Array:
    is_person = person >= 0
    chosen = np.zeros(len(person), bool)
    chosen[is_person] = _largest_group(person[is_person], k, None if among is None else among[is_person])
    joins = ~is_person if among is None else ~is_person & among & chosen.any()
    return np.asarray(chosen | joins)


def _largest_group(person: Array, k: int, among: Array | None = None) -> Array:
    """Which commits make the largest group. If they are picked from `among` some, the others must stay one too."""
    _, person = np.unique(person, return_inverse=True)
    candidates = np.arange(len(person)) if among is None else np.flatnonzero(among)
    written = np.bincount(person)
    available = np.bincount(person[candidates], minlength=len(written))
    chosen = np.zeros(len(person), bool)
    for size in range(len(candidates), k - 1, -1):
        most = np.minimum(available, size // k)
        least = np.zeros_like(most) if among is None else np.maximum(written - (len(person) - size) // k, 0)
        if (least <= most).all() and least.sum() <= size <= most.sum():
            of = person[candidates]
            turn = pd.Series(of).groupby(of).cumcount().to_numpy()
            chosen[candidates[turn < least[of]]] = True
            chosen[candidates[(turn >= least[of]) & (turn < most[of])][: size - least.sum()]] = True
            break
    return chosen
