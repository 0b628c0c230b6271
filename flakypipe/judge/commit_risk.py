"""Estimate how much likelier than average a commit is to have broken a test, from its size, files and title."""

import posixpath
from collections import Counter
from itertools import chain

import numpy as np
import pandas as pd

from flakypipe.core.edits import weight_of
from flakypipe.history.arrays import Array, number_pairs, sum_by
from flakypipe.judge.history import Codebase
from flakypipe.judge.priors import BlamePriors
from flakypipe.ranking.places import words_of

_SHORTEST_WORD, _TESTS_SAMPLED = 3, 20


class ChangeRisk:
    def __init__(self, codebase: Codebase, priors: BlamePriors) -> None:
        self._priors, self._position = priors, codebase.changes["position"].to_numpy()
        path, paths = pd.factorize(codebase.changes["path"].astype(str), sort=True)
        weight, commits = np.fromiter(map(weight_of, paths), float)[path], len(codebase.commits)
        files = sum_by(self._position, weight, commits)
        self._share = weight / files[self._position]
        size, is_seen = (files + priors.least_size) ** priors.power_of_size, np.arange(commits) >= codebase.tested[0]
        # A commit whose changes are unknown counts as being of average size.
        is_usual = is_seen & (files > 0)
        self._size = np.where(files > 0, size / (size[is_usual].mean() if is_usual.any() else 1), 1)
        self._expected = self._size * is_seen / (self._size @ is_seen)
        self._traits = [
            (pd.factorize(paths.map(trait_of))[0][path], weight)
            for trait_of, weight in ((posixpath.dirname, priors.of_folder), (_extension, priors.of_extension))
        ]

    def of_commits(self, blame: Array) -> Array:
        """Return each commit's risk. Its folders and extensions are rated by the blame on *other* commits."""
        risk = np.ones(len(self._position))
        for trait, weight in self._traits:
            own = number_pairs(self._position, trait)
            blamed, expected = (
                np.bincount(trait, each)[trait] - np.bincount(own, each)[own]
                for each in (self._share * of[self._position] for of in (blame, self._expected * blame.sum()))
            )
            risk *= (blamed + weight) / (expected + weight)
        return np.asarray(self._size * (1 + sum_by(self._position, self._share * (risk - 1), len(blame))))


def _extension(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def odds_by_title(
    codebase: Codebase, test: Array, group: Array, row_group: Array, position: Array, priors: BlamePriors
) -> Array:
    """Return the odds for each group of tests and suspect. A word of a test's id counts more if few titles have it."""
    titles = {at: long_words(title) for at, title in codebase.commits["title"].dropna().items() if title}
    if not titles:
        return np.ones(len(position))
    uses = Counter(chain(*titles.values()))
    odds = {word: priors.named_in_title / max(n / len(titles), priors.rarest_in_titles) for word, n in uses.items()}
    sample = pd.Series(test).groupby(group).head(_TESTS_SAMPLED)
    ids = codebase.tests["test_id"].iloc[sample].map(long_words).groupby(group[sample.index]).agg(list).to_dict()
    return 1 + np.array(
        [
            np.mean([max((odds[word] for word in words & titles.get(at, set())), default=0) for words in ids[each]])
            for each, at in zip(row_group.tolist(), position.tolist(), strict=True)
        ]
    )


def long_words(text: str) -> set[str]:
    return {word for word in words_of(text) if len(word) >= _SHORTEST_WORD}
