"""Decide which commits a shareable export holds, and what it tells of each.

Whatever is guessed of a crowd's authors is then right for at most one in `k` of its commits, even for someone who has
the repository and this code. A split starts as one crowd, less the commits that its busiest authors have too many of.
Each trait is then shown on as many commits as leave both them and the rest a crowd.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.exports.dataset.clock import Array
from flakypipe.tables.dataset import RARE, TRAIT_NAMES


def form_crowds(commits: pd.DataFrame, traits: Sequence[str], k: int) -> pd.DataFrame:
    """For each commit that can be hidden, whether each trait may be shown. Earlier rows are preferred."""
    person = pd.factorize(commits["person"])[0]
    splits = (np.flatnonzero(commits["split"] == split) for split in commits["split"].unique())
    crowds = [rows[_largest_crowd(person[rows], k)] for rows in splits]
    kept = np.concatenate([np.empty(0, int), *crowds])
    shown = {}
    for trait in traits:
        value, shown[trait] = pd.factorize(commits[trait], sort=True)[0], np.zeros(len(commits), bool)
        parts = [part for crowd in crowds for part in _divide(crowd, person, value, k)]
        for rows, is_shown in parts:
            shown[trait][rows] = is_shown
        crowds = [rows for rows, _ in parts]
    return pd.DataFrame(shown, commits.index).iloc[kept]


def _divide(crowd: Array, person: Array, value: Array, k: int) -> Iterator[tuple[Array, bool]]:
    """A crowd for each value that can have one, commonest first, then the rest. A value of -1 is unknown."""
    values, counts = np.unique(value[crowd], return_counts=True)
    for index in np.argsort(-counts, kind="stable"):
        if values[index] >= 0 and counts[index] >= k:
            leaves = _largest_crowd(person[crowd], k, among=value[crowd] == values[index])
            yield crowd[leaves], True
            crowd = crowd[~leaves]
    yield crowd, False


def _largest_crowd(person: Array, k: int, among: Array | None = None) -> Array:
    """Which commits make the largest crowd. If they are picked from `among` some, the others must stay one too."""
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


# An author's pool is that of the highest of these that their earlier commits reach.
_POOLS = (0, 10)
# A bot counts as this many people in turn, so its commits can fill a crowd.
_PEOPLE_PER_BOT = 100


@dataclass(frozen=True)
class Hidden:
    commits: pd.DataFrame
    # False where no crowd can be formed, and so no trait is shown.
    has_crowds: bool
    notices: list[str]


def hide_authors(commits: pd.DataFrame, settings: Settings) -> Hidden:
    """`commits` is the whole history in order, each with its `author`."""
    k, author = settings.dataset_min_authors, commits["author"]
    earlier = commits.groupby("author").cumcount()
    coarse = commits.assign(
        files=band(commits["files"]),
        extensions=pd.Series(list(_pooled_extensions(commits, k)), commits.index, object),
        author_pool=np.searchsorted(_POOLS, earlier, "right").astype(str),
        person=author.mask(author.isin(settings.dataset_bots), author + (earlier % _PEOPLE_PER_BOT).astype(str)),
    ).dropna(subset="split")

    # This order is unknown to those without the warehouse, yet the same each night: new draws would add up.
    known = coarse.dropna(subset="author")
    lots = [hashlib.sha256(f"{row.author}{row.commit}".encode()).hexdigest() for row in known.itertuples()]
    shown = form_crowds(known.iloc[np.argsort(lots)], TRAIT_NAMES, k)
    if shown.empty or not settings.dataset_commit_traits:
        lack = f"No split has {k} known authors" if len(known) else "No author is known"
        cause = lack if settings.dataset_commit_traits else "The setting dataset_commit_traits is off"
        notice = (
            f"{cause}, so the export tells nothing of a commit but its split. Anyone with the repository can still "
            f"guess that a split's busiest author wrote a commit, and may be right more often than 1 in {k}."
        )
        return Hidden(coarse.assign(**dict.fromkeys(TRAIT_NAMES)), False, [notice])

    kept = coarse.loc[shown.index]
    notices = []
    if unknown := len(coarse) - len(known):
        notices.append(f"Left out {counted(unknown, 'commit')} of {len(coarse):,} whose author is unknown or erased.")
    if surplus := len(known) - len(kept):
        notices.append(
            f"Left out {counted(surplus, 'commit')} of {len(coarse):,}, so that no author has more than 1 in {k} of "
            "a split. To keep more, list any bots in the setting dataset_bots, or turn dataset_commit_traits off."
        )
    return Hidden(kept.assign(**{name: kept[name].where(shown[name]) for name in TRAIT_NAMES}), True, notices)


def band(values: "pd.Series[float]") -> "pd.Series[float]":
    """The power of two at or below each value. Zero and null stay as they are."""
    numbers = values.astype(float).to_numpy()
    return pd.Series(np.where(numbers > 0, np.ldexp(0.5, np.frexp(numbers)[1]), numbers), values.index)


def _pooled_extensions(commits: pd.DataFrame, k: int) -> Iterator[str | None]:
    """An extension is rare until `k` authors have used it."""
    users: dict[str, set[str]] = defaultdict(set)
    for author, extensions in zip(commits["author"], commits["extension_set"], strict=True):
        if not isinstance(extensions, frozenset) or not isinstance(author, str):
            yield None
            continue
        for extension in extensions:
            users[extension].add(author)
        yield ",".join(sorted({each if len(users[each]) >= k and "," not in each else RARE for each in extensions}))
