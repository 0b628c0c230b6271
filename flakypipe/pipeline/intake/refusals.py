"""Refuse to publish what a night read if too much of it is bad, or if it is another repository's."""

from collections.abc import Collection, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.intake.task import Loss
from flakypipe.storage import Store
from flakypipe.tables.store import BATCHES, LEDGER, READ_RESULTS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.counted import with_commit_names
from flakypipe.warehouse.files import projected, read_batches

# A quiet night counts as this many rows, so that a stray file or two is never most of it.
_FEWEST_ROWS = 8


def refuse_a_bad_night(before: Snapshot, after: Snapshot, losses: Sequence[Loss], limit: float) -> None:
    ledger = after.read(LEDGER, is_duplicate=False)
    duplicates = set(after.read(LEDGER, is_duplicate=True)["key_digest"].to_pylist())
    losses = sorted((loss for loss in losses if loss.key_digest not in duplicates), key=lambda loss: -loss.rows)
    worst = f"{losses[0].path}: {losses[0].reason}" if losses else ""
    if not after.count(READ_RESULTS):
        raise InputError(f"The source holds no test results that could be read. {worst}".strip())

    tonight = ledger.filter(~pc.field("read_id").isin(before.read(LEDGER, ["read_id"])["read_id"].combine_chunks()))
    kept, rejected = _total(tonight, "rows_read") - _total(tonight, "rows_rejected"), sum(loss.rows for loss in losses)
    weighed = max(kept + rejected, min(_FEWEST_ROWS, _total(ledger, "rows_read")))
    is_all_bad = limit < 1 and not kept and any(loss.is_whole_table for loss in losses)
    if rejected > limit * weighed or is_all_bad:
        raise InputError(
            f"{rejected:,} of {counted(kept + rejected, 'row')} could not be read, which is more than "
            f"max_rejected_share ({limit:g}) allows. Nothing was published. Fix the input or the settings, or raise "
            f"the share for one run. {worst}"
        )


def refuse_another_repository(context: Context, before: Snapshot, source: Store, listed: Collection[str]) -> None:
    """Check a source at a new address. It may only have moved, and objects read before may have expired from it."""
    after = context.draft
    old, batches = (with_commit_names(each.read(BATCHES, table=READ_RESULTS.name), after) for each in (before, after))
    new = batches.filter(~pc.field("read_id").isin(old["read_id"].combine_chunks()))
    stored = before.read(LEDGER).filter(pc.field("read_id").isin(old["read_id"].combine_chunks()))
    present = after.read(LEDGER).filter(pc.field("key_digest").isin(pa.array(listed, pa.string())))
    if not len(old) or not len(new) or _shared(present, stored, "fingerprint"):
        return

    old_tests, new_tests = (_test_ids(context, rows) for rows in (old, new))
    span, middle = pc.min_max(old["first_at"]).as_py(), new["first_at"].sort()[len(new) // 2].as_py()
    if present.filter(pc.field("is_foreign") & pc.field("read_id").isin(new["read_id"].combine_chunks())):
        reason = "its uploads come from another repository"
    elif 2 * len(old_tests & new_tests) <= min(len(old_tests), len(new_tests)):
        reason = "it has other tests"
    elif not _shared(new, old, "commit") and (
        _shared(present, stored, "key_digest") or span["min"] < middle < span["max"]
    ):
        reason = "it has other commits for the same objects or days"
    else:
        return
    raise InputError(
        f"{source.uri} is not the source that {after.store.uri} was made from: {reason}. Nothing was published. "
        "Give each repository its own warehouse, or run once with --same-repository."
    )


def _total(ledger: pa.Table, column: str) -> int:
    return int(pc.sum(ledger[column], min_count=0).as_py())


def _shared(one: pa.Table, other: pa.Table, column: str) -> bool:
    return bool(pc.any(pc.is_in(one[column], other[column])).as_py())


def _test_ids(context: Context, batches: pa.Table) -> set[str]:
    by_file = batches.group_by("file").aggregate([("batch_id", "list")]).to_pylist()
    files = [(row["file"], row["batch_id_list"]) for row in by_file]
    aliases = context.settings.aliases
    return {
        aliases.get(name, name) for found in context.map(partial(_ids_in, context.draft.store), files) for name in found
    }


def _ids_in(store: Store, file: tuple[str, list[int]]) -> set[str]:
    key, batch_ids = file
    parts = read_batches(store, key, projected(READ_RESULTS, ["batch_id", "test_id"]))
    wanted = pc.field("batch_id").isin(batch_ids)
    return {name for rows in parts for name in rows.filter(wanted)["test_id"].unique().to_pylist()}
