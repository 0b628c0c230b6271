"""Make the draft the current release, update the Delta logs to match, and clean up."""

import hashlib
from datetime import timedelta

from flakypipe.errors import QualityError
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.stages import Stage
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.delta import mirror
from flakypipe.warehouse.retention import clean

_RECEIPT = "flakypipe-settled.txt"


def publish(context: Context) -> None:
    draft, warehouse = context.draft, context.warehouse
    if not draft.release.is_audited:
        raise QualityError("Nothing was published, because this run has not passed its audit.")
    was_current = warehouse.publish(draft.release)
    if was_current and warehouse.store.read(_RECEIPT) == _receipt(draft):
        return
    mirror(warehouse.published())
    clean(warehouse, context.settings.keep_releases, timedelta(hours=context.settings.grace_hours))
    warehouse.store.write(_RECEIPT, _receipt(draft))


def _receipt(snapshot: Snapshot) -> bytes:
    """The receipt saves a night with nothing new a few hundred requests, as long as no Delta log has changed."""
    entries = (entry for folder in ("tables", "private/tables") for entry in snapshot.store.entries(folder))
    logs = sorted((entry.key, entry.version) for entry in entries if "/_delta_log/" in entry.key)
    return f"{snapshot.release.release_id} {hashlib.sha256(repr(logs).encode()).hexdigest()}\n".encode()


STAGE = Stage("publish", publish, reads=tuple(PUBLISHED.values()))
