"""The stages in order. `flakypipe run` goes through them in one process; Airflow gives each a job of its own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.errors import OlderThanRelease
from flakypipe.stages.attribute import attribute
from flakypipe.stages.audit import audit
from flakypipe.stages.classify import classify
from flakypipe.stages.context import Context
from flakypipe.stages.ingest import ingest
from flakypipe.stages.publish import publish
from flakypipe.stages.schedule import schedule
from flakypipe.stages.spark.progress import reported
from flakypipe.storage import open_store
from flakypipe.tables.store import READ_RESULTS
from flakypipe.warehouse import Draft, Snapshot, Warehouse
from flakypipe.warehouse.counted import counted_batches
from flakypipe.warehouse.release import Release

AFTER_INGEST: dict[str, Callable[[Context], None]] = {
    "classify": classify,
    "attribute": attribute,
    "schedule": schedule,
    "audit": audit,
    "publish": publish,
}


def run_night(
    source: str, settings: Settings, as_of: date | None = None, *, verbose: bool = False, rebuild: bool = False
) -> Snapshot:
    context = begin(source, settings, as_of, verbose=verbose)
    context.rebuild = rebuild
    run_stage("classify", context)
    # Neither needs the other, and each keeps about one core busy.
    with ThreadPoolExecutor(1) as beside:
        scheduling = beside.submit(run_stage, "schedule", context)
        run_stage("attribute", context)
        scheduling.result()
    run_stage("audit", context)
    run_stage("publish", context)
    return context.draft


def begin(source: str, settings: Settings, as_of: date | None, *, verbose: bool = False) -> Context:
    """Open a draft on the current release, ingest into it, and settle its day."""
    warehouse, today = Warehouse(settings.warehouse), datetime.now(UTC).date()
    current = warehouse.current()
    if as_of:
        _refuse_older(as_of, current)
    release = Release.following(current.release if current else None, as_of or today, settings.window_days)
    context = Context(settings, warehouse, Draft(warehouse.store, release), verbose)
    with reported("ingest"):
        ingest(context, open_store(source))
    if as_of is None:
        newest_result = pc.max(counted_batches(context.draft, READ_RESULTS)["day"]).as_py()
        release.as_of = min(newest_result, today)
        _refuse_older(release.as_of, current)
    return context


def run_stage(name: str, context: Context) -> None:
    with reported(name):
        AFTER_INGEST[name](context)


def _refuse_older(as_of: date, current: Snapshot | None) -> None:
    # A release counts as no newer than the day it was made, or one mistyped year would block every later night.
    if current and as_of < min(current.release.as_of, current.release.created_at.date()):
        raise OlderThanRelease(
            f"Nothing was published: this run is as of {as_of}, and the tables are already as of "
            f"{current.release.as_of}. To load older history, run once as of that day or later."
        )
