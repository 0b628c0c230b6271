"""Decide which commits a shareable export holds, and what it tells of each."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.exports.dataset.anonymity_groups import form_groups
from flakypipe.tables.dataset import RARE, SPLITS, TRAIT_NAMES

# An author's pool is that of the highest of these that their earlier commits reach.
_POOLS = (0, 10)
_LEAST_KEPT = 0.9


class Linkage(BaseModel):
    """Shares of people's commits whose author is guessed right."""

    # By someone who knows exactly who wrote how many of the commits that look alike.
    with_export: float
    by_busiest_author: float


@dataclass(frozen=True)
class Hidden:
    commits: pd.DataFrame
    # False where no trait is shown.
    has_groups: bool
    notices: list[str]


def hide_authors(commits: pd.DataFrame, settings: Settings) -> Hidden:
    """`commits` is the whole history in order, each with its `author` and `is_by_bot`."""
    k, author = settings.dataset_min_authors, commits["author"]
    is_by_bot = commits["is_by_bot"].eq(True) | author.isin(settings.dataset_bots)
    possible = commits.assign(
        files=band(commits["files"]),
        extensions=pd.Series(list(_pooled_extensions(commits, is_by_bot, k)), commits.index, object),
        author_pool=np.searchsorted(_POOLS, commits.groupby("author").cumcount(), "right").astype(str),
        person=author.mask(is_by_bot),
        is_by_bot=is_by_bot,
    ).dropna(subset="failures")
    coarse = possible.dropna(subset="split")

    # This order is unknown to those without the warehouse, yet the same each night: new draws would add up.
    known = coarse.dropna(subset="author")
    lots = [hashlib.sha256(f"{row.author}{row.commit}".encode()).hexdigest() for row in known.itertuples()]
    shown = form_groups(known.iloc[np.argsort(lots)], TRAIT_NAMES, k)
    kept = coarse.loc[shown.index]
    if cause := _why_no_traits(possible, kept, settings):
        notice = f"{cause}, so the export keeps every commit and tells nothing of one but its split."
        return Hidden(coarse.assign(**dict.fromkeys(TRAIT_NAMES)), False, [notice])

    notices = []
    if unknown := len(coarse) - len(known):
        notices.append(f"Left out {counted(unknown, 'commit')} of {len(coarse):,} whose author is unknown or erased.")
    if surplus := len(known) - len(kept):
        notices.append(
            f"Left out {counted(surplus, 'commit')} of {len(coarse):,}, so that no author has more than 1 in {k} of "
            "a split. To keep them, turn dataset_commit_traits off."
        )
    return Hidden(kept.assign(**{name: kept[name].where(shown[name]) for name in TRAIT_NAMES}), True, notices)


def linkage_of(commits: pd.DataFrame) -> Linkage | None:
    """None if no commit is known to be a person's."""
    people = commits.dropna(subset="person")
    if people.empty:
        return None
    group = people.groupby(["split", *TRAIT_NAMES], dropna=False).ngroup()
    right = people.groupby([group, "person"]).size().groupby(level=0).max().sum()
    busiest = people["person"].value_counts().max()
    return Linkage(with_export=round(right / len(people), 3), by_busiest_author=round(busiest / len(people), 3))


def _why_no_traits(possible: pd.DataFrame, kept: pd.DataFrame, settings: Settings) -> str:
    if not settings.dataset_commit_traits:
        return "The setting dataset_commit_traits is off"
    if possible["author"].isna().all():
        return "No author is known"
    has_every_split = kept.loc[kept["failures"] > 0, "split"].nunique() == len(SPLITS)
    share = min(len(kept) / len(possible), kept["failures"].sum() / possible["failures"].sum())
    if share >= _LEAST_KEPT and has_every_split:
        return ""
    cost = f"{1 - share:.0%} of a task's rows" if share < _LEAST_KEPT else "a split all its failures"
    return f"Hiding each author among {settings.dataset_min_authors} would cost {cost}"


def band(values: "pd.Series[float]") -> "pd.Series[float]":
    """The power of two at or below each value. Zero and null stay as they are."""
    numbers = values.astype(float).to_numpy()
    return pd.Series(np.where(numbers > 0, np.ldexp(0.5, np.frexp(numbers)[1]), numbers), values.index)


def _pooled_extensions(commits: pd.DataFrame, is_by_bot: "pd.Series[bool]", k: int) -> Iterator[str | None]:
    """An extension is rare until `k` people have used it."""
    users: dict[str, set[str]] = defaultdict(set)
    for author, extensions, is_bot in zip(commits["author"], commits["extension_set"], is_by_bot, strict=True):
        if not isinstance(extensions, frozenset) or not isinstance(author, str):
            yield None
            continue
        for extension in () if is_bot else extensions:
            users[extension].add(author)
        yield ",".join(sorted({each if len(users[each]) >= k and "," not in each else RARE for each in extensions}))
