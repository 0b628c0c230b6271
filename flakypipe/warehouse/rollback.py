"""Publish an earlier release's tables again."""

import pyarrow.compute as pc

from flakypipe.errors import StorageError
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import AUTHOR_ATTRIBUTION
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import AUTHORS, BATCHES, LEDGER, READ_CHANGES, READ_COMMITS, READ_REJECTIONS, READ_RESULTS
from flakypipe.warehouse.release import Release
from flakypipe.warehouse.snapshot import Draft
from flakypipe.warehouse.warehouse import Warehouse

# What was read since stays, because the source may no longer have it.
_INPUT = (LEDGER, BATCHES, READ_RESULTS, READ_COMMITS, READ_CHANGES, READ_REJECTIONS, AUTHORS, CHANGES, REJECTED_INPUTS)


def roll_back(warehouse: Warehouse, release_id: str) -> Release:
    current = warehouse.published()
    earlier = next((release for release in warehouse.releases() if release.release_id == release_id), None)
    if earlier is None:
        raise StorageError(f"Release {release_id} is not kept. `flakypipe releases` lists those that are.")
    release = Release.following(current.release, earlier.as_of, earlier.window_days)
    release.tables = earlier.tables | {table.name: current.files(table) for table in _INPUT}
    release.notices = [f"Rolled back to release {release_id}.", *earlier.notices]
    release.is_audited = earlier.is_audited
    # Someone erased since then must not come back.
    draft = Draft(warehouse.store, release)
    rates = draft.read(AUTHOR_ATTRIBUTION)
    draft.put(AUTHOR_ATTRIBUTION, rates.filter(pc.is_in(rates["author"], current.read(AUTHORS)["author"])))
    warehouse.publish(release)
    return release
