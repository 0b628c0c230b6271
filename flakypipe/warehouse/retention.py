"""Delete the files that no kept release and no running job needs.

A running job leaves no lock behind, so age stands in for one: it reads a release that was current within the grace
period, and what it writes is younger than that.
"""

from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath

from flakypipe.storage import Entry
from flakypipe.warehouse.release import Release
from flakypipe.warehouse.warehouse import Warehouse, record_key

_DATA_FOLDERS = ("tables", "store", "private/tables", "private/store")
CLEANED_FOLDERS = (*_DATA_FOLDERS, "releases", "drafts")


def clean(warehouse: Warehouse, keep_releases: int, grace: timedelta) -> list[Entry]:
    """Returns what it deleted. Bring the Delta logs in line first, or they may list deleted files."""
    store, cutoff = warehouse.store, datetime.now(UTC) - grace
    records, drafts = list(store.own_entries("releases")), list(store.own_entries("drafts"))
    kept = _kept_releases(warehouse, keep_releases, {entry.key for entry in records if entry.modified_at > cutoff})
    kept_ids = {release.release_id for release in kept}
    recent_drafts = (entry.key for entry in drafts if entry.modified_at > cutoff and entry.key.endswith(".json"))
    running = filter(None, map(warehouse.load_if_whole, recent_drafts))
    needed = {file.key for release in (*kept, *running) for files in release.tables.values() for file in files}

    # Records go first, so that a release that can be opened is never short of a file.
    unneeded = [*drafts, *(entry for entry in records if PurePosixPath(entry.key).parent.name not in kept_ids)]
    for folder in _DATA_FOLDERS:
        unneeded += (entry for entry in store.own_entries(folder) if _is_data(entry.key) and entry.key not in needed)
    expired = [entry for entry in unneeded if entry.modified_at <= cutoff]
    for is_data in (False, True):
        store.delete_all(entry.key for entry in expired if _is_data(entry.key) == is_data)
    return expired


def _kept_releases(warehouse: Warehouse, count: int, recent_records: set[str]) -> list[Release]:
    kept: list[Release] = []
    for release in warehouse.releases():
        was_current_lately = bool(kept) and record_key(kept[-1].release_id) in recent_records
        if len(kept) >= count and not was_current_lately:
            break
        kept.append(release)
    return kept


def _is_data(key: str) -> bool:
    return "/_delta_log/" not in key and ".parquet" in PurePosixPath(key).name
