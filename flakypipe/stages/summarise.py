"""Order the commits, then fold the results of each block that changed. The other blocks keep their summaries."""

import hashlib
import json
import logging

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from flakypipe.analysis.blocks import assign_blocks, placements
from flakypipe.analysis.interpretation import apply_aliases, mark_infrastructure
from flakypipe.analysis.timeline import order_commits, visible_batches
from flakypipe.analysis.verdicts import block_outcomes, incidents, verdict_bits
from flakypipe.config import Settings
from flakypipe.model.text import counted
from flakypipe.stages.context import Context
from flakypipe.tables.store import BLOCK_OUTCOMES, INCIDENTS, READ_RESULTS, TIMELINE, VERDICT_BITS
from flakypipe.warehouse.counted import counted_batches, counted_commits
from flakypipe.warehouse.frames import read_frame, to_frame, write_frame

log = logging.getLogger("flakypipe")

# Raise this when the summaries change in meaning or columns, and every block is summarised again.
SUMMARY_VERSION = 1

_SUMMARIES = (INCIDENTS, VERDICT_BITS, BLOCK_OUTCOMES)
# Incidents are broadcast, so a first load of years goes in rounds.
_RESULTS_PER_ROUND = 200_000_000
_TALLIED = ("test_id", "variant", "timestamp", "outcome", "occurrence", "duration_s", "file", "runner")
_FOLDED = (*_TALLIED, "run_id", "job", "attempt", "sequence", "message")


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

    authors_of_live_blocks = set(timeline["summarised_by"].dropna())
    for table in _SUMMARIES:
        draft.set_files(
            table, [file for file in context.base.files(table) if file.written_by in authors_of_live_blocks]
        )

    changed = timeline[timeline["summarised_by"] == release_id]
    log.info("%-9s %s to fold", "classify", counted(int(changed["results"].sum()), "result"))
    rounds = changed.groupby("block", sort=False)["results"].sum().cumsum() // _RESULTS_PER_ROUND
    for _, blocks in changed.groupby(changed["block"].map(rounds)):
        _summarise_blocks(context, placements(blocks, batches))


def _summarise_blocks(context: Context, placed: pd.DataFrame) -> None:
    draft, settings = context.draft, context.settings
    wanted = set(placed["file"])
    files = [file for file in draft.files(READ_RESULTS) if file.key in wanted]
    spark = context.spark(sum(file.size for file in files))
    places = F.broadcast(to_frame(spark, pa.Table.from_pandas(placed.drop(columns="file"), preserve_index=False)))

    def results(*columns: str) -> DataFrame:
        needed = dict.fromkeys(
            ["batch_id", "test_id", *columns, *(["message"] if settings.infrastructure_patterns else [])]
        )
        stored = read_frame(spark, draft, READ_RESULTS, list(needed), files).join(places, "batch_id")
        return mark_infrastructure(apply_aliases(stored, settings.aliases), settings.infrastructure_patterns)

    folded = write_frame(draft.writer, INCIDENTS, incidents(results(*_FOLDED)))
    bits = verdict_bits(results(*_TALLIED), read_frame(spark, draft, INCIDENTS, files=folded))
    totals = block_outcomes(results("timestamp", "outcome", "duration_s"))
    written = (folded, write_frame(draft.writer, VERDICT_BITS, bits), write_frame(draft.writer, BLOCK_OUTCOMES, totals))
    for table, new_files in zip(_SUMMARIES, written, strict=True):
        draft.set_files(table, [*draft.files(table), *new_files])


def _digest(settings: Settings) -> str:
    choices = [SUMMARY_VERSION, settings.aliases, settings.infrastructure_patterns]
    return hashlib.sha256(json.dumps(choices, sort_keys=True).encode()).hexdigest()


def _to_pandas(rows: pa.Table) -> pd.DataFrame:
    """Plain pandas would turn 63-bit ids into floats wherever one is null."""
    frame: pd.DataFrame = rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
