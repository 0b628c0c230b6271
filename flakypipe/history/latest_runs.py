"""Where each test stands against the newest commit of the history. Arrow and NumPy only."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import OWNERS, Outcome
from flakypipe.history.packing import BLOCK_SIZE

Ints = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]

_UNFINISHED = [Outcome.FAILED_TO_BUILD, Outcome.ABORTED_BY_TOOL]
_NOT_STARTED = [outcome for outcome, owner in OWNERS.items() if owner == "infrastructure"]


@dataclass(frozen=True)
class LatestRuns:
    """One value for each test."""

    # Commits since it last passed or failed.
    gap: Ints
    # Its latest verdict is that it did not build or did not end in time.
    is_unfinished: Flags
    # It is skipped on purpose, or is only the name under which a module or a job once failed as a whole.
    is_set_aside: Flags


def recent_blocks(commits: pa.Table) -> pa.Array:
    return pc.unique(commits["block"].drop_null()[-BLOCK_SIZE:])


def numbers_in(tests: pa.Table, *others: pa.Table) -> list[Ints]:
    """For each row of each other table, its row in `tests`, or -1. One look-up, since hashing the ids is the cost."""

    def keys(rows: pa.Table) -> pa.ChunkedArray:
        return pc.binary_join_element_wise(rows["test_id"], rows["variant"], "\0").cast(pa.large_string())

    wanted = pa.chunked_array([chunk for rows in others for chunk in keys(rows).chunks], pa.large_string())
    found = pc.index_in(wanted, keys(tests)).fill_null(-1).to_numpy().astype(np.int64)
    return np.split(found, np.cumsum([len(rows) for rows in others])[:-1])


def latest_runs(tests: pa.Table, commits: pa.Table, bits: pa.Table, incidents: pa.Table) -> LatestRuns:
    """`commits` is the history in order. `bits` and `incidents` are of its recent blocks, with a column `test`."""
    blocks = recent_blocks(commits)
    tested = commits.filter(pc.is_in(commits["block"], blocks))
    position = np.full((len(blocks), BLOCK_SIZE), -1)
    position[pc.index_in(tested["block"], blocks).to_numpy(), tested["slot"].to_numpy()] = tested["position"].to_numpy()

    def newest(rows: pa.Table, slots: Ints) -> Ints:
        # The extra place takes the rows of tests that are not listed.
        latest = np.full(len(tests) + 1, -1)
        at = np.where(slots >= 0, position[pc.index_in(rows["block"], blocks).to_numpy(), slots], -1)
        np.maximum.at(latest, rows["test"].to_numpy(), at)
        return latest[:-1]

    def newest_of(verdicts: list[Outcome]) -> Ints:
        rows = incidents.filter(pc.is_in(incidents["verdict"], pa.array(verdicts, pa.string())))
        return newest(rows, rows["slot"].to_numpy())

    ran = newest(bits, _highest_bit(bits["ran"].to_numpy()))
    stepped = newest(bits, _highest_bit(bits["passing"].to_numpy() | bits["failed"].to_numpy()))
    unfinished, not_started = newest_of(_UNFINISHED), newest_of(_NOT_STARTED)
    is_skipped = ran > np.maximum.reduce([stepped, unfinished, not_started])
    is_blocked = pc.equal(tests["status"], "blocked").fill_null(False).to_numpy()
    # A whole module or job has no passes under its own name, so nothing would ever clear its failure.
    is_left_behind = (stepped < 0) & ((ran >= 0) | is_blocked) & (ran < position.max(initial=-1))
    last_seen = commits["time"].to_numpy().searchsorted(tests["last_result_at"].to_numpy(), "right") - 1
    before_blocks = np.minimum(last_seen, (tested["position"][0].as_py() if len(tested) else 0) - 1)
    gap = len(commits) - 1 - np.where(stepped >= 0, stepped, before_blocks)
    return LatestRuns(gap, unfinished > stepped, is_skipped | is_left_behind)


def _highest_bit(masks: Ints) -> Ints:
    """-1 for none. In halves, since a float cannot hold 63 bits."""
    high = masks >> 32
    return np.where(high > 0, np.frexp(high)[1] + 31, np.frexp(masks)[1] - 1).astype(np.int64)
