"""Order the commits, then fold the results of each block that changed. The other blocks keep their summaries."""

import hashlib
import json
import logging
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.core.privacy import MASKING_VERSION
from flakypipe.core.text import counted
from flakypipe.history.packing import BLOCK_OUTCOMES, INCIDENTS, SETTING_MATCHES, TIMELINE, VERDICT_BITS
from flakypipe.history.summaries import Meaning, fold_blocks, shares
from flakypipe.history.timeline import COMMIT_KEY, assign_blocks, order_commits, placements, visible_batches
from flakypipe.pipeline.context import Context, run_tasks
from flakypipe.pipeline.intake.sightings import update_heirs
from flakypipe.tables.declaration import Table
from flakypipe.tables.published import FAILED_ATTEMPTS
from flakypipe.tables.store import LEDGER, READ_RESULTS
from flakypipe.warehouse.counted import counted_batches, counted_commits
from flakypipe.warehouse.files import FileWriter, read_batches
from flakypipe.warehouse.release import DataFile

log = logging.getLogger("flakypipe")

# Raise this when the summaries change in meaning or columns, and every block is summarised again.
SUMMARY_VERSION = 2

_SUMMARIES = (INCIDENTS, VERDICT_BITS, BLOCK_OUTCOMES, FAILED_ATTEMPTS, SETTING_MATCHES)
# A task takes whole blocks.
_RESULTS_PER_TASK = 1_000_000


def summarise(context: Context) -> None:
    draft, settings = context.draft, context.settings
    as_of, release_id = draft.release.as_of, draft.release.release_id
    commits = _to_pandas(counted_commits(draft))
    batches = visible_batches(_to_pandas(counted_batches(draft, READ_RESULTS)), commits, settings.main_branch, as_of)
    if len(batches) and not batches["is_history"].any():
        busiest = batches.groupby("branch")["rows"].sum().idxmax()
        draft.note(f"No result is on branch {settings.main_branch}. If {busiest} is the main line, set main_branch.")
    heirs, previous = update_heirs(context, batches), _to_pandas(context.base.read(TIMELINE))
    ordered = order_commits(batches, commits, as_of)
    timeline = assign_blocks(ordered, batches, previous, _digest(settings, heirs), release_id)
    draft.put(TIMELINE, pa.Table.from_pandas(timeline, TIMELINE.schema, preserve_index=False))

    changed = timeline[timeline["summarised_by"] == release_id]
    log.info("%-9s %s to fold", "classify", counted(int(changed["results"].sum()), "result"))
    placed = placements(changed, batches).merge(_to_pandas(draft.read(LEDGER, ["read_id", "path"])), on="read_id")
    task_of_block = shares(changed.groupby("block", sort=False)["results"].sum(), _RESULTS_PER_TASK)
    meaning = Meaning(settings.aliases, settings.infrastructure_patterns, settings.publish_messages)
    by_task = placed.groupby(placed["block"].map(task_of_block))
    written = run_tasks(context, [partial(fold_blocks, placed=share, meaning=meaning) for _, share in by_task])

    kept = _kept_summaries(context, timeline, previous)
    for table in _SUMMARIES:
        draft.set_files(table, [*kept[table], *(file for files in written for file in files[table.name])])


def _kept_summaries(context: Context, timeline: pd.DataFrame, previous: pd.DataFrame) -> dict[Table, list[DataFile]]:
    """Files of earlier nights, rid of outdated rows: those could hold the text of a withdrawn object."""
    live = dict(list(timeline.groupby("summarised_by")))
    outdated = set(
        previous.loc[previous["block"].notna() & ~previous["block"].isin(timeline["block"]), "summarised_by"]
    )
    kept: dict[Table, list[DataFile]] = {table: [] for table in _SUMMARIES}
    mixed = []
    for table in _SUMMARIES:
        for file in (file for file in context.base.files(table) if file.written_by in live):
            if file.written_by in outdated:
                key = ["block"] if "block" in table.names else COMMIT_KEY
                wanted = pa.Table.from_pandas(live[file.written_by][key].drop_duplicates(), preserve_index=False)
                mixed.append((table, file, wanted.replace_schema_metadata()))
            else:
                kept[table].append(file)
    for (table, _, _), files in zip(mixed, context.map(partial(_purge, context.draft.writer), mixed), strict=True):
        kept[table] += files
    return kept


def _purge(writer: FileWriter, mixed: tuple[Table, DataFile, pa.Table]) -> list[DataFile]:
    table, file, wanted = mixed
    rows = pa.Table.from_batches(read_batches(writer.store, file.key, table.schema), table.schema)
    numbered = rows.select(wanted.column_names).append_column("row", [np.arange(len(rows))])
    live = numbered.join(wanted, wanted.column_names, join_type="left semi")["row"].sort()
    if len(live) == len(rows):
        return [file]
    return [each.model_copy(update={"written_by": file.written_by}) for each in writer.write(table, [rows.take(live)])]


def _digest(settings: Settings, heirs: pa.Table) -> str:
    meaning = [settings.aliases, settings.infrastructure_patterns, settings.publish_messages]
    choices = [SUMMARY_VERSION, MASKING_VERSION, meaning, heirs.to_pylist()]
    return hashlib.sha256(json.dumps(choices, sort_keys=True).encode()).hexdigest()


def _to_pandas(rows: pa.Table) -> pd.DataFrame:
    """Plain pandas would turn 63-bit ids into floats wherever one is null."""
    frame: pd.DataFrame = rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
