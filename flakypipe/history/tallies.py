"""The counts that a test's status, cost and quarantine rest on."""

from collections.abc import Collection, Iterator
from datetime import datetime

import numpy as np
import pandas as pd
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
    """Arrays by test. The summaries come in parts, so memory grows with the tests and not with the history."""

    def __init__(
        self, timeline: Timeline, names: Names, flakes: pd.DataFrame, since: datetime, moves: pa.Table
    ) -> None:
        """Reruns count on every commit of the timeline, all else on the history. `flakes` has test and position."""
        self.passes, self.rerun_us, self.last_ran_us = np.zeros((3, len(names)), np.int64)
        # The position of the latest passing or failing verdict, and of the latest blocker paired with its kind.
        self.last_step, self.last_blocker = np.full((2, len(names)), -1)

        def verdicts_in(view: Timeline, test_ids: Collection[str] | None = None) -> Iterator[Verdicts]:
            for rows in in_large_chunks(view.summaries(*TEST, "passing", "flaky", test_ids=test_ids)):
                yield Verdicts.among(view, rows, names.number(under_new_ids(rows, moves)), len(names))

        present = timeline.snapshot.read(PRESENCE, [*TEST, "last_step", "last_step_us"])
        test = names.number(under_new_ids(present, moves))
        np.maximum.at(self.last_step, test[test >= 0], numbers(present["last_step"])[test >= 0])
        np.maximum.at(self.last_ran_us, test[test >= 0], numbers(present["last_step_us"])[test >= 0])

        in_window = pc.greater_equal(timeline.commits["time"], since).to_numpy()
        for verdicts in verdicts_in(timeline.only(np.flatnonzero(timeline.is_history & in_window))):
            self.passes += verdicts.clean_passes.count()

        # By flake: its test's clean passes before it, and in all. Only the few that have flaked need older months.
        self.clean_before, self.clean_in_all = np.zeros((2, len(flakes)), np.int64)
        flaked, flaked_at = flakes["test"].to_numpy(), flakes["position"].to_numpy()
        ids = [*names.table()["test_id"].take(np.unique(flaked)).to_pylist(), *moves["test_id"].to_pylist()]
        for verdicts in verdicts_in(timeline.only(np.flatnonzero(timeline.is_history)), ids):
            self.clean_before += verdicts.clean_passes.count_before(flaked, flaked_at)
            self.clean_in_all += verdicts.clean_passes.count()[flaked]

        recent = timeline.only(np.flatnonzero(timeline.has_results_since(since.date())))
        for part in in_large_chunks(recent.non_passing("rerun_us", "last_result_at")):
            rows = part.filter(pc.field("last_result_at") >= since)
            test, position = names.number(rows), rows["position"].to_numpy()
            np.add.at(self.rerun_us, test[test >= 0], rows["rerun_us"].to_numpy()[test >= 0])
            kind = pc.index_in(rows["verdict"], pa.array(map(str, BLOCKERS))).fill_null(-1).to_numpy()
            blocks = (test >= 0) & timeline.is_history[position] & (kind >= 0)
            np.maximum.at(self.last_blocker, test[blocks], pair(position[blocks], kind[blocks]))
