"""Replay the published history, and save the result for the report. No release is changed."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.config.uses import SelectingSettings
from flakypipe.core.arrow import Ints
from flakypipe.core.text import counted
from flakypipe.exports.backtest.result import BACKTEST_KEY, Backtest, BreakDefinition, Score, StrategyName
from flakypipe.exports.backtest.scoring import Truth, counts_for_apfd, score_replay, truth_of
from flakypipe.exports.backtest.strategies import (
    Decision,
    MostOftenFailed,
    MostRecentlyFailed,
    Production,
    Random,
    Strategy,
)
from flakypipe.pipeline.records import Records
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.commit_log import DAY_S
from flakypipe.ranking.picking import edited
from flakypipe.ranking.reach import Reach, run_everything_paths
from flakypipe.ranking.runs import Run, RunHistory, recent_history
from flakypipe.tables.declaration import TEST
from flakypipe.tables.judged import FAILURES
from flakypipe.warehouse import Snapshot

log = logging.getLogger("flakypipe")


def forced_tests(history: RunHistory, settings: SelectingSettings) -> dict[int, Ints]:
    """Return, for each commit, the indexes in its run of the tests that the change forces every strategy to run."""
    ids, files = (np.array(history.tests[name].to_pylist(), object) for name in ("test_id", "file"))
    everything = set(run_everything_paths(set().union(*history.paths), settings))
    return {
        run.commit: np.flatnonzero(
            edited(run.change.paths, ids[run.tests].tolist(), files[run.tests].tolist())
            | (not everything.isdisjoint(run.change.paths))
        )
        for run in history.runs()
    }


def replay(
    history: RunHistory, forced: dict[int, Ints], strategy: Strategy, budget: Budget
) -> Iterator[tuple[Run, Decision]]:
    """Yield each run with the strategy's picks among the tests that really ran. Results are learned overnight."""
    for _, runs in groupby(history.runs(), lambda run: run.change.time // DAY_S):
        seen = []
        for run in runs:
            is_forced = np.zeros(len(run.tests), bool)
            is_forced[forced[run.commit]] = True
            decision = strategy.decide(run.change, run.tests, is_forced, budget)
            yield run, decision
            seen.append(run.only(decision.is_picked))
        for run in seen:
            strategy.learn(run)


def _scores(history: RunHistory, truth: Truth, settings: Settings, reach: Reach | None) -> Iterator[Score]:
    forced = forced_tests(history, settings)
    for share in sorted(set(settings.backtest_budgets)):
        strategies: dict[StrategyName, Strategy] = {
            "flakypipe": Production(history, settings, reach),
            "random": Random(history),
            "most_recently_failed": MostRecentlyFailed(history),
            "most_often_failed": MostOftenFailed(history),
        }
        for name, strategy in strategies.items():
            score = score_replay(name, share, truth, history, replay(history, forced, strategy, Budget(share)))
            if name == "flakypipe":
                log.info("At %g%%, caught %d of %d.", 100 * share, score.breaking_commits_caught, len(truth.broken))
            yield score


def _recommended(scores: Sequence[Score], recall: float) -> float | None:
    ours = ((score.budget, score.commit_recall) for score in scores if score.strategy == "flakypipe")
    return min((budget for budget, caught in ours if caught and caught.value >= recall), default=None)


def backtest(snapshot: Snapshot, settings: Settings) -> Backtest:
    history = recent_history(snapshot, settings.backtest_runs)
    truth = truth_of(history, _breaks(snapshot, settings.backtest_breaks))
    is_for_apfd = [counts_for_apfd(run) for run in history.runs() if run.is_history]
    log.info("Replaying %s with %s.", counted(len(is_for_apfd), "commit"), counted(len(history.tests), "test"))
    reach = Records.of(snapshot, settings).reach(snapshot, history.tests, set().union(*history.paths))
    scores = list(_scores(history, truth, settings, reach))
    return Backtest(
        release_id=snapshot.release.release_id,
        as_of=snapshot.release.as_of,
        breaks=settings.backtest_breaks,
        has_durations=any(not np.isnan(run.duration_s).all() for run in history.runs()),
        commits=len(is_for_apfd),
        breaking_commits=len(truth.broken),
        transitions=sum(map(len, (*truth.broken.values(), *truth.fixed.values()))),
        apfd_commits=sum(is_for_apfd),
        wanted_recall=settings.backtest_recall,
        recommended_budget=_recommended(scores, settings.backtest_recall),
        scores=scores,
    )


def save_backtest(snapshot: Snapshot, result: Backtest) -> None:
    snapshot.store.write_over_own(BACKTEST_KEY, result.model_dump_json(indent=1).encode(), b'"recommended_budget"')


def _breaks(snapshot: Snapshot, definition: BreakDefinition) -> pa.Table:
    columns = [*TEST, "last_passed_commit", "first_failed_commit", "fixed_commit", "length", "cause"]
    is_real = pc.field("length") >= 2 if definition == "repeated" else pc.field("cause") == "breakage"
    return snapshot.read(FAILURES, columns).filter(is_real & pc.field("last_passed_commit").is_valid())
