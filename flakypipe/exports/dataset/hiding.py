"""Decide which commits a shareable export holds, and what it reveals about each."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.history.arrays import Array
from flakypipe.ranking.arrays import count_earlier
from flakypipe.tables.dataset import RARE, SPLITS, TRAIT_NAMES

# An author's pool is set by the highest of these thresholds that their number of earlier commits reaches.
_POOLS = (0, 10)
_LEAST_KEPT = 0.9


class Linkage(BaseModel):
    """The shares of people's commits whose author can be guessed correctly."""

    # This guess is by someone who knows exactly who wrote how many of the commits that look alike.
    with_export: float
    by_busiest_author: float


@dataclass(frozen=True)
class Hidden:
    commits: pd.DataFrame
    # `has_groups` is false if no trait is shown.
    has_groups: bool
    notices: list[str]


def hide_authors(commits: pd.DataFrame, settings: Settings) -> Hidden:
    """Choose the commits and traits to show. `commits` is the whole history in order, with `author` and `is_by_bot`."""
    k, author = settings.dataset_min_authors, commits["author"]
    is_by_bot = commits["is_by_bot"].eq(True) | author.isin(settings.dataset_bots)
    possible = commits.assign(
        files=band(commits["files"]),
        extensions=pd.Series(list(_pooled_extensions(commits, is_by_bot, k)), commits.index, object),
        author_pool=np.searchsorted(_POOLS, commits.groupby("author").cumcount(), "right").astype(str),
        person=author.mask(is_by_bot),
        is_by_bot=is_by_bot,
    ).dropna(subset="failures")
    examples = possible.dropna(subset="split")

    # Only the warehouse reveals this order. It is the same each night, because each new draw would leak more.
    known = examples.dropna(subset="author")
    sort_keys = [hashlib.sha256(f"{row.author}{row.commit}".encode()).hexdigest() for row in known.itertuples()]
    shown = form_groups(known.iloc[np.argsort(sort_keys)], TRAIT_NAMES, k)
    kept = examples.loc[shown.index]
    if cause := _why_no_traits(possible, kept, settings):
        notice = f"{cause}, so the export keeps every commit and tells nothing of one but its split."
        return Hidden(examples.assign(**dict.fromkeys(TRAIT_NAMES)), False, [notice])

    notices = []
    if unknown := len(examples) - len(known):
        notices.append(f"Left out {counted(unknown, 'commit')} of {len(examples):,} whose author is unknown or erased.")
    if surplus := len(known) - len(kept):
        notices.append(
            f"Left out {counted(surplus, 'commit')} of {len(examples):,}, so that no author has more than 1 in {k} of "
            "a split. To keep them, turn dataset_commit_traits off."
        )
    return Hidden(kept.assign(**{name: kept[name].where(shown[name]) for name in TRAIT_NAMES}), True, notices)


def linkage_of(commits: pd.DataFrame) -> Linkage | None:
    """Measure how well authors can be guessed. Return None if no commit is known to be a person's."""
    people = commits.dropna(subset="person")
    if people.empty:
        return None
    group = people.groupby(["split", *TRAIT_NAMES], dropna=False).ngroup()
    right = people.groupby([group, "person"]).size().groupby(level=0).max().sum()
    busiest = people["person"].value_counts().max()
    return Linkage(with_export=round(right / len(people), 3), by_busiest_author=round(busiest / len(people), 3))


def _why_no_traits(possible: pd.DataFrame, kept: pd.DataFrame, settings: Settings) -> str:
    """Return the reason to show no trait at all, or an empty text if traits can be shown."""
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
    """Round each value down to a power of two. Zero and null stay as they are."""
    numbers = values.astype(float).to_numpy()
    return pd.Series(np.where(numbers > 0, np.ldexp(0.5, np.frexp(numbers)[1]), numbers), values.index)


def _pooled_extensions(commits: pd.DataFrame, is_by_bot: "pd.Series[bool]", k: int) -> Iterator[str | None]:
    """Yield each commit's extensions as one text. An extension is shown as rare until `k` people have used it."""
    users: dict[str, set[str]] = defaultdict(set)
    for author, extensions, is_bot in zip(commits["author"], commits["extension_set"], is_by_bot, strict=True):
        if not isinstance(extensions, frozenset) or not isinstance(author, str):
            yield None
            continue
        for extension in () if is_bot else extensions:
            users[extension].add(author)
        yield ",".join(sorted({each if len(users[each]) >= k and "," not in each else RARE for each in extensions}))


def form_groups(commits: pd.DataFrame, traits: Sequence[str], k: int) -> pd.DataFrame:
    """Say, for each commit whose author can be hidden, whether each trait may be shown. Earlier rows are preferred."""
    person = pd.factorize(commits["person"])[0]
    splits = (np.flatnonzero(commits["split"] == split) for split in commits["split"].unique())
    groups = [rows[_group_with_bots(person[rows], k)] for rows in splits]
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
    """Yield a group for each value that can have one, commonest first, and then the rest. A value of -1 is unknown."""
    values, counts = np.unique(value[group], return_counts=True)
    for index in np.argsort(-counts, kind="stable"):
        if values[index] >= 0 and counts[index] >= k:
            splits_off = _group_with_bots(person[group], k, among=value[group] == values[index])
            yield group[splits_off], True
            group = group[~splits_off]
    yield group, False


def _group_with_bots(person: Array, k: int, among: Array | None = None) -> Array:
    """Flag the largest anonymity group and the bots' commits that join it. A bot's `person` is -1."""
    is_person = person >= 0
    chosen = np.zeros(len(person), bool)
    chosen[is_person] = _largest_group(person[is_person], k, None if among is None else among[is_person])
    joins = ~is_person if among is None else ~is_person & among & chosen.any()
    return np.asarray(chosen | joins)


def _largest_group(person: Array, k: int, among: Array | None = None) -> Array:
    """Flag the commits of the largest anonymity group. If `among` limits the choice, the rest must remain a group."""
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
            earlier = count_earlier(of)
            chosen[candidates[earlier < least[of]]] = True
            chosen[candidates[(earlier >= least[of]) & (earlier < most[of])][: size - least.sum()]] = True
            break
    return chosen
