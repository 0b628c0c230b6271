"""Group real failures into breakages, narrow each one's suspects, and weigh the blame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from flakypipe.core.edits import plain_path
from flakypipe.history.arrays import Array, best_by, extreme_by, look_up, pair, spread, sum_by
from flakypipe.judge.changes import Changes
from flakypipe.judge.episodes import Bounds
from flakypipe.judge.hierarchy import PACKAGE, Hierarchy
from flakypipe.judge.history import Codebase
from flakypipe.judge.priors import BlamePriors
from flakypipe.ranking.reach import Link, Reach

_PROSE = ("md", "rst", "adoc", "png", "jpg", "svg")
_ROUNDS = 3


class BreakRates(NamedTuple):
    """The chance that a commit breaks a given group, and what each kind of touch adds to it."""

    per_commit: float
    per_touch: Array


@dataclass(frozen=True)
class Culprits:
    # By episode: the likeliest suspect's position or -1, and whether that commit changed a path named like the test.
    culprit: Array
    is_touched: Array
    # It is real, and blames no commit.
    is_from_outside: Array
    # culprit, position, blame. A breakage is the real failures that share a culprit.
    suspects: pd.DataFrame


def find_culprits(
    codebase: Codebase,
    episodes: Bounds,
    hierarchy: Hierarchy,
    window: Array,
    rates: BreakRates,
    is_real: Array,
    is_outside: Array,
    priors: BlamePriors,
) -> Culprits:
    culprit = np.where(episodes.passed >= 0, episodes.first, -1)
    is_touched = np.zeros(len(episodes), bool)
    for kind in np.argsort(rates.per_touch):
        touches = hierarchy.touches[kind]
        start, stop = touches.bounds(episodes.test, episodes.passed, episodes.first)
        rows = np.flatnonzero((stop > start) & (episodes.passed >= 0))
        culprit[rows] = touches.positions(stop[rows] - 1)

    culprit[is_outside] = -1

    is_marked = episodes.marked_culprit >= 0
    real = np.flatnonzero(is_real & ~is_outside & ~is_marked & (episodes.passed >= 0))
    suspects = pd.DataFrame({"culprit": real[:0], "position": real[:0], "blame": np.zeros(0)})
    if len(real):
        culprit[real], suspects = _blame(codebase, episodes, hierarchy, window[real], rates, real, priors)
    if is_marked.any():
        culprit, suspects = _as_marked(episodes, window, culprit, suspects, real)
    for touches in hierarchy.touches:
        is_touched |= (culprit >= 0) & (touches.count(episodes.test, culprit.clip(0) - 1, culprit.clip(0)) > 0)
    return Culprits(culprit, is_touched, is_outside, suspects)


def _as_marked(
    episodes: Bounds, window: Array, culprit: Array, suspects: pd.DataFrame, real: Array
) -> tuple[Array, pd.DataFrame]:
    """A marked commit takes all the blame, also for what broke in step with the marked test and may be its doing."""
    marked = episodes.marked_culprit
    of_window = extreme_by(np.maximum, window, marked, window.max() + 1)[window]
    follows = real[(of_window > episodes.passed)[real] & (of_window <= episodes.first)[real]]
    culprit[follows] = of_window[follows]
    culprit = np.where(marked >= 0, marked, culprit)
    certain = np.unique(marked[marked >= 0])
    others = suspects[suspects["culprit"].isin(np.setdiff1d(culprit[real], certain))]
    return culprit, pd.concat([others, pd.DataFrame({"culprit": certain, "position": certain, "blame": 1.0})])


def _blame(
    codebase: Codebase,
    episodes: Bounds,
    hierarchy: Hierarchy,
    window: Array,
    rates: BreakRates,
    real: Array,
    priors: BlamePriors,
) -> tuple[Array, pd.DataFrame]:
    test, passed, first = episodes.test[real], episodes.passed[real], episodes.first[real]

    # Failures of one window have one cause, except that a package which was itself changed answers for its own.
    package = np.unique(pair(window, hierarchy.groups[PACKAGE][test]), return_inverse=True)[1]
    after, until = (bound[package] for bound in _overlap(package, passed, first))
    was_changed = np.bincount(package, sum(touches.count(test, after, until) for touches in hierarchy.touches)) > 0
    units, unit = np.unique(pair(window, (package + 1) * was_changed[package]), return_inverse=True)
    after, until = _overlap(unit, passed, first)
    row_unit, position = spread(after + 1, until + 1)

    touched = np.zeros(len(position))
    for touches, rate in zip(hierarchy.touches, rates.per_touch, strict=True):
        one_per_name = np.unique(pair(unit, touches.name_of_test[test]), return_index=True)[1]
        named = unit[one_per_name]
        row, at = spread(*touches.bounds(test[one_per_name], after[named], until[named]))
        touched += rate * np.isin(pair(row_unit, position), pair(named[row], touches.positions(at)))
    # A change that broke its own package is also a suspect for whatever else broke then: the more, the more of its own
    # tests it broke, and the more of the window's failures no change accounts for.
    size, unit_window = np.bincount(unit), units >> 32
    touched *= size[row_unit]
    unexplained = np.bincount(unit_window, size * (np.bincount(row_unit, touched) == 0)) / np.bincount(window).clip(1)
    in_window = np.unique(pair(unit_window[row_unit], position), return_inverse=True)[1]
    elsewhere = np.bincount(in_window, touched)[in_window]
    weight = rates.per_commit + touched + unexplained[unit_window[row_unit]] * elsewhere
    if codebase.reach:
        weight *= _odds_by_reach(codebase, codebase.reach, test, unit, row_unit, position, priors)

    blame = weight / np.bincount(row_unit, weight)[row_unit]
    risk = _Risk(codebase, priors)
    for _ in range(_ROUNDS):
        risky = weight * risk.of_commits(position, blame)[position]
        blame = risky / np.bincount(row_unit, risky)[row_unit]
    culprit = position[best_by(row_unit, blame)]

    culprits, breakage = np.unique(culprit, return_inverse=True)
    after, until = (bound[breakage[row_unit]] for bound in _overlap(breakage, after, until))
    kept = (position > after) & (position <= until)
    suspects = pd.DataFrame({"culprit": culprits[breakage[row_unit]], "position": position, "blame": blame})[kept]
    suspects = suspects.groupby(["culprit", "position"], as_index=False).sum()
    suspects["blame"] /= suspects.groupby("culprit")["blame"].transform("sum")
    return culprit[unit], suspects


def _odds_by_reach(
    codebase: Codebase, reach: Reach, test: Array, unit: Array, row_unit: Array, position: Array, priors: BlamePriors
) -> Array:
    """For each unit and suspect, the mean over the unit's tests."""
    of_link = np.full(len(Link), priors.reach_unknown)
    of_link[[Link.NONE, Link.IMPORT, Link.FILE]] = priors.out_of_reach, priors.only_imported, 1
    changes = codebase.changes[codebase.changes["position"].isin(position[np.bincount(row_unit)[row_unit] > 1])]
    # No record names a page that no test reads, and that need cast no doubt.
    counts = changes.index.isin(Changes(codebase).of_code.index) | changes["path"].map(plain_path).map(reach.knows)
    odds = np.full(len(position), priors.reach_unknown)
    for at, paths in changes["path"].where(counts).groupby(changes["position"]):
        diff = dict.fromkeys(map(plain_path, paths.dropna()))
        link = reach.of(diff, codebase.commits["time"][at].timestamp()).link[test]
        odds[position == at] = (np.bincount(unit, of_link[link]) / np.bincount(unit))[row_unit[position == at]]
    return odds


def _overlap(group: Array, after: Array, until: Array) -> tuple[Array, Array]:
    groups = int(group.max()) + 1
    return extreme_by(np.maximum, group, after, groups), extreme_by(np.minimum, group, until, groups)


class _Risk:
    """How much likelier than most a commit is to break something, by the riskiest kind of file that it changed."""

    def __init__(self, codebase: Codebase, priors: BlamePriors) -> None:
        self._commits, self._start, self._weight = len(codebase.commits), codebase.tested[0], priors.breakages
        suffix = codebase.changes["path"].str.extract(r"\.([^./\\]+)$", expand=False).fillna("").str.lower()
        extension, extensions = pd.factorize(suffix, sort=True)
        changed = np.unique(pair(codebase.changes["position"].to_numpy(), extension))
        self._position, self._extension = changed >> 32, changed & 0xFFFFFFFF
        self._prior = np.where(extensions.isin(_PROSE), priors.risk_of_prose, 1.0)

    def of_commits(self, suspects: Array, blame: Array) -> Array:
        # A commit shares its blame, and the blame that is expected of it, among its extensions.
        part = (self._position >= self._start) / np.bincount(self._position, minlength=self._commits)[self._position]
        blamed = sum_by(
            self._extension, part * sum_by(suspects, blame, self._commits)[self._position], len(self._prior)
        )
        expected = sum_by(self._extension, part, len(self._prior)) * blame.sum() / (self._commits - self._start)
        risk = (blamed + self._weight * self._prior) / (expected + self._weight)
        positions, commit = np.unique(self._position, return_inverse=True)
        riskiest = extreme_by(np.maximum, commit, risk[self._extension], len(positions))
        return look_up(positions, riskiest, np.arange(self._commits), missing=1)
