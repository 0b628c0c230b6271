"""Gather the episodes that may have failed together.

A window is a span of commits. Not every test runs on every commit, so an episode only bounds when its cause began
and ended. A cohort is the episodes of one window within one group of related tests. Cohorts nest, as the groups do.
"""

from dataclasses import dataclass

import numpy as np

from flakypipe.history.arrays import Array, best_by, expand_ranges, extreme_by, high_of, number_pairs, pair
from flakypipe.judge.episodes import Bounds, Episodes
from flakypipe.judge.hierarchy import CASE, Hierarchy
from flakypipe.judge.history import History
from flakypipe.judge.priors import ReachPriors

_CANDIDATES = 5


def assign_windows(episodes: Bounds, hierarchy: Hierarchy, priors: ReachPriors) -> Array:
    """Give each episode the window, of those within its bounds, that the most related episodes could share."""
    starts, ends = np.unique(episodes.first), np.unique(episodes.fixed)
    start_stop = np.searchsorted(starts, episodes.first, "right")
    start_from = np.where(episodes.passed < 0, start_stop - 1, np.searchsorted(starts, episodes.passed, "right"))
    end_from, end_own = np.searchsorted(ends, episodes.last, "right"), np.searchsorted(ends, episodes.fixed)

    episode, start = expand_ranges(np.maximum(start_from, start_stop - _CANDIDATES), start_stop)
    end_stop = np.minimum(end_own + 1, end_from + _CANDIDATES)
    # The ends are counted down, so that the shortest window comes last and wins a tie.
    row, back = expand_ranges(np.zeros_like(episode), (end_stop - end_from)[episode])
    episode, start = episode[row], start[row]
    end = np.where(back == 0, end_own[episode], end_stop[episode] - 1 - back)

    _, window, sharers = np.unique(pair(start, end), return_inverse=True, return_counts=True)
    score = priors.weight_of_unrelated * np.log(sharers[window])
    for group in hierarchy.groups[CASE:]:
        _, node, sharers = np.unique(
            pair(group[episodes.test[episode]], window), return_inverse=True, return_counts=True
        )
        score += np.log(sharers[node])
    return np.unique(window[best_by(episode, score)], return_inverse=True)[1]


@dataclass(frozen=True)
class Cohorts:
    """An instance holds the cohorts of one level as arrays, in order of group and then of time."""

    group_of_test: Array
    of_episode: Array
    # `of_child` gives the parent of each cohort of the level below. At the lowest level, the children are episodes.
    of_child: Array
    window: Array
    # `test` is any one of the cohort's tests.
    test: Array
    episodes: Array
    cases: Array
    # These count the group's tests that passed when the cohort first failed, and while a break would have lasted.
    passes: Array
    passes_meanwhile: Array
    # These count the `passes` on the variants that the cohort's episodes are on, and those variants.
    passes_on_variants: Array
    variants: Array
    # These are the tightest bounds that the cohort's episodes give.
    passed: Array
    first: Array
    last: Array
    fixed: Array
    length: Array
    # `repeats` is the mean over the cohort's episodes. `is_mostly_flaky` says that most of them are FLAKY verdicts.
    repeats: Array
    is_mostly_flaky: Array

    def __len__(self) -> int:
        return len(self.window)

    @property
    def group(self) -> Array:
        return np.asarray(self.group_of_test[self.test])


def gather_cohorts(history: History, episodes: Episodes, hierarchy: Hierarchy, window: Array) -> list[Cohorts]:
    """Return the four levels of cohorts: cases, suites, packages, and the root, whose one group is all tests."""
    levels: list[Cohorts] = []
    for group_of_test in (*hierarchy.groups[CASE:], np.zeros(len(history.tests), np.int64)):
        levels.append(_gather(history, episodes, window, group_of_test, levels[-1] if levels else None))
    return levels


def _gather(
    history: History, episodes: Episodes, window: Array, group_of_test: Array, below: Cohorts | None
) -> Cohorts:
    keys = pair(group_of_test[episodes.test], window)
    _, example, cohort, count = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    size, test = len(example), episodes.test[example]
    passed, last, length = (
        extreme_by(np.maximum, cohort, values, size) for values in (episodes.passed, episodes.last, episodes.length)
    )
    first, fixed = (extreme_by(np.minimum, cohort, values, size) for values in (episodes.first, episodes.fixed))

    # A break would have begun and ended about midway through the bounds.
    passed_run, first_run, last_run, fixed_run = np.searchsorted(history.tested, [passed, first, last, fixed])
    start = np.where(passed < 0, first_run, (passed_run + first_run) // 2 + 1).clip(max=first_run)
    end = np.where(fixed == len(history.commits), last_run, (last_run + fixed_run - 1) // 2)
    asked = history.tested[np.concatenate([first_run, start, end])]
    at, before = (
        np.split(counts, 3) for counts in history.passes(group_of_test, np.tile(group_of_test[test], 3), asked)
    )
    runs = end - start + 1
    passers = (before[2] + at[2] - before[1]) / runs / history.run_share * (1 - (1 - history.run_share) ** runs)

    variant = history.variant_of_test
    variants, passes_there = np.bincount(high_of(np.unique(pair(cohort, variant[episodes.test])))), at[0]
    if variant.any():
        job = number_pairs(group_of_test, variant)
        passes_there = np.minimum(variants * history.passes(job, job[test], first)[0], at[0])

    of_child = extreme_by(np.maximum, below.of_episode, cohort, len(below)) if below else cohort
    return Cohorts(
        group_of_test=group_of_test,
        of_episode=cohort,
        of_child=of_child,
        window=window[example],
        test=test,
        episodes=count,
        cases=np.bincount(of_child, below.cases) if below else np.ones(size),
        passes=at[0],
        passes_meanwhile=np.maximum(passers, at[0]),
        passes_on_variants=passes_there,
        variants=variants,
        passed=passed,
        first=first,
        last=last,
        fixed=fixed,
        length=length,
        repeats=np.bincount(cohort, episodes.repeats) / count,
        is_mostly_flaky=np.bincount(cohort, episodes.is_flaky) > count / 2,
    )
