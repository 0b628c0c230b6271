"""Replay the published history, and keep the result for the report. It needs no Spark, and changes no release."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.errors import StorageError
from flakypipe.exports.backtest.result import BACKTEST_KEY, Backtest, BreakDefinition, Score, Strategy
from flakypipe.exports.backtest.scoring import Scorecard, Truth, counts_for_apfd, truth_of
from flakypipe.exports.backtest.strategies import (
    Decision,
    MostOftenFailed,
    MostRecentlyFailed,
    Picker,
    Production,
    Random,
)
from flakypipe.pipeline.records import Records
from flakypipe.pipeline.training.runs import RunHistory, recent_history
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.features import DAY_S
from flakypipe.ranking.reach import Reach
from flakypipe.ranking.runs import Run
from flakypipe.tables.declaration import TEST
from flakypipe.tables.judged import FAILURES
from flakypipe.tables.store import AUTHORS
from flakypipe.warehouse import Snapshot

log = logging.getLogger("flakypipe")

_BASELINES: dict[Strategy, Callable[[RunHistory], Picker]] = {
    "random": Random,
    "most_recently_failed": MostRecentlyFailed,
    "most_often_failed": MostOftenFailed,
}
# As a share of all test time. A few long tests can keep a baseline from coming so near.
_EQUAL_TIME, _MOST_TRIES = 0.004, 4


def replay(history: RunHistory, picker: Picker, budget: Budget) -> Iterator[tuple[Run, Decision]]:
    """The candidates at a commit are the tests that really ran there.

    As in production, results are learned from overnight, and on the first day, with no tables yet, everything runs.
    """
    days = groupby(history.runs(), lambda run: run.change.time // DAY_S)
    for number, (_, runs) in enumerate(days):
        seen = []
        for run in runs:
            decision = picker.decide(run.change, run.tests, budget)
            if number == 0:
                decision = Decision(decision.order, np.ones(len(run.tests), bool))
            yield run, decision
            seen.append((run.only(decision.is_picked), run.tests[~decision.is_picked]))
        picker.learn(seen)


def compare(history: RunHistory, truth: Truth, settings: Settings, reach: Reach | None) -> Iterator[Score]:
    for share in sorted(set(settings.backtest_budgets)):
        ours = Scorecard(truth, history, replay(history, Production(history, settings, reach), Budget(share)))
        yield ours.score("flakypipe", share)
        for strategy, picker in _BASELINES.items():
            yield _in_equal_time(history, truth, picker, ours.spent).score(strategy, share)


def _in_equal_time(
    history: RunHistory, truth: Truth, picker: Callable[[RunHistory], Picker], spent: float
) -> Scorecard:
    """Tests that must run take `select` over its budget. A baseline gets the budget that spends as much."""
    share, tried = spent, list[Scorecard]()
    while len(tried) < _MOST_TRIES and not (tried and abs(tried[-1].spent - spent) <= _EQUAL_TIME):
        tried.append(Scorecard(truth, history, replay(history, picker(history), Budget(share))))
        share = min(max(share + spent - tried[-1].spent, 0), 1)
    return min(tried, key=lambda card: abs(card.spent - spent))


def recommend(scores: Sequence[Score], recall: float) -> float | None:
    ours = ((score.budget, score.commit_recall) for score in scores if score.strategy == "flakypipe")
    return min((budget for budget, caught in ours if caught and caught.value >= recall), default=None)


def backtest(snapshot: Snapshot, settings: Settings) -> Backtest:
    history = recent_history(snapshot, settings.backtest_runs, _authors(snapshot))
    truth = truth_of(history, _breaks(snapshot, settings.backtest_breaks))
    is_for_apfd = [counts_for_apfd(run) for run in history.runs() if run.is_history]
    log.info("Replaying %s with %s.", counted(len(is_for_apfd), "commit"), counted(len(history.tests), "test"))
    scores = []
    reach = Records.of(snapshot, settings).reach(snapshot, history.tests, set().union(*history.paths))
    for score in compare(history, truth, settings, reach):
        scores.append(score)
        if score.strategy == "flakypipe":
            log.info("At %g%%, caught %d of %d.", 100 * score.budget, score.breaking_commits_caught, len(truth.broken))
    return Backtest(
        release_id=snapshot.release.release_id,
        as_of=snapshot.release.as_of,
        breaks=settings.backtest_breaks,
        commits=len(is_for_apfd),
        breaking_commits=len(truth.broken),
        transitions=sum(map(len, (*truth.broken.values(), *truth.fixed.values()))),
        apfd_commits=sum(is_for_apfd),
        wanted_recall=settings.backtest_recall,
        recommended_budget=recommend(scores, settings.backtest_recall),
        scores=scores,
    )


def save_backtest(snapshot: Snapshot, result: Backtest) -> None:
    snapshot.store.write_over_own(BACKTEST_KEY, result.model_dump_json(indent=1).encode(), b'"recommended_budget"')


def _breaks(snapshot: Snapshot, definition: BreakDefinition) -> pa.Table:
    columns = [*TEST, "last_passed_commit", "first_failed_commit", "fixed_commit", "length", "cause"]
    is_real = pc.field("length") >= 2 if definition == "repeated" else pc.field("cause") == "breakage"
    return snapshot.read(FAILURES, columns).filter(is_real & pc.field("last_passed_commit").is_valid())


def _authors(snapshot: Snapshot) -> pa.Table:
    try:
        return snapshot.read(AUTHORS)
    except StorageError:
        log.warning("The warehouse's private/ prefix cannot be read, so this replay does without author counts.")
        return AUTHORS.schema.empty_table()
