"""Order the commits, then fold the results of each block that changed. The other blocks keep their summaries."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.analysis.blocks import assign_blocks, placements
from flakypipe.analysis.folding import Fold
from flakypipe.analysis.interpretation import interpret
from flakypipe.analysis.timeline import order_commits, visible_batches
from flakypipe.config import Settings
from flakypipe.model.text import counted
from flakypipe.stages.context import Context
from flakypipe.stages.tasks import Tables, run_tasks
from flakypipe.tables.columns import TEST
from flakypipe.tables.store import BLOCK_OUTCOMES, INCIDENTS, READ_RESULTS, TIMELINE, VERDICT_BITS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.counted import counted_batches, counted_commits
from flakypipe.warehouse.files import projected, read_batches

log = logging.getLogger("flakypipe")

# Raise this when the summaries change in meaning or columns, and every block is summarised again.
SUMMARY_VERSION = 1

_SUMMARIES = (INCIDENTS, VERDICT_BITS, BLOCK_OUTCOMES)
# A task takes whole blocks, and holds the results of a few whole commits at a time.
_RESULTS_PER_TASK = 1_000_000
_RESULTS_IN_MEMORY = 4_000_000
_ORDER = ("timestamp", "attempt", "sequence")
_ORIGIN = ("run_id", "job", "occurrence", "file", "runner")
_READ = projected(READ_RESULTS, ["batch_id", *TEST, "outcome", "message", "duration_s", *_ORDER, *_ORIGIN])


def summarise(context: Context) -> None:
    draft, settings = context.draft, context.settings
    as_of, release_id = draft.release.as_of, draft.release.release_id
    commits = _to_pandas(counted_commits(draft))
    batches = visible_batches(_to_pandas(counted_batches(draft, READ_RESULTS)), commits, settings.main_branch, as_of)
    if len(batches) and not batches["is_history"].any():
        busiest = batches.groupby("branch")["rows"].sum().idxmax()
        draft.note(f"No result is on branch {settings.main_branch}. If {busiest} is the main line, set main_branch.")
    previous = _to_pandas(TIMELINE.schema.empty_table() if context.rebuild else context.base.read(TIMELINE))
    timeline = assign_blocks(order_commits(batches, commits, as_of), batches, previous, _digest(settings), release_id)
    draft.put(TIMELINE, pa.Table.from_pandas(timeline, TIMELINE.schema, preserve_index=False))

    changed = timeline[timeline["summarised_by"] == release_id]
    log.info("%-9s %s to fold", "classify", counted(int(changed["results"].sum()), "result"))
    placed = placements(changed, batches)
    task_of_block = _shares(changed.groupby("block", sort=False)["results"].sum(), _RESULTS_PER_TASK)
    fold = partial(_fold, aliases=settings.aliases, patterns=settings.infrastructure_patterns)
    tasks = [partial(fold, placed=share) for _, share in placed.groupby(placed["block"].map(task_of_block))]
    written = run_tasks(context, tasks)
    authors_of_live_blocks = set(timeline["summarised_by"].dropna())
    for table in _SUMMARIES:
        kept = [file for file in context.base.files(table) if file.written_by in authors_of_live_blocks]
        draft.set_files(table, [*kept, *(file for files in written for file in files[table.name])])


def _fold(snapshot: Snapshot, placed: pd.DataFrame, aliases: Mapping[str, str], patterns: Sequence[str]) -> Tables:
    block_number, blocks = pd.factorize(placed["block"].to_numpy(np.int64))
    placed = (
        placed.assign(block_number=block_number).astype({"block_number": "int32", "slot": "int32"}).sort_values("time")
    )
    commit = placed.groupby(["block", "slot"], sort=False).ngroup()
    fold = Fold(blocks)
    for _, batches in placed.groupby(commit.map(_shares(placed.groupby(commit)["rows"].sum(), _RESULTS_IN_MEMORY))):
        fold.add(interpret(_results(snapshot, batches), aliases, patterns))
    return fold.summaries()


def _results(snapshot: Snapshot, batches: pd.DataFrame) -> pa.Table:
    batch_ids = pd.Index(batches["batch_id"].to_numpy(np.int64))
    places = pa.RecordBatch.from_pandas(batches[["block_number", "slot", "is_later_day"]], preserve_index=False)
    parts = []
    for file in batches["file"].unique():
        for rows in read_batches(snapshot.store, file, _READ):
            batch = batch_ids.get_indexer(pd.Index(rows["batch_id"].to_numpy()))
            wanted = rows if (batch >= 0).all() else rows.filter(batch >= 0)
            columns = [*wanted.columns, *places.take(batch[batch >= 0]).columns]
            parts.append(pa.record_batch(columns, names=[*_READ.names, *places.schema.names]))
    return pa.Table.from_batches(parts)


def _shares(sizes: "pd.Series[int]", about: int) -> "pd.Series[int]":
    """Number the items so that neighbours with one number add up to about that much. A large item stands alone."""
    return (sizes.cumsum() - sizes // 2) // about


def _digest(settings: Settings) -> str:
    choices = [SUMMARY_VERSION, settings.aliases, settings.infrastructure_patterns]
    return hashlib.sha256(json.dumps(choices, sort_keys=True).encode()).hexdigest()


def _to_pandas(rows: pa.Table) -> pd.DataFrame:
    """Plain pandas would turn 63-bit ids into floats wherever one is null."""
    frame: pd.DataFrame = rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
