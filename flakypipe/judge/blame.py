"""Group real failures into breakages, narrow each one's suspects, and weigh the blame."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from flakypipe.core.edits import plain_path
from flakypipe.history.arrays import Array, best_by, expand_ranges, extreme_by, high_of, number_pairs, pair, sum_by
from flakypipe.judge.commit_risk import ChangeRisk, odds_by_title
from flakypipe.judge.episodes import Bounds
from flakypipe.judge.hierarchy import PACKAGE, Hierarchy
from flakypipe.judge.history import Codebase
from flakypipe.judge.priors import BlamePriors
from flakypipe.ranking.reach import Link

_ROUNDS = 3
# A title whose odds are above this counts as naming a package.
_NAMED = 3


class BreakRates(NamedTuple):
    """Break rates give the chance that a commit breaks a given group, and what each kind of touch adds to it."""

    per_commit: float
    per_touch: Array


@dataclass(frozen=True)
class Culprits:
    # These give each episode's likeliest suspect, or -1, and whether that commit changed a path named like the test.
    culprit: Array
    is_touched: Array
    # A break from outside is a real failure that blames no commit.
    is_from_outside: Array
    # Each suspect has culprit, position and blame. A breakage is the real failures that share a culprit.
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
    culprit, is_touched = np.full(len(episodes), -1), np.zeros(len(episodes), bool)
    has_suspects, risk = (episodes.passed >= 0) & ~is_outside, ChangeRisk(codebase, priors)
    # An episode that is no real failure blames no commit, but still has a likeliest suspect.
    row, position = expand_ranges(episodes.passed[has_suspects] + 1, episodes.first[has_suspects] + 1)
    weight = rates.per_commit * risk.of_commits(np.zeros(len(codebase.commits)))[position]
    for touches, rate in zip(hierarchy.touches, rates.per_touch, strict=True):
        weight += rate * touches.count(episodes.test[has_suspects][row], position - 1, position).clip(max=1)
    culprit[has_suspects] = position[best_by(row, weight / rates.per_commit)]

    is_marked = episodes.marked_culprit >= 0
    real = np.flatnonzero(is_real & ~is_outside & ~is_marked & (episodes.passed >= 0))
    suspects = pd.DataFrame({"culprit": real[:0], "position": real[:0], "blame": np.zeros(0)})
    if len(real):
        culprit[real], suspects = _blame(codebase, episodes, hierarchy, window[real], rates, real, risk, priors)
    if is_marked.any():
        culprit, suspects = _as_marked(episodes, window, culprit, suspects, real)
    for touches in hierarchy.touches:
        is_touched |= (culprit >= 0) & (touches.count(episodes.test, culprit.clip(0) - 1, culprit.clip(0)) > 0)
    return Culprits(culprit, is_touched, is_outside, suspects)


def _as_marked(
    episodes: Bounds, window: Array, culprit: Array, suspects: pd.DataFrame, real: Array
) -> tuple[Array, pd.DataFrame]:
    """Give each marked commit all the blame, also for the failures in the same window that have it as a suspect."""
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
    risk: ChangeRisk,
    priors: BlamePriors,
) -> tuple[Array, pd.DataFrame]:
    test, passed, first = episodes.test[real], episodes.passed[real], episodes.first[real]

    # The failures of one window share a cause and form one unit. A package that was changed, or is named in a title,
    # forms its own.
    package = number_pairs(window, hierarchy.groups[PACKAGE][test])
    after, until = _overlap(package, passed, first)
    was_changed = (
        np.bincount(package, sum(each.count(test, after[package], until[package]) for each in hierarchy.touches)) > 0
    )
    row_package, position = expand_ranges(after + 1, until + 1)
    was_changed[row_package[odds_by_title(codebase, test, package, row_package, position, priors) > _NAMED]] = True
    units, unit = np.unique(pair(window, (package + 1) * was_changed[package]), return_inverse=True)
    after, until = _overlap(unit, passed, first)
    row_unit, position = expand_ranges(after + 1, until + 1)

    touched = np.zeros(len(position))
    for touches, rate in zip(hierarchy.touches, rates.per_touch, strict=True):
        one_per_name = np.unique(pair(unit, touches.name_of_test[test]), return_index=True)[1]
        named = unit[one_per_name]
        row, at = expand_ranges(*touches.bounds(test[one_per_name], after[named], until[named]))
        touched += rate * np.isin(pair(row_unit, position), pair(named[row], touches.positions(at)))
    # A change that broke its own package is also a suspect for the window's other failures. It weighs more the more of
    # its own tests it broke, and the more of the window's failures no change accounts for.
    size, unit_window = np.bincount(unit), high_of(units)
    touched *= size[row_unit]
    unexplained = np.bincount(unit_window, size * (np.bincount(row_unit, touched) == 0)) / np.bincount(window).clip(1)
    in_window = number_pairs(unit_window[row_unit], position)
    elsewhere = np.bincount(in_window, touched)[in_window]
    near = touched + unexplained[unit_window[row_unit]] * elsewhere
    odds = odds_by_title(codebase, test, unit, row_unit, position, priors)
    if codebase.reach:
        odds *= _odds_by_reach(codebase, test, unit, row_unit, position, priors)

    blame = np.zeros(len(position))
    for _ in range(_ROUNDS):
        # However many units a window has, it counts as one breakage when the risks are learned.
        taught = sum_by(position, blame / np.bincount(unit_window)[unit_window[row_unit]], len(codebase.commits))
        of_commit = risk.of_commits(taught)[position]
        weight = (rates.per_commit * of_commit + near * of_commit.clip(max=1)) * odds
        blame = weight / np.bincount(row_unit, weight)[row_unit]
    culprit = position[best_by(row_unit, blame)]

    culprits, breakage = np.unique(culprit, return_inverse=True)
    after, until = (bound[breakage[row_unit]] for bound in _overlap(breakage, after, until))
    kept = (position > after) & (position <= until)
    suspects = pd.DataFrame({"culprit": culprits[breakage[row_unit]], "position": position, "blame": blame})[kept]
    suspects = suspects.groupby(["culprit", "position"], as_index=False).sum()
    suspects["blame"] /= suspects.groupby("culprit")["blame"].transform("sum")
    return culprit[unit], suspects


def _odds_by_reach(
    codebase: Codebase, test: Array, unit: Array, row_unit: Array, position: Array, priors: BlamePriors
) -> Array:
    """Return the odds of each unit's suspects by how they reach its tests, as the mean over those tests."""
    of_link = np.full(len(Link), priors.reach_unknown)
    of_link[[Link.NONE, Link.IMPORT, Link.FILE]] = priors.out_of_reach, priors.only_imported, 1
    odds = np.full(len(position), priors.reach_unknown)
    for at, link in _links(codebase, position[np.bincount(row_unit)[row_unit] > 1]):
        odds[position == at] = (np.bincount(unit, of_link[link[test]]) / np.bincount(unit))[row_unit[position == at]]
    return odds


def out_of_reach(codebase: Codebase, episodes: Bounds, window: Array, is_real: Array) -> Array:
    """Say which real failures are in a window where, by the records, no failing test uses what any suspect changed."""
    real = np.flatnonzero(is_real & (episodes.passed >= 0) & bool(codebase.reach))
    row, position = expand_ranges(episodes.passed[real] + 1, episodes.first[real] + 1)
    may_reach = np.ones(len(row), bool)
    for at, link in _links(codebase, position):
        may_reach[position == at] = link[episodes.test[real[row[position == at]]]] != Link.NONE
    is_unreached = np.isin(window, np.setdiff1d(window[real], window[real[row[may_reach]]]))
    return np.asarray(is_unreached & is_real & (episodes.passed >= 0) & (episodes.marked_culprit < 0))


def _links(codebase: Codebase, positions: Array) -> Iterator[tuple[int, Array]]:
    """Yield each of the commits whose changes are known, with the `Link` of every test to it."""
    changes = codebase.changes[codebase.changes["position"].isin(positions)]
    if reach := codebase.reach:
        by_commit = changes.groupby("position")["path"].agg(list)
        for at, paths in zip(by_commit.index, by_commit, strict=True):
            yield at, reach.of(dict.fromkeys(map(plain_path, paths)), codebase.commits["time"][at].timestamp()).link


def _overlap(group: Array, after: Array, until: Array) -> tuple[Array, Array]:
    groups = int(group.max()) + 1
    return extreme_by(np.maximum, group, after, groups), extreme_by(np.minimum, group, until, groups)
