"""Delete the files that flakypipe wrote and that no kept release and no running job needs.

A running job holds no lock, so files are protected by their age. The job reads a release that was current within the
grace period, and the files that it writes are younger than that period.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from flakypipe.storage import Entry
from flakypipe.storage.folder import UNFINISHED
from flakypipe.tables.catalog import DECLARED
from flakypipe.warehouse.keys import (
    DATA_FOLDERS,
    DRAFTS,
    RECORDS,
    may_be_draft,
    record_key,
    release_id_of,
    table_folder_of,
)
from flakypipe.warehouse.release import Release
from flakypipe.warehouse.warehouse import Warehouse

CLEANED_FOLDERS = (*DATA_FOLDERS, RECORDS, DRAFTS)


def clean(warehouse: Warehouse, keep_releases: int, grace: timedelta) -> list[Entry]:
    """Delete unneeded files and return them. Update the Delta logs first, or they may list deleted files."""
    store, cutoff = warehouse.store, datetime.now(UTC) - grace
    records = [entry for entry in store.own_entries(RECORDS) if release_id_of(entry.key)]
    drafts = _drafts(warehouse)
    kept = _kept_releases(warehouse, keep_releases, {entry.key for entry in records if entry.modified_at > cutoff})
    running = (draft for entry, draft in drafts.items() if draft and entry.modified_at > cutoff)
    needed, kept_ids = _keys_in([*kept, *running]), {release.release_id for release in kept}

    old_records = [entry for entry in records if release_id_of(entry.key) not in kept_ids]
    readable = (entry.key for entry in old_records if entry.key.endswith("/release.json") and not entry.problem)
    old_releases = filter(None, map(warehouse.load_if_whole, readable))
    # The records name the tables that only an earlier version of flakypipe declared.
    folders = {table.folder for table in DECLARED} | set(map(table_folder_of, _keys_in([*kept, *old_releases])))
    data = [
        entry
        for folder in DATA_FOLDERS
        for entry in store.own_entries(folder)
        if (table_folder := table_folder_of(entry.key)) and table_folder in folders and entry.key not in needed
    ]
    deleted = []
    # Records are deleted first, so that a release that can be opened never lacks a file.
    for unneeded in ([*drafts, *old_records], data):
        expired = [entry for entry in unneeded if entry.modified_at <= cutoff]
        store.delete_all(entry.key for entry in expired)
        deleted += expired
    return deleted


def _drafts(warehouse: Warehouse) -> dict[Entry, Release | None]:
    """Return each draft's entry with its release, or with None if the draft's file was left incomplete."""
    entries = (entry for entry in warehouse.store.own_entries(DRAFTS) if may_be_draft(entry.key))
    loaded = {entry: warehouse.load_if_whole(entry.key) for entry in entries if not entry.problem}
    return {entry: draft for entry, draft in loaded.items() if draft or entry.key.endswith(UNFINISHED)}


def _kept_releases(warehouse: Warehouse, count: int, recent_records: set[str]) -> list[Release]:
    kept: list[Release] = []
    for release in warehouse.releases():
        was_current_lately = bool(kept) and record_key(kept[-1].release_id) in recent_records
        if len(kept) >= count and not was_current_lately:
            break
        kept.append(release)
    return kept


def _keys_in(releases: Iterable[Release]) -> set[str]:
    return {file.key for release in releases for files in release.tables.values() for file in files}
