"""From the stored summaries of a batch to the judge's `History`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.history.arrays import Array, extreme_by, look_up, pair
from flakypipe.history.names import Names
from flakypipe.pipeline.judge.attempts import read_attempts
from flakypipe.pipeline.judge.batches import Batch
from flakypipe.pipeline.judge.history import History

_MASKS = ("passing", "flaky", "failed")


@dataclass(frozen=True)
class Summaries:
    """Rows of the stored tables, in any order. Those of blocks that the batch does not see must be left out."""

    timeline: pd.DataFrame
    bits: pa.Table
    incidents: pa.Table
    rule_failures: pa.Table
    changes: pa.Table


def assemble(summaries: Summaries, batch: Batch) -> History:
    """Its incidents keep their stored columns, and name their row in `failures`, or -1, as `failure`."""
    timeline = summaries.timeline[summaries.timeline["is_history"]].sort_values("position")[: batch.seen.stop]
    is_seen = (timeline["block"].notna() & (timeline["position"] >= batch.seen.start)).to_numpy()
    block = np.full(len(timeline), -1)
    block[is_seen], blocks = pd.factorize(timeline["block"][is_seen].to_numpy(np.int64))
    slot = timeline["slot"].fillna(0).to_numpy(np.int64)
    commits = pd.DataFrame({"commit": timeline["commit"].to_numpy(), "block": block, "slot": slot})

    def block_of(rows: pa.Table) -> Array:
        return np.asarray(pd.Index(blocks).get_indexer(pd.Index(rows["block"].to_numpy())))

    names = Names(summaries.bits)
    tests, bits = _tests_and_bits(summaries.bits, names, block_of(summaries.bits))

    rows = summaries.incidents.filter(pc.field("verdict").isin([Outcome.FAILED, Outcome.FLAKY]))
    rows = rows.filter(block_of(rows) >= 0)
    slots = pair(block_of(rows), rows["slot"].to_numpy())
    incidents = pd.concat(
        [rows.select(["block", "slot", "last_result_at", "message"]).to_pandas(), read_attempts(rows)], axis=1
    )
    incidents = incidents.assign(
        test=names.number(rows),
        position=look_up(pair(block[is_seen], slot[is_seen]), np.flatnonzero(is_seen), slots),
        is_flaky=pc.equal(rows["verdict"], Outcome.FLAKY).to_numpy(),
    ).sort_values(["test", "position"], ignore_index=True)
    failures, incidents["failure"] = _failures(summaries.rule_failures, names, incidents, batch.seen)

    changed = pd.Index(commits["commit"]).get_indexer(summaries.changes["commit"].to_pandas())
    changes = pd.DataFrame({"position": changed, "path": summaries.changes["path"].to_numpy()})[changed >= 0]
    return History(tests, commits, bits, failures, incidents, changes)


def _tests_and_bits(rows: pa.Table, names: Names, block: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
    test, size, is_side = names.of_rows, len(names), block < 0
    masks = {name: rows[name].to_numpy() for name in _MASKS}
    steps = np.bitwise_count(masks["passing"] | masks["failed"])
    filed = np.flatnonzero(pc.not_equal(rows["file"], "").to_numpy() & ~is_side)
    newest = extreme_by(np.maximum, test[filed], pair(block[filed], filed + 1), size) & 0xFFFFFFFF
    file = rows["file"].take(pa.array(newest - 1, mask=newest == 0)).fill_null("")
    tests = names.frame().assign(
        file=pd.arrays.ArrowExtensionArray(file),
        steps=np.bincount(test, steps * ~is_side, size).astype(np.int64),
        side_steps=np.bincount(test, np.bitwise_count(masks["passing"]) * is_side, size).astype(np.int64),
        side_flakes=np.bincount(test, np.bitwise_count(masks["flaky"]) * is_side, size).astype(np.int64),
    )
    # Whether a failing test passed on its other variants is worth knowing exactly.
    id_number = names.id_number[test]
    has_failed = np.bincount(id_number, ((masks["flaky"] | masks["failed"]) != 0) & ~is_side) > 0
    bits = pd.DataFrame({"test": test, "block": block, **masks})[has_failed[id_number] & ~is_side]
    return tests, bits.sort_values(["test", "block"], ignore_index=True)


def _failures(rows: pa.Table, names: Names, incidents: pd.DataFrame, seen: range) -> tuple[pd.DataFrame, Array]:
    """The failures as far as the batch sees them, and each incident's."""
    known = pd.DataFrame(
        {
            "test": names.number(rows),
            "began": rows["first_failed_position"].to_numpy(),
            "passed": rows["last_passed_position"].fill_null(-1).to_numpy(),
            "fixed": rows["fixed_position"].fill_null(seen.stop).to_numpy().clip(max=seen.stop),
        }
    )
    known = known[known["test"] >= 0].sort_values(["test", "began"])
    is_failed = ~incidents["is_flaky"].to_numpy()
    test, position = (incidents[name].to_numpy()[is_failed] for name in ("test", "position"))
    row = np.searchsorted(pair(known["test"].to_numpy(), known["began"].to_numpy()), pair(test, position), "right") - 1
    row, first, failure, length = np.unique(row, return_index=True, return_inverse=True, return_counts=True)
    failures = known.iloc[row].assign(first=position[first], last=position[first + length - 1], length=length)
    failures.loc[failures["began"] < seen.start, "passed"] = -1
    of_incident = np.full(len(incidents), -1)
    of_incident[is_failed] = failure
    return failures.reset_index(drop=True), of_incident
