"""From the stored summaries to a `History`. Names become numbers as they are read, which keeps memory small."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.analysis.numbering import Numbering, in_large_pieces
from flakypipe.model.outcomes import Outcome
from flakypipe.selection.arrays import Ints, numbers
from flakypipe.selection.runs import Block
from flakypipe.tables.columns import TEST

NAMES = (*TEST, "file", "runner")
BIT_COLUMNS = (*NAMES, "block", "passing", "flaky", "failed", "timed_results", "duration_us")
INCIDENT_COLUMNS = (*TEST, "block", "slot", "verdict")

_UNFINISHED = (Outcome.FAILED_TO_BUILD, Outcome.ABORTED_BY_TOOL)


def recent(timeline: pa.Table, runs: int) -> pa.Table:
    """In order of time: so many runs of the main line with the commits they cover, and as many other runs."""
    parts = []
    for is_history in (True, False):
        commits = timeline.filter(pc.field("is_history") == is_history).sort_by("position")
        tested = np.flatnonzero(commits["block"].is_valid().to_numpy())
        # Years of commits may have been listed before the first test ran.
        start = tested[-runs - 1] + 1 if len(tested) > runs else max(tested.min(initial=len(commits)) - runs, 0)
        parts.append(commits.slice(start))
    return pa.concat_tables(parts).sort_by([(name, "ascending") for name in ("time", "is_history", "position")])


def load_blocks(
    block_ids: pa.Array,
    bits: Iterable[pa.RecordBatch],
    incidents: Iterable[pa.RecordBatch],
    current: pa.Table | None = None,
) -> tuple[pa.Table, dict[int, Block]]:
    """The tests, sorted by id and variant, and the blocks, whose ids are given oldest first.

    The `current` tests are included, with their names of today. Any other has the file and runner it was first seen
    with, so that a replay does not see ahead.
    """
    names = {name: Numbering(pa.string()) for name in NAMES}

    def by_block(batches: Iterable[pa.RecordBatch]) -> dict[int, pa.Table]:
        parts = defaultdict(list)
        for rows in in_large_pieces(batch.filter(pc.is_in(batch["block"], block_ids)) for batch in batches):
            coded = _coded(rows, names)
            for block in pc.unique(coded["block"]).to_pylist():
                parts[block].append(coded.filter(pc.equal(coded["block"], block)).drop_columns("block"))
        return {block: pa.concat_tables(tables) for block, tables in parts.items()}

    stored = by_block(bits)
    is_unfinished = pc.field("verdict").isin(pa.array(_UNFINISHED, pa.string()))
    unfinished = by_block(batch.filter(is_unfinished) for batch in incidents)
    today = [] if current is None else [_coded(current.select(NAMES), names)]
    ids, variants = (numbers(pc.rank(names[name].values)).astype(np.int64) - 1 for name in TEST)

    def keys(rows: pa.Table) -> Ints:
        paired: Ints = ids[numbers(rows["test_id"])] * len(variants) + variants[numbers(rows["variant"])]
        return paired

    every_key = np.sort(numbers(pc.unique(pa.chunked_array(map(keys, [*stored.values(), *today]), pa.int64()))))
    codes = {name: np.zeros(len(every_key), np.int64) for name in NAMES}

    def take_names(rows: pa.Table) -> Ints:
        tests = every_key.searchsorted(keys(rows))
        for name in NAMES:
            codes[name][tests] = numbers(rows[name])
        return tests

    blocks = {}
    for block in filter(stored.__contains__, reversed(block_ids.to_pylist())):
        rows = stored.pop(block)
        rows = rows.take(np.argsort(keys(rows)))
        unfinished_bits = np.zeros(len(rows), np.int64)
        if (stopped := unfinished.get(block)) is not None:
            slots = numbers(stopped["slot"]).astype(np.int64)
            np.bitwise_or.at(unfinished_bits, keys(rows).searchsorted(keys(stopped)), 1 << slots)
        timed = numbers(rows["timed_results"])
        durations = numbers(rows["duration_us"]) / np.where(timed > 0, timed * 1e6, np.nan)
        passing, flaky, failed = (numbers(rows[name]) for name in ("passing", "flaky", "failed"))
        blocks[block] = Block(take_names(rows), passing, flaky, failed, unfinished_bits, durations)
    for rows in today:
        take_names(rows)
    return pa.table({name: names[name].values.take(codes[name]) for name in NAMES}), blocks


def _coded(rows: pa.Table, names: dict[str, Numbering]) -> pa.Table:
    return pa.table(
        {
            name: names[name].of(rows[name].fill_null("")).astype(np.int32) if name in names else rows[name]
            for name in rows.column_names
        }
    )
