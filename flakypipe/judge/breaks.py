"""Model breaks. In a break, some of a group's tests fail until a commit fixes them."""

from dataclasses import dataclass

import numpy as np

from flakypipe.history.arrays import TINY, Array, extreme_by, normalised
from flakypipe.judge.changes import Changes
from flakypipe.judge.cohorts import Cohorts
from flakypipe.judge.hierarchy import Touches
from flakypipe.judge.history import History
from flakypipe.judge.priors import BreakPriors, Rate


class TimeToFix:
    """The number of commits until a break is fixed follows a mixture of geometric laws, whose shares are learned."""

    def __init__(self, priors: BreakPriors) -> None:
        self._most_at_once = priors.most_fixed_at_once
        self.survival = 1 - 1 / np.array(priors.mean_commits_to_fix)
        self.shares = normalised(np.ones(len(self.survival)))

    def chances(self, suspects: Array, lasted: Array, fixed_after: Array, is_fixed: Array) -> Array:
        """Return the chance of each break's duration under each law.

        The break outlived its suspects and `lasted` more commits. If it is fixed, it was gone by `fixed_after`.
        """
        survival, suspects = self.survival, suspects[:, None]
        is_still_there = (1 - survival**suspects) / (1 - survival) / suspects
        ends = survival ** lasted[:, None] - is_fixed[:, None] * survival ** fixed_after[:, None]
        return np.asarray(is_still_there * ends + 1e-60)

    def learn(self, breaks: Array) -> None:
        shares = normalised(breaks + 1)
        excess = max(shares[0] - self._most_at_once, 0)
        self.shares = shares + excess * np.array([-1, *normalised(shares[1:])])


def signs_of_a_fix(is_touched: Array, by_chance: Array, commits: Array) -> Array:
    """Return how much likelier the ending commits' changes are if one was a fix of this sort than by chance."""
    expected = 1 - (1 - by_chance) ** commits
    return np.where(expected > 0, is_touched / expected.clip(TINY), 1.0)


@dataclass(frozen=True)
class Clues:
    """Clues are the facts that the changed paths give about the cohorts of one level."""

    changes: Changes
    touches: tuple[Touches, ...]
    # These two are by window, as `Changes.undone` returns them.
    is_undone: Array
    undone_by_chance: Array


class Breaks:
    """An instance models how likely a group is to break at the start of a cohort and to pass again at its end."""

    def __init__(
        self, history: History, cohorts: Cohorts, clues: Clues, time_to_fix: TimeToFix, priors: BreakPriors
    ) -> None:
        self._time_to_fix, touches = time_to_fix, clues.touches
        is_born, is_fixed = cohorts.passed < 0, cohorts.fixed < len(history.commits)
        suspects = np.where(is_born, 0, cohorts.first - cohorts.passed)
        risky = ~is_born * clues.changes.risky(cohorts.passed, cohorts.first)
        touched = [~is_born * touch.count(cohorts.test, cohorts.passed, cohorts.first) for touch in touches]
        self._opportunities = np.column_stack([risky, suspects, is_born, *touched])
        self._duration = time_to_fix.chances(
            np.maximum(suspects, 1), cohorts.last - cohorts.first, cohorts.fixed - cohorts.first, is_fixed
        )

        _, example = np.unique(cohorts.group_of_test, return_index=True)
        start, end = np.full(len(example), history.tested[0] - 1), np.full(len(example), history.tested[-1])
        # Some breaks are fixed before the group runs again, so a group that seldom runs shows fewer of its breaks.
        run_share = (runs_of_groups(history, cohorts) / (end - start))[:, None]
        while_present = np.maximum(run_share, history.run_share * len(history.tested) / (end - start)[:, None])
        seen = run_share / (1 - (1 - while_present) * time_to_fix.survival)
        touched = [touch.count(example, start, end) for touch in touches]
        self._exposure = np.stack([clues.changes.risky(start, end), end - start, 0 * end, *touched]) @ seen
        self._exposure[2] = len(example)
        self._seen = seen[cohorts.group].mean(axis=0)

        ending = priors.reads_fixes * is_fixed * (cohorts.fixed - cohorts.last)
        signs = [signs_of_a_fix(clues.is_undone[cohorts.window], clues.undone_by_chance[cohorts.window], ending)]
        for touch, in_all in zip(touches, touched, strict=True):
            is_touched = touch.count(cohorts.test, cohorts.last, cohorts.fixed) > 0
            signs.append(signs_of_a_fix(is_touched, (in_all / (end - start))[cohorts.group], ending))
        self._signs = np.column_stack([np.ones(len(cohorts)), *signs])
        # A break that ends as its own files change counts as fixed.
        has_visible_fix = clues.is_undone[cohorts.window] | (self._signs[:, 2:-1] > 1).any(axis=1)
        is_known = clues.changes.are_known(cohorts.last, cohorts.fixed) & priors.reads_fixes
        passing = np.where(cohorts.cases == 1, *priors.passes_by_itself) * (cohorts.length == 1) * 0.5**cohorts.repeats
        self._passing_seen, self._passing_unseen = (
            passing * is_known * ~has_visible_fix,
            passing * ~is_known * priors.passes_unseen,
        )
        near = (1 - priors.fix_not_visible) / len(signs)
        self._fix_prior = priors.weight_of_fixes * np.array([priors.fix_not_visible, *[near] * len(signs)])
        self._fix_shares = normalised(self._fix_prior)

        onsets = [priors.per_change, priors.from_outside]
        if not touches:
            scale = sum(rate.events for rate in onsets)
            onsets = [Rate(priors.wide.events * rate.events / scale, priors.wide.opportunities) for rate in onsets]
        self._prior = np.array([*onsets, priors.at_birth, *[priors.per_touch] * len(touches)])
        self._rates = self._prior[:, 0] / self._prior[:, 1]
        # The first guess comes from the long cohorts, which flakes explain least.
        self.learn(0.3 * (cohorts.length >= 3) * bool(touches), np.zeros(len(cohorts)))

    @property
    def per_commit(self) -> float:
        return float(self._rates[:2].sum())

    @property
    def per_touch(self) -> Array:
        return np.asarray(self._rates[3:])

    def chances(self) -> tuple[Array, Array]:
        """Return each cohort's chance of a break that lasts until it is fixed, and its chance of a passing break."""
        onset = self._opportunities @ self._rates
        course = (self._duration @ self._time_to_fix.shares) * (self._signs @ self._fix_shares)
        # The lack of a visible fix is evidence only to the extent that this history's fixes are visible.
        return onset * course, onset * (self._passing_seen * (1 - self._fix_shares[0]) + self._passing_unseen)

    def learn(self, p_break: Array, p_passing: Array) -> Array:
        """Update the rates from the beliefs, and return the expected number of breaks under each law of `TimeToFix`."""
        breaks = (p_break + p_passing) @ normalised(self._opportunities * self._rates)
        exposure = self._exposure @ self._time_to_fix.shares
        self._rates = np.maximum((breaks + self._prior[:, 0]) / (exposure + self._prior[:, 1]), TINY)
        self._fix_shares = normalised(p_break @ normalised(self._signs * self._fix_shares) + self._fix_prior)
        return np.asarray(p_break @ normalised(self._duration * self._time_to_fix.shares) / self._seen)


def runs_of_groups(history: History, cohorts: Cohorts) -> Array:
    """Estimate how often each group ran, as the number of steps of its busiest test."""
    groups = int(cohorts.group_of_test.max()) + 1
    return extreme_by(np.maximum, cohorts.group_of_test, history.tests["steps"].to_numpy(), groups)
