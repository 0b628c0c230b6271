"""Run the stages in order. `flakypipe run` runs them in one process, and Airflow gives each a job of its own."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime
from importlib import import_module

from flakypipe.config import Settings
from flakypipe.errors import EngineError, OlderThanRelease
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.engines import uses_spark
from flakypipe.pipeline.idle import cache_key_of, has_nothing_new
from flakypipe.pipeline.stages import attribute, audit, classify, ingest, publish, schedule
from flakypipe.tables.store import LEDGER
from flakypipe.warehouse import Draft, Snapshot, Warehouse
from flakypipe.warehouse.counted import newest_day
from flakypipe.warehouse.files import check_file
from flakypipe.warehouse.release import Release

log = logging.getLogger("flakypipe")

_HEARTBEAT_S = 15
_SLOW_IMPORTS = ("flakypipe.pipeline.audit.files",)

STAGES = {module.STAGE.name: module.STAGE for module in (ingest, classify, attribute, schedule, audit, publish)}


def run_night(source: str, settings: Settings, as_of: date | None = None, **flags: bool) -> Snapshot:
    """Run all stages in this process, and return the published release. `flags` are fields of `Context`."""
    context, current = _open_draft(source, settings, as_of, **flags)
    if not is_idle(context):
        context.entries  # noqa: B018 (a wrong source should not wait for the imports)
        # By default a thread waits 5 ms for its turn after each call into Arrow, while the imports hold the lock.
        sys.setswitchinterval(0.0002)
        with ThreadPoolExecutor(1) as beside:
            # The audit's modules take seconds to import, and this process only waits while tasks run.
            loading = beside.submit(lambda: list(map(import_module, _SLOW_IMPORTS)))
            _ingest(context, current, as_of)
            run_stage("classify", context)
            loading.result()
            # Neither stage needs the other, and each has phases that keep only one core busy.
            scheduling = beside.submit(run_stage, "schedule", context)
            run_stage("attribute", context)
            scheduling.result()
        run_stage("audit", context)
    run_stage("publish", context)
    return context.draft


def begin(source: str, settings: Settings, as_of: date | None, **flags: bool) -> Context:
    """Open a draft on the current release, ingest into it, and settle its day."""
    context, current = _open_draft(source, settings, as_of, **flags)
    if not is_idle(context):
        _ingest(context, current, as_of)
    return context


def _open_draft(source: str, settings: Settings, as_of: date | None, **flags: bool) -> tuple[Context, Snapshot | None]:
    """Return a context with a new draft, and the current release. With nothing new, the draft is that release."""
    warehouse, today = Warehouse(settings.warehouse), datetime.now(UTC).date()
    current = warehouse.to_build_on()
    if as_of:
        _refuse_older(as_of, current)
    release = Release.following(current.release if current else None, as_of or today, settings.window_days)
    release.cache_key = cache_key_of(settings)
    context = Context(settings, warehouse, Draft(warehouse.store, release), source, **flags)
    if current and has_nothing_new(context, current, as_of):
        log.info("Nothing is new since release %s, so it stays.", current.release.release_id)
        context.draft = Draft(warehouse.store, current.release)
    return context, current


def _ingest(context: Context, current: Snapshot | None, as_of: date | None) -> None:
    run_stage("ingest", context)
    if as_of is None:
        release = context.draft.release
        release.as_of = newest_day(context.draft) or release.as_of
        # Withdrawing the newest results moves the day back, and must still take effect.
        if current and not context.rebuild and _is_input_unchanged(context.draft, current):
            _refuse_older(release.as_of, current)


def is_idle(context: Context) -> bool:
    """Say whether the draft is already published, so that the stages before `publish` have nothing to do."""
    current = context.warehouse.current() if context.draft.release.is_audited else None
    return current is not None and current.release == context.draft.release


def run_stage(name: str, context: Context) -> None:
    release = context.draft.release
    if name != "publish":
        if is_idle(context):
            return
        release.is_audited = False
        if release.cache_key != cache_key_of(context.settings):  # The key changed between two jobs of one run.
            release.cache_key = ""
    with _reporting_damaged_files(context), _reporting(name, context):
        STAGES[name].run(context)


@contextmanager
def _reporting(stage: str, context: Context) -> Iterator[None]:
    started, has_ended = time.monotonic(), threading.Event()

    def beat() -> None:
        while not has_ended.wait(_HEARTBEAT_S):
            tasks = import_module("flakypipe.pipeline.engines.spark").progress() if uses_spark(context.settings) else ""
            log.info("%-9s running for %.0f s%s", stage, time.monotonic() - started, tasks)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
    log.info("%-9s done in %.1f s", stage, time.monotonic() - started)


@contextmanager
def _reporting_damaged_files(context: Context) -> Iterator[None]:
    """Raise a clear error for a damaged file, which Spark mentions only somewhere in a stack trace."""
    try:
        yield
    except EngineError as error:
        trace = str(error.__cause__)
        for release in (context.base.release, context.draft.release):
            for file in (file for files in release.tables.values() for file in files):
                if file.key.rpartition("/")[2] in trace:
                    check_file(context.draft.store, file)
        raise


def _is_input_unchanged(draft: Snapshot, current: Snapshot) -> bool:
    before, after = (set(each.read(LEDGER, ["read_id"])["read_id"].to_pylist()) for each in (current, draft))
    return before == after and draft.release.masking == current.release.masking


def _refuse_older(as_of: date, current: Snapshot | None) -> None:
    # A release counts as no newer than the day it was made, or one mistyped year would block every later night.
    if current and as_of < min(current.release.as_of, current.release.created_at.date()):
        raise OlderThanRelease(
            f"Nothing was published: this run is as of {as_of}, and the tables are already as of "
            f"{current.release.as_of}. To load older history, run once as of that day or later."
        )
