"""Fold the results of new commits, and of blocks whose earlier commits changed. Keep the other summaries."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import pandas as pd
import pyarrow as pa

from flakypipe.history.ordering import assign_blocks, order_commits, placements
from flakypipe.history.packing import (
    BLOCK_OUTCOMES,
    BLOCK_VARIANTS,
    NON_PASSING,
    SETTING_MATCHES,
    TIMELINE,
    VERDICT_BITS,
)
from flakypipe.history.summaries import FoldSettings, fold_blocks, group_by_size, rows_of_blocks
from flakypipe.tables.declaration import Table
from flakypipe.tables.published import FAILED_ATTEMPTS
from flakypipe.tables.store import LEDGER, NEW_VARIANTS
from flakypipe.warehouse import Draft, Snapshot
from flakypipe.warehouse.files import FileWriter, read_batches
from flakypipe.warehouse.release import DataFile

SUMMARIES = (NON_PASSING, VERDICT_BITS, BLOCK_VARIANTS, BLOCK_OUTCOMES, FAILED_ATTEMPTS, SETTING_MATCHES)
# These have a few rows for each block, and nearly every task reads them.
_SMALL = (BLOCK_VARIANTS, BLOCK_OUTCOMES, SETTING_MATCHES)
# A task takes whole blocks.
_RESULTS_PER_TASK = 1_000_000

Task = Callable[[], dict[Table, list[DataFile]]]


class Blocks:
    """Each of tonight's blocks is a partition of the summaries. `settings_key` stands for all input but the results."""

    def __init__(
        self, draft: Draft, base: Snapshot, batches: pd.DataFrame, commits: pd.DataFrame, settings_key: str
    ) -> None:
        self._draft, self._base, self._batches = draft, base.only(SUMMARIES), batches
        ordered = order_commits(batches, commits, draft.release.as_of)
        timeline = assign_blocks(ordered, batches, to_frame(base.read(TIMELINE)), settings_key)
        draft.put(TIMELINE, pa.Table.from_pandas(timeline, TIMELINE.schema, preserve_index=False))
        self._tested = timeline[timeline["block"].notna()]
        self._partition = self._tested["block"].astype(str)
        self.partitions = _partitions(self._tested)

    def folding(self, kept: set[str], fold_settings: FoldSettings) -> tuple[list[Task], int]:
        """Return the tasks that write the blocks that are not `kept`, and how many results they fold."""
        changed = self._tested[~self._partition.isin(kept)]
        new, carried = changed[changed["carried_from"].isna()], changed[changed["carried_from"].notna()]
        paths, tonight = to_frame(self._draft.read(LEDGER, ["read_id", "path"])), self._draft.only([NEW_VARIANTS])
        placed = placements(new, self._batches).merge(paths, on="read_id")
        task_of_block = group_by_size(new.groupby("block", sort=False)["results"].sum(), _RESULTS_PER_TASK)
        tasks: list[Task] = [
            partial(_fold, tonight, own, carried[carried["block"].isin(own["block"])], self._base, fold_settings)
            for _, own in placed.groupby(placed["block"].map(task_of_block))
        ]
        return tasks, int(new["results"].sum())

    def purging(self, kept: set[str]) -> list[Task]:
        """Return tasks that rewrite files without their outdated rows, which could hold a withdrawn object's text."""
        mixed: dict[tuple[str, ...], list[tuple[Table, DataFile]]] = defaultdict(list)
        for table in SUMMARIES:
            for file in self._base.files(table):
                if kept.intersection(file.partitions) and not kept.issuperset(file.partitions):
                    mixed[file.partitions].append((table, file))
        return [
            partial(_purge, self._draft.writer, files, self._tested[self._partition.isin(kept.intersection(names))])
            for names, files in mixed.items()
        ]

    def compact(self) -> None:
        """Give each small table one file, or reading it would take a request for every night of the history."""
        draft = self._draft
        for table in (table for table in _SMALL if len(draft.files(table)) > 1):
            draft.set_files(table, draft.writer.write(table, [draft.read(table)], partitions=self.partitions))


def _fold(
    snapshot: Snapshot, placed: pd.DataFrame, carried: pd.DataFrame, base: Snapshot, fold_settings: FoldSettings
) -> dict[Table, list[DataFile]]:
    writer, partitions = FileWriter(snapshot.store, snapshot.release.release_id), _partitions(placed)
    summaries = fold_blocks(snapshot, placed, carried, base, fold_settings)
    return {table: writer.write(table, [rows], partitions=partitions) for table, rows in summaries.items()}


def _purge(writer: FileWriter, files: list[tuple[Table, DataFile]], live: pd.DataFrame) -> dict[Table, list[DataFile]]:
    purged = {}
    for table, file in files:
        rows = rows_of_blocks(table, read_batches(writer.store, file.key, table.schema), live)
        purged[table] = writer.write(table, [rows], partitions=_partitions(live))
    return purged


def _partitions(commits: pd.DataFrame) -> tuple[str, ...]:
    return tuple(sorted(map(str, commits["block"].unique())))


def to_frame(rows: pa.Table) -> pd.DataFrame:
    """Convert to pandas with nullable integers, since a null would otherwise turn 63-bit ids into floats."""
    frame: pd.DataFrame = rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
