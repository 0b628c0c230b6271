"""What one task of the classify stage does: fold the stored results of some blocks into their summaries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.infrastructure import is_infrastructure
from flakypipe.core.outcomes import Outcome
from flakypipe.core.signatures import withheld
from flakypipe.history.folding import Fold
from flakypipe.history.heirs import inherited
from flakypipe.history.interpretation import OUTCOME_NAMES, RANK, interpret, is_among
from flakypipe.history.packing import SETTING_MATCHES
from flakypipe.tables.declaration import TEST, Table
from flakypipe.tables.published import FAILED_ATTEMPTS
from flakypipe.tables.store import HEIRS, READ_RESULTS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.files import projected, read_batches

# A task holds the results of a few whole commits at a time.
_RESULTS_IN_MEMORY = 4_000_000
_ORDER = ("timestamp", "attempt", "sequence")
_ORIGIN = ("run_id", "job", "occurrence", "file", "runner")
_READ = projected(READ_RESULTS, ["batch_id", *TEST, "outcome", "message", "duration_s", *_ORDER, *_ORIGIN])


@dataclass(frozen=True)
class Meaning:
    """The settings that summaries depend on."""

    aliases: Mapping[str, str]
    patterns: Sequence[str]
    has_messages: bool


def fold_blocks(snapshot: Snapshot, placed: pd.DataFrame, meaning: Meaning) -> dict[Table, pa.Table]:
    block_number, blocks = pd.factorize(placed["block"].to_numpy(np.int64))
    placed = (
        placed.assign(block_number=block_number).astype({"block_number": "int32", "slot": "int32"}).sort_values("time")
    )
    commit = placed.groupby(["block", "slot"], sort=False).ngroup()
    fold, heirs, failed = Fold(blocks), snapshot.read(HEIRS), []
    matches: set[tuple[int, str, str]] = set()
    for _, batches in placed.groupby(commit.map(shares(placed.groupby(commit)["rows"].sum(), _RESULTS_IN_MEMORY))):
        stored = inherited(_results(snapshot, batches), heirs)
        results = interpret(stored, meaning.aliases, meaning.patterns)
        matches.update(_matches(stored, results, meaning))
        failed.append(_failed_attempts(results, batches, meaning.has_messages))
        fold.add(results if meaning.has_messages else _without_messages(results))
    matched = [{"block": blocks[number], "setting": setting, "entry": entry} for number, setting, entry in matches]
    return fold.summaries() | {
        FAILED_ATTEMPTS: pa.concat_tables(failed),
        SETTING_MATCHES: pa.Table.from_pylist(matched, SETTING_MATCHES.schema),
    }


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


def _matches(stored: pa.Table, interpreted: pa.Table, meaning: Meaning) -> Iterator[tuple[int, str, str]]:
    def distinct(rows: pa.Table, column: str, is_wanted: pc.Expression) -> Iterator[tuple[int, str]]:
        found = rows.filter(is_wanted).group_by(["block_number", column]).aggregate([])
        return zip(found["block_number"].to_pylist(), found[column].to_pylist(), strict=True)

    if meaning.aliases:
        is_renamed = pc.field("test_id").isin(list(meaning.aliases))
        yield from ((block, "aliases", name) for block, name in distinct(stored, "test_id", is_renamed))
    if meaning.patterns:
        for block, message in distinct(interpreted, "message", pc.field("rank") == RANK[Outcome.INTERNAL_ERROR]):
            found = (pattern for pattern in meaning.patterns if is_infrastructure(message, [pattern]))
            yield from ((block, "infrastructure_patterns", pattern) for pattern in found)


def matched_settings(snapshot: Snapshot) -> set[tuple[str, str]]:
    """Each setting and entry that applied to a stored result."""
    return {(row["setting"], row["entry"]) for row in snapshot.read(SETTING_MATCHES).to_pylist()}


def _results(snapshot: Snapshot, batches: pd.DataFrame) -> pa.Table:
    batch_ids = pd.Index(batches["batch_id"].to_numpy(np.int64))
    places = pa.RecordBatch.from_pandas(
        batches[["block_number", "slot", "is_later_day", "is_report"]], preserve_index=False
    )
    parts = []
    for file in batches["file"].unique():
        for rows in read_batches(snapshot.store, file, _READ):
            batch = batch_ids.get_indexer(pd.Index(rows["batch_id"].to_numpy()))
            wanted = rows if (batch >= 0).all() else rows.filter(batch >= 0)
            columns = [*wanted.columns, *places.take(batch[batch >= 0]).columns]
            parts.append(pa.record_batch(columns, names=[*_READ.names, *places.schema.names]))
    return pa.Table.from_batches(parts)


def shares(sizes: "pd.Series[int]", about: int) -> "pd.Series[int]":
    """Number the items so that neighbours with one number add up to about that much. A large item stands alone."""
    return (sizes.cumsum() - sizes // 2) // about
