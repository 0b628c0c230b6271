"""Gather the counts from which a test's status and cost follow."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import numbers
from flakypipe.core.outcomes import Outcome
from flakypipe.history.arrays import pair
from flakypipe.history.names import Names, under_new_ids
from flakypipe.history.numbering import in_large_chunks
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.tables.declaration import TEST
from flakypipe.tables.store import PRESENCE

BLOCKERS = {
    Outcome.FAILED_TO_BUILD: "did not build",
    Outcome.ABORTED_BY_TOOL: "was stopped at the time limit",
    Outcome.INTERNAL_ERROR: "could not be prepared",
    Outcome.PENDING: "never started",
}


class Tallies:
    """Tallies are arrays by test. Summaries are read in parts, so memory grows with the tests, not the history."""

    def __init__(self, timeline: Timeline, names: Names, since: datetime, moves: pa.Table) -> None:
        """Count reruns on every commit of the timeline, and all else only on the history."""
        self.passes, self.rerun_us, self.last_ran_us = np.zeros((3, len(names)), np.int64)
        # `last_step` is the position of the latest passing or failing verdict. `last_blocker` pairs the position of the
        # latest verdict in `BLOCKERS` with its kind.
        self.last_step, self.last_blocker = np.full((2, len(names)), -1)

        present = timeline.snapshot.read(PRESENCE, [*TEST, "last_step", "last_step_us"])
        test = names.number(under_new_ids(present, moves))
        np.maximum.at(self.last_step, test[test >= 0], numbers(present["last_step"])[test >= 0])
        np.maximum.at(self.last_ran_us, test[test >= 0], numbers(present["last_step_us"])[test >= 0])

        in_window = pc.greater_equal(timeline.commits["time"], since).to_numpy()
        window = timeline.only(np.flatnonzero(timeline.is_history & in_window))
        for rows in in_large_chunks(window.summaries(*TEST, "passing", "flaky")):
            verdicts = Verdicts.among(window, rows, names.number(under_new_ids(rows, moves)), len(names))
            self.passes += verdicts.clean_passes.count()

        recent = timeline.only(np.flatnonzero(timeline.has_results_since(since.date())))
        for part in in_large_chunks(recent.non_passing("rerun_us", "last_result_at")):
            rows = part.filter(pc.field("last_result_at") >= since)
            test, position = names.number(rows), rows["position"].to_numpy()
            np.add.at(self.rerun_us, test[test >= 0], rows["rerun_us"].to_numpy()[test >= 0])
            kind = pc.index_in(rows["verdict"], pa.array(map(str, BLOCKERS))).fill_null(-1).to_numpy()
            blocks = (test >= 0) & timeline.is_history[position] & (kind >= 0)
            np.maximum.at(self.last_blocker, test[blocks], pair(position[blocks], kind[blocks]))
