"""One pass over the stored summaries, for the counts that a test's status, cost and quarantine rest on."""

from collections.abc import Iterable
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.history.arrays import Array, pair
from flakypipe.history.names import Names
from flakypipe.history.packing import BLOCK_SIZE
from flakypipe.tables.declaration import TEST

BLOCKERS = {
    Outcome.FAILED_TO_BUILD: "did not build",
    Outcome.ABORTED_BY_TOOL: "was stopped at the time limit",
    Outcome.INTERNAL_ERROR: "could not be prepared",
    Outcome.PENDING: "never started",
}
_STEP_TIMES = ("last_passed_at", "last_flaky_at", "last_failed_at")
BIT_COLUMNS = (*TEST, "block", "passing", "flaky", "failed", *_STEP_TIMES)
INCIDENT_COLUMNS = (*TEST, "block", "slot", "verdict", "rerun_us", "last_result_at")


class Tallies:
    """Arrays by test. The summaries come in parts, so memory grows with the tests and not with the history."""

    def __init__(self, names: Names, timeline: pd.DataFrame, since: datetime) -> None:
        self._names, self._since = names, since
        tested = timeline.dropna(subset="block").astype({"block": "int64", "slot": "int64"})
        self._live_blocks = pa.array(tested["block"].unique())
        history = tested[tested["is_history"]].sort_values("position")
        block, self._blocks = pd.factorize(history["block"])
        slot = history["slot"].to_numpy()
        self._position = np.zeros((len(self._blocks), BLOCK_SIZE), np.int64)
        self._position[block, slot] = history["position"]
        self._in_window = np.zeros(len(self._blocks), np.int64)
        np.bitwise_or.at(self._in_window, block, (history["time"] >= since).to_numpy(np.int64) << slot)

        self.passes, self.rerun_us, self.last_ran_us = np.zeros((3, len(names)), np.int64)
        # The position of the latest passing or failing verdict, and of the latest blocker paired with its kind.
        self.last_step, self.last_blocker = np.full((2, len(names)), -1)
        self._clean = [np.zeros((2, 0), np.int64)]

    def add_bits(self, parts: Iterable[pa.Table], has_flaked: Array) -> None:
        for rows in parts:
            test, block = self._names.number(rows), self._block_of(rows)
            steps = rows["passing"].to_numpy() | rows["failed"].to_numpy()
            kept = (test >= 0) & (block >= 0) & (steps != 0)
            clean = (rows["passing"].to_numpy() & ~rows["flaky"].to_numpy())[kept]
            ran_at = pc.max_element_wise(0, *(rows[name].cast(pa.int64()) for name in _STEP_TIMES))
            test, block = test[kept], block[kept]
            np.add.at(self.passes, test, np.bitwise_count(clean & self._in_window[block]).astype(np.int64))
            np.maximum.at(self.last_step, test, self._position[block, _highest_bit(steps[kept])])
            np.maximum.at(self.last_ran_us, test, ran_at.to_numpy()[kept])
            self._clean.append(np.stack([pair(test, block), clean])[:, has_flaked[test]])

    def add_incidents(self, parts: Iterable[pa.Table]) -> None:
        for part in parts:
            rows = part.filter((pc.field("last_result_at") >= self._since) & pc.field("block").isin(self._live_blocks))
            test, block = self._names.number(rows), self._block_of(rows)
            np.add.at(self.rerun_us, test[test >= 0], rows["rerun_us"].to_numpy()[test >= 0])
            kind = pc.index_in(rows["verdict"], pa.array(map(str, BLOCKERS))).fill_null(-1).to_numpy()
            kept = (test >= 0) & (block >= 0) & (kind >= 0)
            position = self._position[block[kept], rows["slot"].to_numpy()[kept]]
            np.maximum.at(self.last_blocker, test[kept], pair(position, kind[kept]))

    def clean_passes(self, flakes: pd.DataFrame) -> tuple[Array, Array]:
        """For each flake's test: its clean passes before that flake, and in all its history."""
        keys, clean = np.hstack(self._clean)
        order = np.argsort(keys)
        keys, clean = keys[order], clean[order]
        so_far = np.concatenate([[0], np.cumsum(np.bitwise_count(clean), dtype=np.int64)])
        test = flakes["test"].to_numpy()
        row = np.searchsorted(keys, pair(test, self._blocks.get_indexer(pd.Index(flakes["block"]))))
        start, stop = (so_far[np.searchsorted(keys, pair(each, 0 * test))] for each in (test, test + 1))
        return so_far[row + 1] - np.bitwise_count(clean[row] >> flakes["slot"].to_numpy()) - start, stop - start

    def _block_of(self, rows: pa.Table) -> Array:
        return np.asarray(self._blocks.get_indexer(pd.Index(rows["block"].to_numpy())))


def _highest_bit(masks: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        masks = masks | masks >> shift
    return np.asarray(np.bitwise_count(masks) - 1)
