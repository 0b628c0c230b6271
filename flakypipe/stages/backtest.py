"""Replay the published history, and keep the result for the report. It needs no Spark, and changes no release."""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.errors import StorageError
from flakypipe.model.backtest import BACKTEST_KEY, Backtest, BreakDefinition
from flakypipe.model.text import counted
from flakypipe.selection.backtest.comparison import compare, recommend
from flakypipe.selection.backtest.scoring import counts_for_apfd
from flakypipe.selection.backtest.truth import truth_of
from flakypipe.stages.recent_history import recent_history
from flakypipe.tables.columns import TEST
from flakypipe.tables.judged import FAILURES
from flakypipe.tables.store import AUTHORS
from flakypipe.warehouse import Snapshot

log = logging.getLogger("flakypipe")


def backtest(snapshot: Snapshot, settings: Settings) -> Backtest:
    history = recent_history(snapshot, settings.backtest_runs, _authors(snapshot))
    truth = truth_of(history, _breaks(snapshot, settings.backtest_breaks))
    is_for_apfd = [counts_for_apfd(run) for run in history.runs() if run.is_history]
    log.info("Replaying %s with %s.", counted(len(is_for_apfd), "commit"), counted(len(history.tests), "test"))
    scores = []
    for score in compare(history, truth, settings):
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
    snapshot.store.write(BACKTEST_KEY, result.model_dump_json(indent=1).encode())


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
