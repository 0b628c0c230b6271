"""Define the strategies that pick tests. Each learns only from its own picks, and all obey the same rules."""

from dataclasses import dataclass

import numpy as np

from flakypipe.config.uses import SelectingSettings
from flakypipe.core.arrow import Flags, Floats, Ints
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.commit_log import ChangeTraits
from flakypipe.ranking.memory import Memory
from flakypipe.ranking.picking import allowance, costs, highest_first, rank, shuffled, spend
from flakypipe.ranking.reach import Reach
from flakypipe.ranking.risk import Knowledge
from flakypipe.ranking.runs import Run, RunHistory

_HALF_LIFE_RUNS = 100


@dataclass(frozen=True)
class Decision:
    order: Ints
    is_picked: Flags
    is_over_budget: bool = False


class Strategy:
    """A strategy picks the tests of highest `score`. Ties fall at random, so any spare budget explores."""

    def __init__(self, history: RunHistory) -> None:
        self.memory, self.score = Memory.blank(len(history.tests)), np.zeros(len(history.tests))

    def decide(self, change: ChangeTraits, tests: Ints, is_forced: Flags, budget: Budget) -> Decision:
        cost = costs(self.memory.duration_s[tests])
        order, is_picked = self._pick(change, tests, is_forced | (self.memory.last_commit[tests] < 0), cost, budget)
        return Decision(order, is_picked, bool(cost[is_picked].sum() > allowance(budget, cost)))

    def learn(self, run: Run) -> None:
        """Learn from a run that holds only the picked tests."""
        self.memory.observe(run)

    def _pick(
        self, change: ChangeTraits, tests: Ints, must_run: Flags, cost: Floats, budget: Budget
    ) -> tuple[Ints, Flags]:
        order = highest_first(self.score[tests], shuffled(len(tests), change))
        return order, spend(budget, cost, must_run, order)


class Random(Strategy):
    """This strategy leaves every score at 0."""


class MostRecentlyFailed(Strategy):
    def learn(self, run: Run) -> None:
        super().learn(run)
        self.score[run.tests[run.failed]] = run.commit + 1


class MostOftenFailed(Strategy):
    def learn(self, run: Run) -> None:
        super().learn(run)
        self.score *= 0.5 ** (run.is_history / _HALF_LIFE_RUNS)
        self.score[run.tests[run.failed]] += 1


class Production(Strategy):
    """This strategy ranks tests as `select` does."""

    def __init__(self, history: RunHistory, settings: SelectingSettings, reach: Reach | None = None) -> None:
        super().__init__(history)
        self.knowledge, self.settings, self.reach = Knowledge(history.places, history.log, self.memory), settings, reach

    def _pick(
        self, change: ChangeTraits, tests: Ints, must_run: Flags, _cost: Floats, budget: Budget
    ) -> tuple[Ints, Flags]:
        reached = None
        if self.reach and change.paths:
            reached = self.reach.of(dict.fromkeys(change.paths), change.time, known_at=change.time).only(tests)
        ranking = rank(self.knowledge, change, tests, must_run, self.settings.max_skip_days, reached)
        return ranking.order, ranking.within(budget)
