"""Learn from the recent runs in order."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, Floats, Ints, numbers
from flakypipe.pipeline.training.runs import RunHistory
from flakypipe.ranking.features import CHANGE_FEATURES, Features, Knowledge, Outlook
from flakypipe.ranking.memory import Cause, Memory
from flakypipe.ranking.regression import HEURISTIC, INTERCEPT, Model, Weights, probability, weigh
from flakypipe.ranking.runs import Run
from flakypipe.ranking.state import Learned
from flakypipe.tables.selection import SELECTION_TESTS

FEWEST_RUNS_TO_LEARN_FROM = 10

_SAMPLE = 100
# A commit that breaks a thousand tests is still one event.
_MOST_FAILURES_COUNTED = 30
# The inverse of how hard weights are pulled toward the heuristic's.
_FREEDOM = 0.02
# Scaled up, the heuristic's score escapes that pull.
_HEURISTIC_SCALE = 10


@dataclass(frozen=True)
class TrainingRows:
    features: Floats
    commit: Ints
    knows_paths: Flags
    # The entry in the failures, whose cause may only be settled later; -1 for a pass.
    failure: Ints
    # How many verdicts each example stands for.
    weight: Floats


@dataclass(frozen=True)
class Examples:
    names: list[str]
    rows: TrainingRows
    cause: Ints


class Learner:
    def __init__(self, history: RunHistory, runs_kept: int, shards: int = 1) -> None:
        """If the history is one of several `shards`, it draws its share of the examples."""
        self._sample_size = math.ceil(_SAMPLE / shards)
        self.knowledge = Knowledge(history.places, history.log, Memory.blank(history.places))
        self._names: list[str] = []
        # Pull requests are counted apart, so that they cannot push the main line out.
        self._examples: dict[bool, deque[TrainingRows]] = {each: deque(maxlen=runs_kept) for each in (True, False)}

    def observe(self, run: Run, skipped: Ints | slice = slice(None)) -> None:
        """Unless `skipped` says which, every test without a verdict counts as skipped."""
        memory, random = self.knowledge.memory, np.random.default_rng(run.change.known_commits)
        was_failing = (memory.streak > 0)[run.tests]
        strata = [run.failed & ~was_failing, run.passing & ~was_failing]
        if run.is_history:
            strata += [run.failed & was_failing, run.passing & was_failing]
        samples = [_sample(stratum, self._sample_size, random) for stratum in strata]
        rows, weight = (np.concatenate(shards) for shards in zip(*samples, strict=True))
        outlook = Outlook(self.knowledge, run.change)
        features = outlook.features(run.tests[rows])
        entries = np.append(memory.observe(run, skipped, self.knowledge.places, outlook.near), -1)
        failure = entries[np.where(run.failed[rows], np.flatnonzero(run.failed).searchsorted(rows), -1)]
        self._names = list(features)
        commit, knows_paths = np.full(len(rows), run.commit), np.full(len(rows), bool(run.change.paths))
        matrix = np.column_stack(list(features.values()))
        self._examples[run.is_history].append(TrainingRows(matrix, commit, knows_paths, failure, weight))

    def examples(self) -> Examples | None:
        if not (of_runs := [vars(each).values() for kept in self._examples.values() for each in kept]):
            return None
        seen = TrainingRows(*map(np.concatenate, zip(*of_runs, strict=True)))
        # A pass has the entry -1, and so the cause put last here: like a flake, it is no real failure.
        return Examples(self._names, seen, np.append(self.knowledge.memory.failures.cause, Cause.FLAKE)[seen.failure])

    def train(self) -> Model:
        return train(list(filter(None, [self.examples()])))


def train(shards: Sequence[Examples]) -> Model:
    if not shards:
        return HEURISTIC
    seen = TrainingRows(*map(np.concatenate, zip(*(vars(shard.rows).values() for shard in shards), strict=True)))
    names, cause = shards[0].names, np.concatenate([shard.cause for shard in shards])
    was_failing = seen.features[:, names.index("streak")] > 0

    def fit(is_used: Flags, start: Weights, without: tuple[str, ...] = ()) -> Weights:
        rows = np.flatnonzero(is_used & (cause != Cause.UNDECIDED))
        features = {name: seen.features[rows, at] for at, name in enumerate(names) if name not in without}
        return _fit(features, cause[rows] == Cause.BREAK, seen.weight[rows], seen.commit[rows], start)

    return Model(
        fit(~was_failing & seen.knows_paths, HEURISTIC.breaking_by_change),
        fit(~was_failing, HEURISTIC.breaking, without=CHANGE_FEATURES),
        fit(was_failing, HEURISTIC.staying_broken, without=CHANGE_FEATURES),
    )


def _sample(is_member: Flags, size: int, random: np.random.Generator) -> tuple[Ints, Floats]:
    members = np.flatnonzero(is_member)
    drawn = members if len(members) <= size else random.choice(members, size, replace=False)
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


CURRENT_COLUMNS = (*SELECTION_TESTS.names, "rule_label", "mean_duration_s")


def learn(
    history: RunHistory, current: pa.Table, runs_kept: int, shards: int
) -> tuple[pa.Table, Learned, Examples | None]:
    """`current` are the rows of `tests`. Returns their names in the order that the rest has them."""
    learner = Learner(history, runs_kept, shards)
    for run in history.runs():
        learner.observe(run)
    current = history.numbered(current.drop_columns(["runner", "file"]))
    tests, memory = numbers(current["test"]), learner.knowledge.memory
    is_untimed = np.isnan(memory.duration_s[tests])
    memory.duration_s[tests[is_untimed]] = current["mean_duration_s"].to_numpy()[is_untimed]
    is_idle = pc.equal(current["rule_label"], "no_verdict").to_numpy() & (memory.runs[tests] == 0)
    return history.tests.take(tests), Learned(learner.knowledge, tests, np.flatnonzero(is_idle)), learner.examples()
