"""Ways to pick tests. Each learns only from the results of its own picks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from flakypipe.config.uses import SelectingSettings
from flakypipe.core.arrow import Flags, Floats, Ints
from flakypipe.pipeline.training.learning import Learner
from flakypipe.pipeline.training.runs import RunHistory
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.commit_log import ChangeTraits
from flakypipe.ranking.features import Outlook
from flakypipe.ranking.memory import Cause
from flakypipe.ranking.picking import allowance, costs, fill, highest_first, rank, shuffled
from flakypipe.ranking.reach import Reach, listed
from flakypipe.ranking.regression import HEURISTIC
from flakypipe.ranking.runs import Run

# Training every night would take most of a replay's time, and a few more breaks barely move the weights.
_GROWTH_BEFORE_TRAINING = 1.15
_HALF_LIFE_RUNS = 100


@dataclass(frozen=True)
class Decision:
    order: Ints
    is_picked: Flags
    is_over_budget: bool = False


class Picker(ABC):
    @abstractmethod
    def decide(self, change: ChangeTraits, tests: Ints, budget: Budget) -> Decision: ...

    @abstractmethod
    def learn(self, day: list[tuple[Run, Ints]]) -> None:
        """Each of a day's runs, cut down to what was picked, with the tests that were skipped."""


class Production(Picker):
    """The nightly training and the ranking of `select`."""

    def __init__(self, history: RunHistory, settings: SelectingSettings, reach: Reach | None = None) -> None:
        self.learner, self.settings, self.reach = Learner(history, settings.selection_history_runs), settings, reach
        self.sweeping = set(listed(set().union(*history.paths), settings.select_everything_paths))
        self.model, self.trained_on = HEURISTIC, 0

    def decide(self, change: ChangeTraits, tests: Ints, budget: Budget) -> Decision:
        reached = None
        if self.reach and change.paths:
            reached = self.reach.of(dict.fromkeys(change.paths), change.time, known_at=change.time).only(tests)
        outlook = Outlook(self.learner.knowledge, change)
        ranking = rank(outlook, self.model, tests, self.settings.max_skip_days, reached=reached)
        is_picked = ranking.within(budget) if self.sweeping.isdisjoint(change.paths) else np.ones(len(tests), bool)
        return Decision(ranking.order, is_picked, ranking.exceeds(budget, is_picked))

    def learn(self, day: list[tuple[Run, Ints]]) -> None:
        for run, skipped in day:
            self.learner.observe(run, skipped)
        failures = self.learner.knowledge.memory.failures
        breaking_runs = len(np.unique(failures.commit[failures.cause == Cause.BREAK]))
        if breaking_runs > self.trained_on * _GROWTH_BEFORE_TRAINING:
            self.model, self.trained_on = self.learner.train(), breaking_runs


class Random(Picker):
    """Also breaks the ties of the other baselines, which so explore with what budget they have left."""

    def __init__(self, history: RunHistory) -> None:
        self.score: Floats = np.zeros(len(history.tests))
        self.duration_s = np.full(len(history.tests), np.nan)

    def decide(self, change: ChangeTraits, tests: Ints, budget: Budget) -> Decision:
        order = highest_first(self.score[tests], shuffled(len(tests), change))
        cost = costs(self.duration_s[tests])
        return Decision(order, fill(order, cost, allowance(budget, cost)))

    def learn(self, day: list[tuple[Run, Ints]]) -> None:
        for run, _ in day:
            self.note_failures(run.tests[run.failed], run)
            timed, durations = run.new_durations()
            self.duration_s[timed] = durations

    def note_failures(self, tests: Ints, run: Run) -> None:
        pass


class MostRecentlyFailed(Random):
    def note_failures(self, tests: Ints, run: Run) -> None:
        self.score[tests] = run.commit + 1


class MostOftenFailed(Random):
    def note_failures(self, tests: Ints, run: Run) -> None:
        if run.is_history:
            self.score *= 0.5 ** (1 / _HALF_LIFE_RUNS)
        self.score[tests] += 1
