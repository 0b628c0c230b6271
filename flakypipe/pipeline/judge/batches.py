"""Cut a long history into batches of months, so that a night judges only what is new.

A batch is judged with some commits on each side in view. Once those are in, nothing later can change its judgement.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flakypipe.core.privacy import MASKING_VERSION

# Raise this whenever the same history would be judged differently.
_VERSION = 2
_RUNS_BEFORE, _RUNS_AFTER = 150, 60


@dataclass(frozen=True)
class Batch:
    # The positions that it judges, and those that it sees.
    judged: range
    seen: range
    # Blocks of results outside the history, such as those of pull requests, in its months.
    side_blocks: tuple[int, ...]
    fingerprint: str


def plan_batches(timeline: pd.DataFrame, failures_by_month: Mapping[str, int], size: int) -> Iterator[Batch]:
    """`timeline` has the stored columns, and `changes`: a number that stands for the paths of each commit."""
    history = timeline[timeline["is_history"]].sort_values("position")
    side = timeline[~timeline["is_history"]].dropna(subset="block").sort_values("position")
    tested = history.dropna(subset="block")
    positions = tested["position"].to_numpy()
    block_starts = np.append(positions[tested["slot"].to_numpy(int) == 0], len(history))
    row_hashes = pd.util.hash_pandas_object(history[["commit", "block", "changes"]], index=False).to_numpy()

    start = failures = 0
    month_ends = history.groupby("month")["position"].max() + 1
    for month, stop in month_ends.items():
        failures += failures_by_month.get(str(month), 0)
        if failures < size and stop < len(history):
            continue
        first_run, end_run = np.searchsorted(positions, [start, stop])
        if first_run < end_run:
            first_seen = positions[max(first_run - _RUNS_BEFORE, 0)]
            last_seen = positions[min(end_run + _RUNS_AFTER, len(positions)) - 1]
            edges = np.searchsorted(block_starts, [first_seen, last_seen], "right")
            seen = range(int(block_starts[edges[0] - 1]), int(block_starts[edges[1]]))
            in_months = (side["month"] >= history["month"].iloc[start]) & (
                (side["month"] <= month) | (stop == len(history))
            )
            side_blocks = tuple(map(int, side.loc[in_months, "block"].unique()))
            digest = hashlib.sha256(
                repr((_VERSION, MASKING_VERSION, start, stop, side_blocks)).encode() + row_hashes[: seen.stop].tobytes()
            )
            yield Batch(range(start, stop), seen, side_blocks, digest.hexdigest()[:32])
        start, failures = stop, 0
