"""Decide which commits a shareable export holds, and what it tells of each."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flakypipe.config import Settings
from flakypipe.dataset.crowds import form_crowds
from flakypipe.model.text import counted
from flakypipe.tables.dataset import RARE, TRAIT_NAMES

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
