"""A night folds the results of each block that changed. The other blocks keep their summaries."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.core.privacy import MASKING_VERSION
from flakypipe.history.ordering import COMMIT_KEY, assign_blocks, order_commits, placements
from flakypipe.history.packing import BLOCK_OUTCOMES, INCIDENTS, SETTING_MATCHES, TIMELINE, VERDICT_BITS
from flakypipe.history.summaries import Meaning, fold_blocks, shares
from flakypipe.tables.declaration import Table
from flakypipe.tables.published import FAILED_ATTEMPTS
from flakypipe.tables.store import LEDGER
from flakypipe.warehouse import Draft, Snapshot
from flakypipe.warehouse.files import FileWriter, read_batches
from flakypipe.warehouse.release import DataFile

# Raise this when the summaries change in meaning or columns, and every block is summarised again.
SUMMARY_VERSION = 3

_SUMMARIES = (INCIDENTS, VERDICT_BITS, BLOCK_OUTCOMES, FAILED_ATTEMPTS, SETTING_MATCHES)
# A task takes whole blocks.
_RESULTS_PER_TASK = 1_000_000

_Mixed = tuple[Table, DataFile, pa.Table]
_Map = Callable[[Callable[[_Mixed], list[DataFile]], Sequence[_Mixed]], list[list[DataFile]]]


def plan_folds(
    base: Snapshot, draft: Draft, batches: pd.DataFrame, commits: pd.DataFrame, heirs: pa.Table, meaning: Meaning
) -> tuple[list[Callable[[Snapshot], dict[Table, pa.Table]]], int]:
    """Write the timeline. Returns the tasks that make the summaries it lacks, and how many results they fold."""
    ordered, release_id = order_commits(batches, commits, draft.release.as_of), draft.release.release_id
    timeline = assign_blocks(ordered, batches, to_frame(base.read(TIMELINE)), _digest(meaning, heirs), release_id)
    draft.put(TIMELINE, pa.Table.from_pandas(timeline, TIMELINE.schema, preserve_index=False))

    changed = timeline[timeline["summarised_by"] == release_id]
    placed = placements(changed, batches).merge(to_frame(draft.read(LEDGER, ["read_id", "path"])), on="read_id")
    task_of_block = shares(changed.groupby("block", sort=False)["results"].sum(), _RESULTS_PER_TASK)
    by_task = placed.groupby(placed["block"].map(task_of_block))
    return [partial(fold_blocks, placed=share, meaning=meaning) for _, share in by_task], int(changed["results"].sum())


def kept_summaries(base: Snapshot, draft: Draft, in_tasks: _Map) -> dict[Table, list[DataFile]]:
    """Files of earlier nights, rid of outdated rows: those could hold the text of a withdrawn object."""
    timeline, previous = (
        to_frame(each.read(TIMELINE, [*COMMIT_KEY, "block", "summarised_by"])) for each in (draft, base)
    )
    live = dict(list(timeline.groupby("summarised_by")))
    outdated = set(
        previous.loc[previous["block"].notna() & ~previous["block"].isin(timeline["block"]), "summarised_by"]
    )
    kept: dict[Table, list[DataFile]] = {table: [] for table in _SUMMARIES}
    mixed = []
    for table in _SUMMARIES:
        for file in (file for file in base.files(table) if file.written_by in live):
            if file.written_by in outdated:
                key = ["block"] if "block" in table.names else COMMIT_KEY
                wanted = pa.Table.from_pandas(live[file.written_by][key].drop_duplicates(), preserve_index=False)
                mixed.append((table, file, wanted.replace_schema_metadata()))
            else:
                kept[table].append(file)
    for (table, _, _), files in zip(mixed, in_tasks(partial(_purge, draft.writer), mixed), strict=True):
        kept[table] += files
    return kept


def _purge(writer: FileWriter, mixed: _Mixed) -> list[DataFile]:
    table, file, wanted = mixed
    rows = pa.Table.from_batches(read_batches(writer.store, file.key, table.schema), table.schema)
    numbered = rows.select(wanted.column_names).append_column("row", [np.arange(len(rows))])
    live = numbered.join(wanted, wanted.column_names, join_type="left semi")["row"].sort()
    if len(live) == len(rows):
        return [file]
    return [each.model_copy(update={"written_by": file.written_by}) for each in writer.write(table, [rows.take(live)])]


def _digest(meaning: Meaning, heirs: pa.Table) -> str:
    settings = [meaning.aliases, meaning.patterns, meaning.has_messages]
    choices = [SUMMARY_VERSION, MASKING_VERSION, settings, heirs.to_pylist()]
    return hashlib.sha256(json.dumps(choices, sort_keys=True).encode()).hexdigest()


def to_frame(rows: pa.Table) -> pd.DataFrame:
    """Plain pandas would turn 63-bit ids into floats wherever one is null."""
    frame: pd.DataFrame = rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
