"""Decide which objects of the source to read."""

from collections.abc import Container, Mapping
from dataclasses import fields

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.errors import ConfigError
from flakypipe.pipeline.intake.task import Read, Wanted, key_id, reading_digest
from flakypipe.storage import Entry, Store
from flakypipe.storage.folder import UNFINISHED
from flakypipe.tables.store import UNREAD_OBJECTS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.retention import CLEANED_FOLDERS


def list_source(source: Store, warehouse: Store) -> list[Entry]:
    cleaned = tuple(f"{warehouse.uri_of(folder)}/" for folder in CLEANED_FOLDERS)
    if source.uri == warehouse.uri or f"{source.uri}/".startswith(cleaned):
        raise ConfigError(f"Keep the source apart from the warehouse's own files in {warehouse.uri}.")
    return [
        entry
        for entry in source.entries()
        if not entry.key.endswith(UNFINISHED) and not source.uri_of(entry.key).startswith(f"{warehouse.uri}/")
    ]


def known_unreadable(before: Snapshot, listed: Mapping[str, Entry], reading: str) -> dict[str, dict[str, str]]:
    """Return the unread objects that would fail as they did before, by key digest."""
    rows = before.read(UNREAD_OBJECTS, reading=reading).to_pylist()
    entries = (listed.get(row["key_digest"]) for row in rows)
    pairs = zip(rows, entries, strict=True)
    return {row["key_digest"]: row for row, entry in pairs if entry and entry.version == row["version"]}


def wanted_objects(
    listed: Mapping[str, Entry], ledger: pa.Table, settings: Settings, skipped: Container[str]
) -> list[Wanted]:
    reading, current_key = reading_digest(settings), key_id(settings)
    up_to_date = {
        (row["key_digest"], row["version"])
        for row in ledger.select(["key_digest", "version", "reading", "key_id"]).to_pylist()
        if row["reading"] == reading and row["key_id"] in (None, current_key)
    }
    keys = [key for key, entry in listed.items() if (key, entry.version) not in up_to_date and key not in skipped]
    known = ledger.filter(pc.field("key_digest").isin(pa.array(keys, pa.string())))
    earlier = {row["key_digest"]: Read(**row) for row in known.select([each.name for each in fields(Read)]).to_pylist()}
    return [(listed[key], earlier.get(key)) for key in keys]
