"""A night folds the results of new commits, and of blocks whose earlier commits changed. The rest is kept."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd
import pyarrow as pa

from flakypipe.core.privacy import MASKING_VERSION
from flakypipe.history.ordering import COMMIT_KEY, assign_blocks, order_commits, placements
from flakypipe.history.packing import (
    BLOCK_OUTCOMES,
    BLOCK_VARIANTS,
    NON_PASSING,
    SETTING_MATCHES,
    TIMELINE,
    VERDICT_BITS,
)
from flakypipe.history.summaries import FoldSettings, fold_blocks, rows_of_blocks, shares
from flakypipe.tables.declaration import Table
from flakypipe.tables.published import FAILED_ATTEMPTS
from flakypipe.tables.store import LEDGER, NEW_VARIANTS
from flakypipe.warehouse import Draft, Snapshot
from flakypipe.warehouse.files import FileWriter, read_batches
from flakypipe.warehouse.release import DataFile

# Raise this when the summaries change in meaning or columns, and every block is summarised again.
SUMMARY_VERSION = 4

SUMMARIES = (NON_PASSING, VERDICT_BITS, BLOCK_VARIANTS, BLOCK_OUTCOMES, FAILED_ATTEMPTS, SETTING_MATCHES)
# A task takes whole blocks.
_RESULTS_PER_TASK = 1_000_000

_Task = Callable[[], dict[Table, list[DataFile]]]


@dataclass(frozen=True)
class Update:
    """Tonight's summaries are the files that are `kept` and those that the `tasks` write."""

    kept: dict[Table, list[DataFile]]
    tasks: list[_Task]
    results_to_fold: int


def plan_update(
    base: Snapshot,
    draft: Draft,
    batches: pd.DataFrame,
    commits: pd.DataFrame,
    new_variants: pa.Table,
    meaning: FoldSettings,
) -> Update:
    """Writes the timeline."""
    ordered, release_id = order_commits(batches, commits, draft.release.as_of), draft.release.release_id
    # An earlier flakypipe does not say which blocks a file has, and drops that from a record which it writes again.
    base = base if all(file.partitions for file in base.files(VERDICT_BITS)) else base.only(())
    timeline = assign_blocks(
        ordered, batches, to_frame(base.read(TIMELINE)), _digest(meaning, new_variants), release_id
    )
    draft.put(TIMELINE, pa.Table.from_pandas(timeline, TIMELINE.schema, preserve_index=False))

    changed = timeline[timeline["summarised_by"] == release_id]
    new, carried = changed[changed["carried_from"].isna()], changed[changed["carried_from"].notna()]
    placed = placements(new, batches).merge(to_frame(draft.read(LEDGER, ["read_id", "path"])), on="read_id")
    task_of_block = shares(new.groupby("block", sort=False)["results"].sum(), _RESULTS_PER_TASK)
    tonight, before = draft.only([NEW_VARIANTS]), base.only(SUMMARIES)
    tasks: list[_Task] = [
        partial(_fold, tonight, share, carried[carried["block"].isin(share["block"])], before, meaning)
        for _, share in placed.groupby(placed["block"].map(task_of_block))
    ]

    # Outdated rows could hold the text of a withdrawn object, so a file that has some is written again.
    tested = timeline.loc[timeline["block"].notna(), [*COMMIT_KEY, "block"]]
    partition = tested["block"].astype(str)
    live, kept = set(partition), {}
    mixed: dict[tuple[str, ...], list[tuple[Table, DataFile]]] = defaultdict(list)
    for table in SUMMARIES:
        files = [file for file in base.files(table) if live.intersection(file.partitions)]
        kept[table] = [file for file in files if live.issuperset(file.partitions)]
        for file in (file for file in files if not live.issuperset(file.partitions)):
            mixed[file.partitions].append((table, file))
    tasks += [
        partial(_purge, draft.writer, files, tested[partition.isin(partitions)]) for partitions, files in mixed.items()
    ]
    return Update(kept, tasks, int(new["results"].sum()))


def _fold(
    snapshot: Snapshot, placed: pd.DataFrame, carried: pd.DataFrame, base: Snapshot, meaning: FoldSettings
) -> dict[Table, list[DataFile]]:
    writer, partitions = FileWriter(snapshot.store, snapshot.release.release_id), _partitions(placed)
    summaries = fold_blocks(snapshot, placed, carried, base, meaning)
    return {table: writer.write(table, [rows], partitions=partitions) for table, rows in summaries.items()}


def _purge(writer: FileWriter, files: list[tuple[Table, DataFile]], live: pd.DataFrame) -> dict[Table, list[DataFile]]:
    purged = {}
    for table, file in files:
        rows = rows_of_blocks(table, read_batches(writer.store, file.key, table.schema), live)
        purged[table] = writer.write(table, [rows], partitions=_partitions(live))
    return purged


def _partitions(commits: pd.DataFrame) -> tuple[str, ...]:
    return tuple(sorted(map(str, commits["block"].unique())))


def _digest(meaning: FoldSettings, new_variants: pa.Table) -> str:
    settings = [meaning.aliases, meaning.patterns, meaning.has_messages]
    choices = [SUMMARY_VERSION, MASKING_VERSION, settings, new_variants.to_pylist()]
    return hashlib.sha256(json.dumps(choices, sort_keys=True).encode()).hexdigest()


def to_frame(rows: pa.Table) -> pd.DataFrame:
    """Plain pandas would turn 63-bit ids into floats wherever one is null."""
    frame: pd.DataFrame = rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
