"""Order the tests, and take the best that a budget pays for."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from flakypipe.core.arrow import Flags, Floats, Ints
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.commit_log import ChangeTraits
from flakypipe.ranking.features import DAY_S, Features, Outlook
from flakypipe.ranking.reach import Link, Reached
from flakypipe.ranking.regression import Model

# Even a test reported as instant takes a moment to start.
_LEAST_COST_S = 0.001
# Tests that were skipped together would fall due together. So they take turns from this part of the allowed wait on,
_TURNS_BEGIN = 0.25
# with at most this share of the budget, which leaves the rest to those that are likely to fail.
_MOST_FOR_TURNS = 0.5
_HEADROOM = 0.005


class Duty(IntEnum):
    """Why a test runs whatever the budget."""

    NONE = 0
    FAILING = 1
    UNFINISHED = 2
    EDITED = 3
    NEW = 4
    OVERDUE = 5


@dataclass(frozen=True)
class Ranking:
    """One value for each candidate, and their `order`, the likeliest to fail first."""

    features: Features
    p_failure: Floats
    duty: Ints
    cost: Floats
    # How long it has been skipped, as a share of the longest allowed.
    waited: Floats
    order: Ints
    # Its `Link` to the change, if there are dependencies to tell it by.
    link: Ints | None

    @property
    def p_transition(self) -> Floats:
        return np.where(self.features["streak"] > 0, 1 - self.p_failure, self.p_failure)

    @cached_property
    def is_due(self) -> Flags:
        return self.waited > _TURNS_BEGIN

    def within(self, budget: Budget) -> Flags:
        """Those that must run, those whose turn it is, then the most chance of a real failure for each second."""
        must_run, is_overdue = self.duty != Duty.NONE, self.duty == Duty.OVERDUE
        if budget.is_affected and self.link is not None:
            return np.asarray(must_run | (self.link != Link.NONE))
        left = allowance(budget, self.cost) - self.cost[must_run & ~is_overdue].sum()
        for_turns = _MOST_FOR_TURNS * max(left, 0)
        for_overdue = min(self.cost[is_overdue].sum(), for_turns)
        others = self.order[~must_run[self.order]]
        in_turn = fill(highest_first(self.waited, others[self.is_due[others]]), self.cost, for_turns - for_overdue)
        left -= for_overdue + self.cost[in_turn].sum()
        by_worth = highest_first(self.p_failure / self.cost, others[~in_turn[others]])
        best = fill(by_worth, self.cost, left)
        is_picked: Flags = must_run | in_turn | self._with_headroom(best, by_worth, budget)
        return is_picked

    def _with_headroom(self, is_picked: Flags, by_worth: Ints, budget: Budget) -> Flags:
        """Durations are estimates, and choosing the quick favours those that are too low. So the last picks go."""
        is_exact = np.ptp(self.cost) == 0 if len(self.cost) else True
        if is_exact or self.cost.sum() <= allowance(budget, self.cost):
            return is_picked
        worst_first = by_worth[is_picked[by_worth]][::-1]
        is_kept = is_picked.copy()
        is_kept[worst_first[np.cumsum(self.cost[worst_first]) <= _HEADROOM * self.cost[is_picked].sum()]] = False
        return is_kept

    def exceeds(self, budget: Budget, is_picked: Flags) -> bool:
        return bool(self.cost[is_picked].sum() > allowance(budget, self.cost))


def rank(
    outlook: Outlook,
    model: Model,
    tests: Ints,
    max_skip_days: float,
    is_edited: Flags | None = None,
    reached: Reached | None = None,
) -> Ranking:
    """Without `is_edited`, as in a replay, the model's own feature stands in for it."""
    memory, change, features = outlook.memory, outlook.change, outlook.features(tests)
    last_commit, end_of_day = memory.last_commit[tests], (change.time // DAY_S + 1) * DAY_S
    waited = (end_of_day - memory.skipped_since[tests]) / (max_skip_days * DAY_S)
    duties = {
        Duty.FAILING: memory.streak[tests] > 0,
        Duty.UNFINISHED: (last_commit >= 0) & (memory.unfinished_commit[tests] == last_commit),
        Duty.EDITED: features["edited"] > 0 if is_edited is None else is_edited,
        Duty.NEW: last_commit < 0,
        Duty.OVERDUE: waited > 1,
    }
    duty = np.select(list(duties.values()), list(duties), Duty.NONE)
    p_failure = model.p_failure(features, bool(change.paths))
    cost = costs(memory.duration_s[tests])
    if reached:
        p_failure = np.where(features["streak"] > 0, p_failure, _given_reach(p_failure, reached, cost))
    # Ties left in the order of ids would go to a few whole suites, whose tests mostly fail together.
    order = highest_first(p_failure, shuffled(len(tests), change))
    return Ranking(features, p_failure, duty, cost, waited, order, reached.link if reached else None)


def _given_reach(p_failure: Floats, reached: Reached, cost: Floats) -> Floats:
    """History says how many tests will fail, and reach moves that chance to those that can."""
    odds = p_failure / (1 - p_failure)
    weighed = odds * reached.odds
    if (is_running := reached.link >= Link.FILE).any():
        # A longer test puts the changed code to more use, though not in proportion.
        weighed[is_running] *= np.sqrt(cost[is_running] / cost[is_running].mean())
    if (reached.link >= Link.IMPORT).any():
        weighed *= odds.sum() / weighed.sum()
    chance: Floats = weighed / (1 + weighed)
    return chance


def shuffled(size: int, change: ChangeTraits) -> Ints:
    return np.random.default_rng(change.known_commits).permutation(size)


def costs(durations: Floats) -> Floats:
    """A test with no duration costs the mean of the others. With no durations at all, each costs 1."""
    is_known = ~np.isnan(durations)
    usual = durations[is_known].mean() if is_known.any() else 1
    return np.maximum(np.where(is_known, durations, usual), _LEAST_COST_S)


def allowance(budget: Budget, cost: Floats) -> float:
    """Sums taken in different orders differ slightly, and 100% must pay for every test."""
    return budget.allowance(float(cost.sum())) * (1 + 1e-9)


def fill(waiting: Ints, cost: Floats, left: float) -> Flags:
    """Take tests in the given order, passing over any that no longer fits."""
    is_picked = np.zeros(len(cost), bool)
    while len(waiting := waiting[cost[waiting] <= left]):
        spent = np.cumsum(cost[waiting])
        taken = int(spent.searchsorted(left, "right"))
        is_picked[waiting[:taken]] = True
        left, waiting = left - spent[taken - 1], waiting[taken:]
    return is_picked


def highest_first(values: Floats, among: Ints) -> Ints:
    return among[np.argsort(-values[among], kind="stable")]
