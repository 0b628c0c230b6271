"""Fold the stored results of some blocks into their summaries, as one task of the classify stage."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.infrastructure import is_infrastructure
from flakypipe.core.outcomes import Outcome
from flakypipe.core.signatures import withheld
from flakypipe.history.folding import Fold
from flakypipe.history.interpretation import OUTCOME_NAMES, RANK, interpret, is_among
from flakypipe.history.new_variants import inherited
from flakypipe.history.packing import BLOCK_OUTCOMES, NON_PASSING, SETTING_MATCHES, VERDICT_BITS
from flakypipe.tables.declaration import TEST, Table
from flakypipe.tables.published import FAILED_ATTEMPTS
from flakypipe.tables.store import NEW_VARIANTS, READ_RESULTS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.files import projected, read_batches

# A task holds the results of a few whole commits at a time.
_RESULTS_IN_MEMORY = 2_000_000
_ORDER = ("timestamp", "attempt", "sequence")
_ORIGIN = ("run_id", "job", "occurrence", "file", "runner")
_READ = projected(READ_RESULTS, ["batch_id", *TEST, "outcome", "message", "duration_s", *_ORDER, *_ORIGIN])


@dataclass(frozen=True)
class FoldSettings:
    """Summaries depend on these settings."""

    aliases: Mapping[str, str]
    patterns: Sequence[str]
    has_messages: bool


def fold_blocks(
    snapshot: Snapshot, placed: pd.DataFrame, carried: pd.DataFrame, base: Snapshot, fold_settings: FoldSettings
) -> dict[Table, pa.Table]:
    """Fold the batches in `placed` into summaries. `carried` has the blocks' other commits, summarised in `base`."""
    block_number, blocks = pd.factorize(placed["block"].to_numpy(np.int64))
    placed = (
        placed.assign(block_number=block_number).astype({"block_number": "int32", "slot": "int32"}).sort_values("time")
    )
    commit = placed.groupby(["block", "slot"], sort=False).ngroup()
    fold, new_variants = Fold(blocks), snapshot.read(NEW_VARIANTS)
    parts: dict[Table, list[pa.Table]] = defaultdict(list)
    matches: set[tuple[int, str, str]] = set()
    for _, batches in placed.groupby(
        commit.map(group_by_size(placed.groupby(commit)["rows"].sum(), _RESULTS_IN_MEMORY))
    ):
        stored = inherited(_results(snapshot, batches), new_variants)
        results = interpret(stored, fold_settings.aliases, fold_settings.patterns)
        matches.update(_matches(stored, results, fold_settings))
        parts[FAILED_ATTEMPTS].append(_failed_attempts(results, batches, fold_settings.has_messages))
        fold.add(results if fold_settings.has_messages else _without_messages(results))
    matched = [{"block": blocks[number], "setting": setting, "entry": entry} for number, setting, entry in matches]
    parts[SETTING_MATCHES].append(pa.Table.from_pylist(matched, SETTING_MATCHES.schema))

    for block, commits in carried.groupby("block"):
        fold.carry_on(_carried(base, VERDICT_BITS, commits), blocks.tolist().index(block))
        for table in (NON_PASSING, BLOCK_OUTCOMES, FAILED_ATTEMPTS, SETTING_MATCHES):
            parts[table].append(_carried(base, table, commits))
    for table, rows in fold.summaries().items():
        parts[table].append(rows.select(table.names).cast(table.schema))
    return {table: pa.concat_tables(rows) for table, rows in parts.items()}


def _carried(base: Snapshot, table: Table, commits: pd.DataFrame) -> pa.Table:
    """Return the stored rows of one block's first commits, under the block's new name."""
    before, now = (int(commits[name].iloc[0]) for name in ("carried_from", "block"))
    files = [file for file in base.files(table) if str(before) in file.partitions]
    rows = rows_of_blocks(table, base.batches(table, files=files), commits.assign(block=before))
    if "block" in table.names:
        return rows.set_column(table.names.index("block"), "block", pa.repeat(now, len(rows)))
    return rows


def rows_of_blocks(table: Table, batches: Iterable[pa.RecordBatch], commits: pd.DataFrame) -> pa.Table:
    """Keep the rows of some blocks. `commits` lists all their commits, since a published table has no `block`."""
    if "block" in table.names:
        is_wanted = pc.field("block").isin(commits["block"].unique().tolist())
    else:
        own, others = (
            pc.field("commit").isin(pa.array(commits["commit"][commits["is_history"] == each].tolist(), pa.string()))
            for each in (True, False)
        )
        is_wanted = pc.if_else(pc.field("is_history"), own, others)
    return pa.Table.from_batches(batches, table.schema).filter(is_wanted)


def _failed_attempts(results: pa.Table, batches: pd.DataFrame, has_messages: bool) -> pa.Table:
    is_quiet = is_among(results["rank"].to_numpy(), Outcome.PASSED, Outcome.SKIPPED)
    rows = results.take(np.flatnonzero(~is_quiet & ~results["is_copy"].to_numpy()))
    of_batch = batches.set_index("batch_id").loc[rows["batch_id"].to_numpy()]
    columns = {name: rows[name] for name in ("test_id", "run_id", "timestamp")}
    columns |= {name: of_batch[name].to_numpy() for name in ("commit", "branch", "path", "is_history")}
    columns |= {"variant": rows["variant_run"], "outcome": OUTCOME_NAMES.take(rows["rank"])}
    columns["message"] = rows["message"] if has_messages else pa.repeat("", len(rows))
    return pa.table(columns, schema=FAILED_ATTEMPTS.schema)


def _without_messages(results: pa.Table) -> pa.Table:
    distinct = results["message"].unique()
    digests = pa.array(map(withheld, distinct.to_pylist()), pa.string())
    return results.drop_columns("message").append_column(
        "message", digests.take(pc.index_in(results["message"], distinct))
    )


def _matches(stored: pa.Table, interpreted: pa.Table, fold_settings: FoldSettings) -> Iterator[tuple[int, str, str]]:
    def distinct(rows: pa.Table, column: str, is_wanted: pc.Expression) -> Iterator[tuple[int, str]]:
        found = rows.filter(is_wanted).group_by(["block_number", column]).aggregate([])
        return zip(found["block_number"].to_pylist(), found[column].to_pylist(), strict=True)

    if fold_settings.aliases:
        is_renamed = pc.field("test_id").isin(list(fold_settings.aliases))
        yield from ((block, "aliases", name) for block, name in distinct(stored, "test_id", is_renamed))
    if fold_settings.patterns:
        for block, message in distinct(interpreted, "message", pc.field("rank") == RANK[Outcome.INTERNAL_ERROR]):
            found = (pattern for pattern in fold_settings.patterns if is_infrastructure(message, [pattern]))
            yield from ((block, "infrastructure_patterns", pattern) for pattern in found)


def matched_settings(snapshot: Snapshot) -> set[tuple[str, str]]:
    """Return each setting and entry that applied to a stored result."""
    return {(row["setting"], row["entry"]) for row in snapshot.read(SETTING_MATCHES).to_pylist()}


def _results(snapshot: Snapshot, batches: pd.DataFrame) -> pa.Table:
    batch_ids = pd.Index(batches["batch_id"].to_numpy(np.int64))
    of_batches = pa.RecordBatch.from_pandas(
        batches[["block_number", "slot", "is_later_day", "is_report"]], preserve_index=False
    )
    parts = []
    for file in snapshot.store.prefetching(batches["file"].unique()):
        for rows in read_batches(snapshot.store, file, _READ):
            batch = batch_ids.get_indexer(pd.Index(rows["batch_id"].to_numpy()))
            wanted = rows if (batch >= 0).all() else rows.filter(batch >= 0)
            columns = [*wanted.columns, *of_batches.take(batch[batch >= 0]).columns]
            parts.append(pa.record_batch(columns, names=[*_READ.names, *of_batches.schema.names]))
    return pa.Table.from_batches(parts)


def group_by_size(sizes: "pd.Series[int]", about: int) -> "pd.Series[int]":
    """Group neighbouring items so that each group's sizes add up to roughly `about`. A large item stands alone."""
    return (sizes.cumsum() - sizes // 2) // about
