"""Swap the release in, bring the Delta logs in line with it, and clean up."""

from datetime import timedelta

from flakypipe.errors import QualityError
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.stages import Stage
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse.delta import mirror
from flakypipe.warehouse.retention import clean


def publish(context: Context) -> None:
    if not context.draft.release.is_audited:
        raise QualityError("Nothing was published, because this run has not passed its audit.")
    context.warehouse.publish(context.draft.release)
    mirror(context.warehouse.published())
    clean(context.warehouse, context.settings.keep_releases, timedelta(hours=context.settings.grace_hours))


STAGE = Stage("publish", publish, reads=tuple(PUBLISHED.values()))
