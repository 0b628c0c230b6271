"""Compare each test's latest verdicts with the newest commit of the history."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, Ints
from flakypipe.core.outcomes import NOT_STARTED, UNFINISHED, Outcome
from flakypipe.history.arrays import extreme_by
from flakypipe.history.names import Names
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.tables.declaration import TEST

_RUNS_READ = 63


@dataclass(frozen=True)
class LatestRuns:
    """Each field has one value for each test."""

    # The gap is the number of commits since the test last passed or failed.
    gap: Ints
    # The test's latest verdict is that it did not build or did not end in time.
    is_unfinished: Flags
    # The test is skipped on purpose, or is only the name under which a module or a job once failed as a whole.
    is_set_aside: Flags


def latest_runs(history: Timeline, tests: pa.Table, failures: pa.Table) -> tuple[LatestRuns, Ints]:
    """Return the latest runs of `tests`, and each failure's row there or -1. `tests` has `status`, `last_result_at`."""
    newest = np.flatnonzero(history.is_tested)[-_RUNS_READ:]
    span = history.widened(newest[0], newest[-1]) if len(newest) else range(0)
    recent = history.only(span)
    rows = pa.concat_tables(recent.summaries(*TEST, "ran", "passing", "failed"))
    non_passing = pa.concat_tables(recent.non_passing(verdicts=[*UNFINISHED, *NOT_STARTED]))
    of_rows, test, of_failures = map(Names(tests).row, (rows, non_passing, failures))
    verdicts, position = Verdicts.among(recent, rows, of_rows, len(tests)), non_passing["position"].to_numpy()

    def latest(kinds: list[Outcome]) -> Ints:
        is_so = pc.is_in(non_passing["verdict"], pa.array(kinds, pa.string())).to_numpy() & (test >= 0)
        return extreme_by(np.maximum, test[is_so], position[is_so] + 1, len(tests)) - 1

    ran, stepped = verdicts.having("ran").latest(), verdicts.steps.latest()
    unfinished, not_started = latest(list(UNFINISHED)), latest(NOT_STARTED)
    is_skipped = ran > np.maximum.reduce([stepped, unfinished, not_started])
    is_blocked = pc.equal(tests["status"], "blocked").fill_null(False).to_numpy()
    # A whole module or job has no passes under its own name, so nothing would ever clear its failure.
    is_left_behind = (stepped < 0) & ((ran >= 0) | is_blocked) & (ran < newest.max(initial=-1))
    last_seen = history.commits["time"].to_numpy().searchsorted(tests["last_result_at"].to_numpy(), "right") - 1
    gap = len(history) - 1 - np.where(stepped >= 0, stepped, np.minimum(last_seen, span.start - 1))
    return LatestRuns(gap, unfinished > stepped, is_skipped | is_left_behind), of_failures
