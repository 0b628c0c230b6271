"""Find the tests that a change can reach. Missing information widens the answer, and never narrows it."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config.uses import SelectingSettings
from flakypipe.core.arrow import Flags, Floats, Ints, flags, numbers, texts
from flakypipe.core.edits import is_prose, plain_path, tails
from flakypipe.core.identity import pytest_test_id
from flakypipe.core.outline import TOP_LEVEL, name_of
from flakypipe.core.patterns import matches_any
from flakypipe.ranking.arrays import count_earlier
from flakypipe.ranking.commit_log import DAY_S
from flakypipe.ranking.graph import Graph
from flakypipe.ranking.places import groups_of, rarity, words_of

# A test that runs half as many of the function's lines as another has an eighth of its odds.
_POWER_OF_DEPTH = 3
# A test gains these log odds if it alone shares a word with the function's name. Words are cut to drop their endings.
_RAREST_WORD, _WORD_LENGTHS, _MOST_WORDS = 3, range(3, 6), 40
_LEAST_ODDS = 0.01


class _Focus:
    """Among the tests that run changed code, favour those that run most of it or are named like it."""

    def __init__(self, ids: pa.Array) -> None:
        # A test's parameters and variants all count as one name.
        names = pc.utf8_lower(pc.replace_substring_regex(ids, r"(?s)[\[(].*", "")).dictionary_encode()
        self._names, self._name_of = names.dictionary, numbers(names.indices)

    def odds(self, tests: Ints, depth: Floats, functions: Collection[str]) -> Floats:
        """Return a factor on each test's odds, which is about 1 on average.

        `depth` is how many lines of a changed function the test ran, as a share of the most that any test ran.
        """
        name = self._name_of[tests]
        odds = depth**_POWER_OF_DEPTH * np.exp(_RAREST_WORD * self._likeness(functions)[name])
        # Tests of one name mostly fail together, so the second adds half as much as the first.
        order = np.argsort(-odds, kind="stable")
        odds[order] /= 1 + count_earlier(name[order])
        return np.asarray(np.maximum(odds / odds.mean(), _LEAST_ODDS))

    def _likeness(self, functions: Collection[str]) -> Floats:
        words = {word[: _WORD_LENGTHS[-1]] for each in functions for word in words_of(each)}
        likeness = np.zeros(len(self._names))
        for word in sorted(word for word in words if len(word) in _WORD_LENGTHS)[:_MOST_WORDS]:
            has_it = flags(pc.match_substring(self._names, word))
            likeness = np.maximum(likeness, has_it * rarity(int(has_it.sum()), len(has_it)))
        return likeness


class Link(IntEnum):
    """A link says what connects a test to a change. The members are listed weakest first."""

    NONE = 0
    OUTDATED = 1
    UNKNOWN_FILE = 2
    UNRECORDED = 3
    IMPORT = 4
    FILE = 5
    FUNCTION = 6


# Odds are relative to a test that runs a changed function. None is 0: records miss a little, and outside causes exist.
_ODDS_OF_LINK = {
    Link.NONE: 1e-7,
    Link.OUTDATED: 0.003,
    Link.UNKNOWN_FILE: 0.01,
    Link.UNRECORDED: 0.02,
    Link.IMPORT: 0.03,
    Link.FILE: 0.3,
    Link.FUNCTION: 1,
}
# A strength packs a link, a depth and a path's index, in that order, into one number, so the largest is the closest.
_DEPTHS, _PATHS = 2**8, 2**32
_LINK = _DEPTHS * _PATHS


@dataclass(frozen=True)
class FunctionEdits:
    """The symbols that changed in a Python file, and all the symbols that the file had."""

    changed: Collection[str]
    known: Collection[str]


# A diff maps each path to its edits, or to None if the file may have changed anywhere.
Diff = Mapping[str, FunctionEdits | None]


@dataclass(frozen=True)
class Reached:
    # Each test has a `Link`, the index in `paths` of the path it reaches (from `IMPORT` up), and a factor on its odds.
    link: Ints
    path: Ints
    odds: Floats
    paths: Sequence[str]
    unknown_paths: Sequence[str]

    def only(self, tests: Ints) -> "Reached":
        return replace(self, link=self.link[tests], path=self.path[tests], odds=self.odds[tests])


def _matching_paths(paths: Collection[str], patterns: Collection[str]) -> list[str]:
    """Return the paths that match a pattern. A pattern may match from any folder on, unless it starts with a slash."""
    pairs = [(path, tail) for path in paths for tail in tails(f"/{path}")] if patterns else []
    is_match = matches_any(texts([tail for _, tail in pairs]), patterns)
    return list(dict.fromkeys(pairs[at][0] for at in np.flatnonzero(is_match)))


def run_everything_paths(paths: Collection[str], settings: SelectingSettings) -> list[str]:
    """Return the paths that make every test run."""
    return _matching_paths([path for path in paths if not is_prose(path)], settings.select_everything_paths)


class Reach:
    def __init__(self, graph: Graph, tests: pa.Table, settings: SelectingSettings) -> None:
        """`tests` has `test_id`, `variant` and `file`."""
        self._graph, self._settings, self._size = graph, settings, len(tests)
        subjects, self._focus = graph.subjects, _Focus(tests["test_id"].combine_chunks())
        self._recorded_at, self._replaced_at = numbers(subjects["recorded_at"]), numbers(subjects["replaced_at"])
        # These pair each test with each subject that covers it. A group's imports alone do not describe its tests.
        self._test, self._subject, is_own = _pairs(tests, subjects)
        self._describes = is_own | (numbers(subjects["uses"]) > 0)[self._subject]

    def of(self, diff: Diff, time: float, *, known_at: float = math.inf, outdated: Flags | None = None) -> Reached:
        """Return how a change at `time` reaches each test, according to the records made before `known_at`."""
        ignored = set(_matching_paths(diff, self._settings.select_nothing_paths))
        paths = [path for path in diff if path not in ignored and (not is_prose(path) or self.knows(path))]
        strength = self._strengths({path: diff[path] for path in paths})
        is_current = (self._recorded_at < known_at) & (self._replaced_at >= known_at)
        if outdated is not None:
            strength = np.maximum(strength, outdated * (Link.OUTDATED * _LINK))
        best = np.zeros(self._size, np.int64)
        linked = np.flatnonzero((is_current & (strength > 0))[self._subject])
        np.maximum.at(best, self._test[linked], strength[self._subject[linked]])

        is_fresh = is_current & (self._recorded_at >= time - self._settings.dependencies_max_age_days * DAY_S)
        least_link = np.full(self._size, int(Link.UNRECORDED))
        unknown = [path for path in paths if not self.knows(path)]
        least_link[self._test[self._describes & is_fresh[self._subject]]] = Link.UNKNOWN_FILE if unknown else Link.NONE
        link = np.maximum(best // _LINK, least_link) * bool(paths)
        odds = np.array([_ODDS_OF_LINK[each] for each in Link])[link]
        if len(running := np.flatnonzero(link >= Link.FILE)):
            functions = [name for path in paths if (edits := diff[path]) for name in edits.changed if name != TOP_LEVEL]
            odds[running] *= self._focus.odds(running, (best[running] // _PATHS % _DEPTHS + 1) / _DEPTHS, functions)
        return Reached(link, best % _PATHS, odds, paths, unknown)

    def outdated(self, diff_since: Callable[[str], Diff | None]) -> Flags:
        """Say for each subject whether code that it ran has changed since its record, so it may now run other code.

        If the diff from a record's commit is unavailable, the night's flag is used, which goes by whole files.
        """
        subjects = self._graph.subjects
        is_outdated = flags(subjects["is_outdated"])
        for commit in filter(None, pc.unique(subjects["commit"]).to_pylist()):
            if (diff := diff_since(commit)) is not None:
                rows = flags(pc.is_in(subjects["commit"], texts([commit])))
                is_outdated[rows] = self._strengths(diff)[rows] // _LINK > Link.IMPORT
        return is_outdated

    def knows(self, path: str) -> bool:
        return bool(self._graph.users(path))

    def _strengths(self, diff: Diff) -> Ints:
        """Return each subject's strongest link to the diff, as a strength."""
        strength = np.zeros(len(self._recorded_at), np.int64)
        for index, (path, edits) in enumerate(diff.items()):
            users = self._graph.users(path)
            for symbol, link in _links(users, edits):
                subjects, lines = users[symbol]
                depth = (_DEPTHS - 1) * (lines / lines.max() if link == Link.FUNCTION else 1)
                strength[subjects] = np.maximum(strength[subjects], link * _LINK + np.int64(depth) * _PATHS + index)
        return strength


def _links(symbols: Collection[str], edits: FunctionEdits | None) -> Iterator[tuple[str, Link]]:
    """Yield each of a file's recorded symbols that the edits may affect, with the link that its users get."""
    changed = set(edits.changed if edits else [TOP_LEVEL])
    if edits:
        # A recorder may merge a nested function into the one around it, and may merge two functions of the same name.
        unrecorded = [f"{name_of(name)}." for name in changed if name not in symbols]
        changed.update(outer for outer in edits.known for name in unrecorded if name.startswith(f"{name_of(outer)}."))
    for symbol in symbols if changed else ():
        if symbol == TOP_LEVEL:
            yield from [(symbol, Link.IMPORT)] * (TOP_LEVEL in changed)
        elif symbol in changed:
            yield symbol, Link.FUNCTION
        elif TOP_LEVEL in changed or not edits or symbol not in edits.known:
            yield symbol, Link.FILE


def as_reported(test_id: str) -> str:
    """Turn a pytest node id into the id that its report would give. Other ids stay as they are."""
    return pytest_test_id(test_id) if ".py::" in test_id else test_id


def _pairs(tests: pa.Table, subjects: pa.Table) -> tuple[Ints, Ints, Flags]:
    """Pair tests with their subjects. Return both numbers, and whether the subject is the test itself, not a group."""
    ids = tests["test_id"].combine_chunks()
    if pc.any(pc.match_substring(ids, ".py::")).as_py():
        ids = texts(list(map(as_reported, ids.to_pylist())))
    groups = groups_of(ids)
    modules = _mapped(groups, _without_classes)
    files = _mapped(tests["file"].combine_chunks(), lambda file: plain_path(file or ""))

    names = subjects["test_id"].combine_chunks().dictionary_encode()
    by_name = np.argsort(numbers(names.indices), kind="stable")
    starts = np.searchsorted(numbers(names.indices)[by_name], np.arange(len(names.dictionary) + 1))
    found = [pc.index_in(keys, names.dictionary) for keys in (ids, groups, modules, files)]
    name = np.concatenate([numbers(each.drop_null()) for each in found])
    test = np.concatenate([np.flatnonzero(flags(each.is_valid())) for each in found])
    is_own = np.arange(len(test)) < len(ids) - found[0].null_count
    counts = np.diff(starts)[name]
    subject = by_name[np.arange(counts.sum()) + np.repeat(starts[name] - np.cumsum(counts) + counts, counts)]
    test, is_own = np.repeat(test, counts), np.repeat(is_own, counts)

    own, recorded = (rows["variant"].combine_chunks().dictionary_encode() for rows in (tests, subjects))
    covers = [
        [not wide or f"{narrow}/".startswith(f"{wide}/") for wide in recorded.dictionary.to_pylist()]
        for narrow in own.dictionary.to_pylist()
    ]
    fits = np.array(covers, bool).reshape(len(own.dictionary), len(recorded.dictionary))[
        numbers(own.indices)[test], numbers(recorded.indices)[subject]
    ]
    return test[fits], subject[fits], is_own[fits]


def _mapped(values: pa.Array, function: Callable[[str], str]) -> pa.Array:
    encoded = values.dictionary_encode(null_encoding="encode")
    return texts(list(map(function, encoded.dictionary.to_pylist()))).take(encoded.indices)


def _without_classes(group: str) -> str:
    parts = group.split(".")
    while len(parts) > 1 and parts[-1][:1].isupper():
        parts.pop()
    return ".".join(parts)
