"""Decide which objects to read, have the executors read them, and bring the ledger up to date."""

import logging
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.errors import ConfigError, InputError
from flakypipe.model.text import counted
from flakypipe.stages.context import Context
from flakypipe.stages.ingest.compaction import compact
from flakypipe.stages.ingest.task import Harvest, digest, key_id, read_objects, reading_digest
from flakypipe.storage import Entry, Store
from flakypipe.storage.folder import UNFINISHED
from flakypipe.tables.store import BATCHES, LEDGER, READ_CHANGES, READ_COMMITS, READ_REJECTIONS, READ_RESULTS
from flakypipe.warehouse import Draft
from flakypipe.warehouse.retention import CLEANED_FOLDERS

log = logging.getLogger("flakypipe")

_MOST_BYTES_PER_TASK = 128 * 2**20
# Opening an object costs about as much as reading this many bytes.
_BYTES_PER_OPEN = 8 * 2**10


def ingest(context: Context, source: Store) -> None:
    ledger = context.base.read(LEDGER)
    entries = _listed(source, context.warehouse.store)
    if not entries and not len(ledger):
        raise InputError(f"The source {source.uri} is empty.")
    if not entries:
        context.draft.note(f"The source {source.uri} is empty, so the tables rest on what was read before.")
    if context.settings.erased_authors and _has_another_key(ledger, key_id(context.settings)):
        context.draft.note("The anonymization key has changed. erased_authors works only with the new pseudonyms.")
    unread = _unread(entries, ledger, reading_digest(context.settings), key_id(context.settings))
    log.info("%-9s %s to read, of %s", "ingest", counted(len(unread), "object"), f"{len(entries):,}")
    _record(context, ledger, _read(context, source, unread) if unread else [])
    _weigh_rejections(context.draft, context.settings.max_rejected_share)
    compact(context)


def _listed(source: Store, warehouse: Store) -> list[Entry]:
    cleaned = tuple(f"{warehouse.uri_of(folder)}/" for folder in CLEANED_FOLDERS)
    if source.uri == warehouse.uri or f"{source.uri}/".startswith(cleaned):
        raise ConfigError(f"Keep the source apart from the warehouse's own files in {warehouse.uri}.")
    return [
        entry
        for entry in source.entries()
        if not entry.key.endswith(UNFINISHED) and not source.uri_of(entry.key).startswith(f"{warehouse.uri}/")
    ]


def _has_another_key(ledger: pa.Table, current_key: str) -> bool:
    earlier_keys = set(ledger["key_id"].unique().to_pylist()) - {None, ""}
    return bool(current_key and earlier_keys) and current_key not in earlier_keys


def _unread(entries: list[Entry], ledger: pa.Table, reading: str, current_key: str) -> list[Entry]:
    up_to_date = {
        (row["key_digest"], row["version"])
        for row in ledger.select(["key_digest", "version", "reading", "key_id"]).to_pylist()
        if row["reading"] == reading and row["key_id"] in (None, current_key)
    }
    return [entry for entry in entries if (digest(entry.key), entry.version) not in up_to_date]


def _read(context: Context, source: Store, entries: list[Entry]) -> list[Harvest]:
    total = sum(entry.size + _BYTES_PER_OPEN for entry in entries)
    spark = context.spark(total).sparkContext
    bytes_per_task = min(_MOST_BYTES_PER_TASK, total // spark.defaultParallelism + 1)
    # Neighbouring keys tend to hold the same days, and so to fill the same files.
    tasks: dict[int, list[Entry]] = {}
    offset = 0
    for entry in sorted(entries, key=lambda entry: entry.key):
        weight = entry.size + _BYTES_PER_OPEN
        tasks.setdefault((offset + weight // 2) // bytes_per_task, []).append(entry)
        offset += weight
    read = partial(read_objects, source=source, writer=context.draft.writer, settings=context.settings)
    return spark.parallelize(list(tasks.values()), len(tasks)).map(read).collect()


def _record(context: Context, earlier: pa.Table, harvests: list[Harvest]) -> None:
    base, draft = context.base, context.draft
    fresh = pa.concat_tables([LEDGER.schema.empty_table(), *(harvest.ledger for harvest in harvests)])
    not_replaced = earlier.filter(pc.invert(pc.is_in(earlier["key_digest"], fresh["key_digest"])))
    ledger = pa.concat_tables([not_replaced, fresh])
    # Of equal objects, one whose authors are under the current key stands for the rest.
    has_old_key = pc.not_equal(ledger["key_id"], key_id(context.settings)).fill_null(False)
    ledger = ledger.append_column("has_old_key", has_old_key).sort_by(
        [("has_old_key", "ascending"), ("path", "ascending")]
    )
    is_duplicate = pa.array(ledger["fingerprint"].to_pandas().duplicated())
    draft.put(LEDGER, ledger.drop_columns("is_duplicate").append_column("is_duplicate", is_duplicate))

    # Rows of duplicates are kept too: one of them counts once the object that stood for it is replaced.
    is_current = pc.field("read_id").isin(ledger["read_id"])
    batches = pa.concat_tables([base.read(BATCHES), *(harvest.batches for harvest in harvests)]).filter(is_current)
    commits = pa.concat_tables([base.read(READ_COMMITS), *(harvest.commits for harvest in harvests)]).filter(is_current)
    draft.put(BATCHES, batches.combine_chunks())
    draft.put(READ_COMMITS, _without_unwanted_authors(commits, context.settings).combine_chunks())
    in_use = set(batches["file"].unique().to_pylist())
    for table in (READ_RESULTS, READ_CHANGES, READ_REJECTIONS):
        files = [*base.files(table), *(file for harvest in harvests for file in harvest.files.get(table.name, []))]
        draft.set_files(table, [file for file in files if file.key in in_use])


def _without_unwanted_authors(commits: pa.Table, settings: Settings) -> pa.Table:
    """Erased authors go, and so do pseudonyms under another key. A run with no key leaves pseudonyms be."""
    is_unwanted = pc.is_in(commits["author"], pa.array(settings.erased_authors, pa.string()))
    if settings.anonymizer:
        is_unwanted = pc.or_(is_unwanted, pc.not_equal(commits["key_id"], key_id(settings)).fill_null(False))
    return commits.drop_columns("author").append_column("author", pc.if_else(is_unwanted, None, commits["author"]))


def _weigh_rejections(draft: Draft, limit: float) -> None:
    ledger = draft.read(LEDGER, is_duplicate=False).to_pandas()
    troubled = ledger[ledger["first_reason"].notna()].sort_values("rows_rejected", ascending=False, kind="stable")
    worst = f"{troubled['path'].iloc[0]}: {troubled['first_reason'].iloc[0]}" if len(troubled) else ""
    read, rejected = int(ledger["rows_read"].sum()), int(ledger["rows_rejected"].sum())
    if not draft.count(READ_RESULTS):
        raise InputError(f"The source holds no test results that could be read. {worst}".strip())
    if rejected > limit * read:
        raise InputError(
            f"{rejected:,} of {counted(read, 'row')} could not be read, which is more than max_rejected_share "
            f"({limit:g}) allows. Nothing was published. {worst}"
        )
    if len(troubled):
        draft.note(
            f"{counted(len(troubled), 'file')} could not be read in full; the table rejected_inputs lists all. {worst}"
        )
