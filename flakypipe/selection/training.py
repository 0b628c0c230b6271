"""Learn from runs in order: describe each test as it stood before a run, then see what the run said."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from flakypipe.selection.arrays import Flags, Floats, Ints
from flakypipe.selection.features import CHANGE_FEATURES, Features, Knowledge, Outlook
from flakypipe.selection.history import History
from flakypipe.selection.memory import Cause, Memory
from flakypipe.selection.model import HEURISTIC, INTERCEPT, Model, Weights, probability, weigh
from flakypipe.selection.runs import Run

FEWEST_RUNS_TO_LEARN_FROM = 10

_SAMPLE = 100
# A commit that breaks a thousand tests is still one event.
_MOST_FAILURES_COUNTED = 30
# The inverse of how hard weights are pulled toward the heuristic's.
_FREEDOM = 0.02
# Scaled up, the heuristic's score escapes that pull.
_HEURISTIC_SCALE = 10


@dataclass(frozen=True)
class Examples:
    features: Floats
    commit: Ints
    knows_paths: Flags
    # The entry in the failures, whose cause may only be settled later; -1 for a pass.
    failure: Ints
    # How many verdicts each example stands for.
    weight: Floats


class Learner:
    def __init__(self, history: History, runs_kept: int) -> None:
        self.knowledge = Knowledge(history.places, history.log, Memory.blank(history.places))
        self._names: list[str] = []
        # Pull requests are counted apart, so that they cannot push the main line out.
        self._examples: dict[bool, deque[Examples]] = {each: deque(maxlen=runs_kept) for each in (True, False)}

    def observe(self, run: Run, skipped: Ints | slice = slice(None)) -> None:
        """Unless `skipped` says which, every test without a verdict counts as skipped."""
        memory, random = self.knowledge.memory, np.random.default_rng(run.change.known_commits)
        was_failing = (memory.streak > 0)[run.tests]
        strata = [run.failed & ~was_failing, run.passing & ~was_failing]
        if run.is_history:
            strata += [run.failed & was_failing, run.passing & was_failing]
        samples = [_sample(stratum, random) for stratum in strata]
        rows, weight = (np.concatenate(parts) for parts in zip(*samples, strict=True))
        outlook = Outlook(self.knowledge, run.change)
        features = outlook.features(run.tests[rows])
        entries = np.append(memory.observe(run, skipped, self.knowledge.places, outlook.near), -1)
        failure = entries[np.where(run.failed[rows], np.flatnonzero(run.failed).searchsorted(rows), -1)]
        self._names = list(features)
        commit, knows_paths = np.full(len(rows), run.commit), np.full(len(rows), bool(run.change.paths))
        matrix = np.column_stack(list(features.values()))
        self._examples[run.is_history].append(Examples(matrix, commit, knows_paths, failure, weight))

    def train(self) -> Model:
        if not (of_runs := [vars(each).values() for kept in self._examples.values() for each in kept]):
            return HEURISTIC
        seen = Examples(*map(np.concatenate, zip(*of_runs, strict=True)))
        # A pass has the entry -1, and so the cause put last here: like a flake, it is no real failure.
        cause = np.append(self.knowledge.memory.failures.cause, Cause.FLAKE)[seen.failure]
        was_failing = seen.features[:, self._names.index("streak")] > 0

        def fit(is_used: Flags, start: Weights, without: tuple[str, ...] = ()) -> Weights:
            rows = np.flatnonzero(is_used & (cause != Cause.UNDECIDED))
            features = {name: seen.features[rows, at] for at, name in enumerate(self._names) if name not in without}
            return _fit(features, cause[rows] == Cause.BREAK, seen.weight[rows], seen.commit[rows], start)

        return Model(
            fit(~was_failing & seen.knows_paths, HEURISTIC.breaking_by_change),
            fit(~was_failing, HEURISTIC.breaking, without=CHANGE_FEATURES),
            fit(was_failing, HEURISTIC.staying_broken, without=CHANGE_FEATURES),
        )


def _sample(is_member: Flags, random: np.random.Generator) -> tuple[Ints, Floats]:
    members = np.flatnonzero(is_member)
    drawn = members if len(members) <= _SAMPLE else random.choice(members, _SAMPLE, replace=False)
    return drawn, np.full(len(drawn), len(members) / max(len(drawn), 1))


def _fit(features: Features, fails: Flags, weight: Floats, commit: Ints, start: Weights) -> Weights:
    if min(len(np.unique(commit[fails])), len(np.unique(commit[~fails]))) < FEWEST_RUNS_TO_LEARN_FROM:
        return start
    # Slow to import, and a short history does without.
    from scipy.optimize import brentq
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    failures_at_commit = np.maximum(np.bincount(commit, fails)[commit], 1)
    say = np.where(fails, np.minimum(1, _MOST_FAILURES_COUNTED / failures_at_commit), weight / weight[~fails].mean())
    heuristic = _HEURISTIC_SCALE * weigh(start | {INTERCEPT: 0}, features)
    regression = LogisticRegression(C=_FREEDOM, solver="newton-cholesky")
    with threadpool_limits(1):  # Sums taken on several threads differ in their last digits.
        regression.fit(np.column_stack([heuristic, *features.values()]), fails, sample_weight=say)
    trust, *corrections = regression.coef_[0].tolist()
    weights = {INTERCEPT: 0.0} | {
        name: _HEURISTIC_SCALE * trust * start.get(name, 0) + correction
        for name, correction in zip(features, corrections, strict=True)
    }
    # Sampling moved the odds. Move them back, so that as many failures are expected as happened.
    log_odds, happened = weigh(weights, features), weight[fails].sum()
    reach = np.abs(log_odds).max() + 30
    weights[INTERCEPT] = brentq(lambda shift: (weight * probability(log_odds + shift)).sum() - happened, -reach, reach)
    return {name: round(value, 6) for name, value in weights.items()}
