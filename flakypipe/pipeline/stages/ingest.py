"""Decide which objects to read, have the executors read them, and bring the ledger up to date."""

import logging
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.intake.compaction import compact
from flakypipe.pipeline.intake.listing import known_unreadable, wanted_objects
from flakypipe.pipeline.intake.main_line import settle_main_line
from flakypipe.pipeline.intake.refusals import refuse_a_bad_night, refuse_another_repository
from flakypipe.pipeline.intake.repair import Damage, account_for, set_damage_aside
from flakypipe.pipeline.intake.task import ReadOutput, Wanted, digest, key_id, read_objects, reading_digest
from flakypipe.pipeline.intake.upgrade import fill_new_columns, mask_again
from flakypipe.pipeline.stages import Stage
from flakypipe.storage import Store, open_store
from flakypipe.tables.store import (
    ABANDONED_COMMITS,
    BATCHED_TABLES,
    BATCHES,
    COMMIT_NAMES,
    INPUT_TABLES,
    LEDGER,
    READ_COMMITS,
    SPARES,
    UNREAD_OBJECTS,
)
from flakypipe.warehouse import Draft, Snapshot

log = logging.getLogger("flakypipe")

_MOST_BYTES_PER_TASK = 128 * 2**20
# Opening an object costs about as much as reading this many bytes.
_BYTES_PER_OPEN = 8 * 2**10


def ingest(context: Context) -> None:
    draft, settings, source = context.draft, context.settings, open_store(context.source)
    draft.release.tables = context.base.only(INPUT_TABLES).release.tables
    entries = context.entries
    if not entries and not draft.count(LEDGER):
        raise InputError(f"The source {source.uri} is empty.")
    if not entries:
        draft.note(f"The source {source.uri} is empty, so the tables rest on what was read before.")
    damage = set_damage_aside(context) if context.rebuild else Damage()
    fill_new_columns(context)
    before = draft.only(INPUT_TABLES)
    if settings.erased_authors and _has_another_key(before.read(LEDGER, ["key_id"]), key_id(settings)):
        draft.note("The anonymization key has changed. erased_authors works only with the new pseudonyms.")

    listed = {digest(entry.key): entry for entry in entries}
    tried = known_unreadable(before, listed, reading_digest(settings))
    wanted = wanted_objects(listed, before.read(LEDGER), settings, skipped=() if context.rebuild else tried)
    log.info("%-9s %s to read, of %s", "ingest", counted(len(wanted), "object"), f"{len(entries):,}")
    outputs = _read(context, source, wanted) if wanted else []
    _record(draft, before, outputs, settings)
    still_unread = pa.Table.from_pylist([] if context.rebuild else list(tried.values()), UNREAD_OBJECTS.schema)
    draft.put(UNREAD_OBJECTS, pa.concat_tables([still_unread, *(output.unread for output in outputs)]))
    account_for(damage, draft, context.accept_loss)
    settle_main_line(draft)

    losses = [loss for output in outputs for loss in output.losses if loss.key_digest not in tried]
    refuse_a_bad_night(before, draft, losses, settings.max_rejected_share)
    if draft.release.source_digest != digest(source.uri) and not context.same_repository:
        refuse_another_repository(context, before, source, listed)
    draft.release.source_digest = digest(source.uri)

    compact(context, unmasked=mask_again(context))
    for table, spare in SPARES.items():
        draft.put(spare, draft.read(table))


def _has_another_key(ledger: pa.Table, current_key: str) -> bool:
    earlier_keys = set(ledger["key_id"].unique().to_pylist()) - {None, ""}
    return bool(current_key and earlier_keys) and current_key not in earlier_keys


def _read(context: Context, source: Store, wanted: list[Wanted]) -> list[ReadOutput]:
    total = sum(entry.size + _BYTES_PER_OPEN for entry, _ in wanted)
    engine = context.engine(total)
    bytes_per_task = min(_MOST_BYTES_PER_TASK, total // engine.cores + 1)
    # Neighbouring keys tend to hold the same days, and so to fill the same files.
    tasks: dict[int, list[Wanted]] = {}
    offset = 0
    for entry, earlier in sorted(wanted, key=lambda each: each[0].key):
        weight = entry.size + _BYTES_PER_OPEN
        tasks.setdefault((offset + weight // 2) // bytes_per_task, []).append((entry, earlier))
        offset += weight
    read = partial(read_objects, source=source, writer=context.draft.writer, settings=context.settings)
    return engine.map(read, list(tasks.values()))


def _record(draft: Draft, before: Snapshot, outputs: list[ReadOutput], settings: Settings) -> None:
    earlier = before.read(LEDGER)
    fresh = pa.concat_tables([LEDGER.schema.empty_table(), *(output.ledger for output in outputs)])
    not_replaced = earlier.filter(pc.invert(pc.is_in(earlier["key_digest"], fresh["key_digest"])))
    ledger = pa.concat_tables([not_replaced, fresh])
    # Among equal objects, one whose authors are under the current key counts. Next, the first to arrive is preferred,
    # as a copy would date its results later. A copy that kept its time usually has the longer name.
    order = {
        "has_old_key": pc.not_equal(ledger["key_id"], key_id(settings)).fill_null(False),
        "received_at": ledger["received_at"],
        "length": pc.utf8_length(ledger["path"]),
        "path": ledger["path"],
    }
    ledger = ledger.take(pc.sort_indices(pa.table(order), [(name, "ascending") for name in order]))
    is_duplicate = pa.array(ledger["fingerprint"].to_pandas().duplicated())
    draft.put(LEDGER, ledger.drop_columns("is_duplicate").append_column("is_duplicate", is_duplicate))

    # Rows of duplicates are kept too, because a duplicate counts once the object that counted is replaced.
    is_current = pc.field("read_id").isin(ledger["read_id"].combine_chunks())
    batches = pa.concat_tables([before.read(BATCHES), *(output.batches for output in outputs)]).filter(is_current)
    commits = pa.concat_tables([before.read(READ_COMMITS), *(output.commits for output in outputs)])
    draft.put(BATCHES, batches.combine_chunks())
    draft.put(READ_COMMITS, _without_unwanted_authors(commits.filter(is_current), settings).combine_chunks())
    in_use = set(batches["file"].unique().to_pylist())
    for table in BATCHED_TABLES:
        files = [*before.files(table), *(file for output in outputs for file in output.files.get(table.name, []))]
        draft.set_files(table, [file for file in files if file.key in in_use])


def _without_unwanted_authors(commits: pa.Table, settings: Settings) -> pa.Table:
    """Clear erased authors, and pseudonyms made with another key. A run with no key clears only erased authors."""
    is_unwanted = pc.is_in(commits["author"], pa.array(settings.erased_authors, pa.string()))
    if settings.anonymizer:
        is_unwanted = pc.or_(is_unwanted, pc.not_equal(commits["key_id"], key_id(settings)).fill_null(False))
    return commits.drop_columns("author").append_column("author", pc.if_else(is_unwanted, None, commits["author"]))


STAGE = Stage("ingest", ingest, writes=(*INPUT_TABLES, COMMIT_NAMES, ABANDONED_COMMITS))
