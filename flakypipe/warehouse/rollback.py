"""Make an earlier release current again: after a bad night, or after the release record was lost."""

from contextlib import suppress

import pyarrow.compute as pc

from flakypipe.errors import StorageError
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import AUTHOR_ATTRIBUTION
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import AUTHORS, INPUT_TABLES
from flakypipe.warehouse.keys import CURRENT, record_key
from flakypipe.warehouse.release import DamagedRecord, Release
from flakypipe.warehouse.snapshot import Draft
from flakypipe.warehouse.warehouse import Warehouse

# A rollback keeps what was read since the earlier release, because the source may no longer have it.
_KEPT = (*INPUT_TABLES, AUTHORS, CHANGES, REJECTED_INPUTS)


def roll_back(warehouse: Warehouse, release_id: str) -> Release:
    current = warehouse.to_build_on() or warehouse.published()
    earlier = next((release for release in warehouse.releases() if release.release_id == release_id), None)
    if earlier is None:
        raise StorageError(f"Release {release_id} is not kept. `flakypipe releases` lists those that are.")
    release = Release.following(current.release, earlier.as_of, earlier.window_days)
    release.tables = earlier.tables | {table.name: current.files(table) for table in _KEPT}
    release.notices = [f"Rolled back to release {release_id}.", *earlier.notices]
    if earlier.masking != release.masking:
        release.notices.append("Its tables were masked by older rules, and may show secrets until the next run.")
    release.is_audited, release.checkpoints = earlier.is_audited, earlier.checkpoints
    # An author who was erased since the earlier release must not come back.
    draft = Draft(warehouse.store, release)
    rates = draft.read(AUTHOR_ATTRIBUTION)
    draft.put(AUTHOR_ATTRIBUTION, rates.filter(pc.is_in(rates["author"], current.read(AUTHORS)["author"])))
    warehouse.publish(release)
    return release


def recover(warehouse: Warehouse, release_id: str | None = None) -> Release | None:
    """Write the release record again from its copy under releases/. Return None if it needs no recovery."""
    store = warehouse.store
    data, token = store.read_versioned(CURRENT) or (None, None)
    if data is not None:
        with suppress(DamagedRecord):
            current = Release.from_json(data, store.uri_of(CURRENT))
            if not warehouse.has_later_release(current.release_id):
                return None
    ids = warehouse.record_ids()
    if not ids:
        raise StorageError(f"{store.uri} has no record under releases/. Restore it from a backup.")
    if release_id and release_id not in ids:
        raise StorageError(f"Release {release_id} has no record. There are: {', '.join(ids)}.")
    records = {each: warehouse.load_if_whole(record_key(each)) for each in ids}
    release = records[release_id or ids[-1]]
    if release is None:
        whole = ", ".join(each for each, record in records.items() if record) or "none"
        raise StorageError(
            f"{store.uri_of(record_key(release_id or ids[-1]))} is damaged. Restore it, or name an earlier release "
            f"({whole}) and lose what was read since and has left the source."
        )
    if not release_id:  # Ids hold the time only to the second.
        release = max(filter(None, records.values()), key=lambda record: record.created_at)
    store.swap(CURRENT, release.to_json(), token)
    return release
