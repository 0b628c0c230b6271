"""Swap the release in, then bring the Delta logs in line with it."""

from flakypipe.errors import QualityError
from flakypipe.stages.context import Context
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse.delta import mirror


def publish(context: Context) -> None:
    if not context.draft.release.is_audited:
        raise QualityError("Nothing was published, because this run has not passed its audit.")
    context.warehouse.publish(context.draft.release)
    for table in PUBLISHED.values():
        mirror(context.draft, table)
