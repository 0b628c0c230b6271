"""Run one stage as a job of its own. The draft passes from job to job through the warehouse."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import click

from flakypipe.config import Settings, load_settings
from flakypipe.core.garbage import collect_less_often
from flakypipe.core.privacy import mask_text
from flakypipe.errors import ConfigError, FlakypipeError, InputError, OlderThanRelease, QualityError, WriteConflict
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.engines.spark_session import start_spark
from flakypipe.pipeline.night import begin, is_idle, run_stage
from flakypipe.warehouse import Warehouse

log = logging.getLogger("flakypipe")

# The Dags read these exit codes.
NOTHING_TO_DO = 99
RETRY_IS_FUTILE = 65


def stage_job(stage: str) -> None:
    """Run one stage, with settings from the FLAKYPIPE_* variables and the file named by FLAKYPIPE_CONFIG."""

    @click.command()
    @click.option("--run-id", required=True, help="The same for all stages of one run.")
    @click.option("--as-of", type=click.DateTime(["%Y-%m-%d"]), help="Read by the ingest stage.")
    @click.option("--config", type=click.Path(path_type=Path), envvar="FLAKYPIPE_CONFIG")
    def job(run_id: str, as_of: datetime | None, config: Path | None) -> None:
        with job_exit_codes():
            settings = job_settings(config)
            if stage == "ingest":
                if not settings.source:
                    raise ConfigError("Say where the CI results are with FLAKYPIPE_SOURCE.")
                context = begin(settings.source, settings, as_of.date() if as_of else None)
            else:
                warehouse = Warehouse(settings.warehouse)
                context = Context(settings, warehouse, warehouse.load_draft(run_id))
                if stage != "publish" and context.draft.release.is_audited and not is_idle(context):
                    # The draft is saved first, or its old audit would still count if this job failed.
                    context.draft.release.is_audited = False
                    warehouse.save_draft(run_id, context.draft)
                run_stage(stage, context)
            context.warehouse.save_draft(run_id, context.draft)
            for notice in context.draft.release.notices if stage == "publish" else ():
                log.warning(notice)

    job()


def job_settings(config: Path | None, **flags: object) -> Settings:
    """Load the settings. Every job calls this first, because on YARN it also starts Spark."""
    collect_less_often()
    settings = None
    try:
        if file := os.environ.get("FLAKYPIPE_VARIABLES_FILE"):
            os.environ.update(json.loads(Path(file).read_text()))
        named = os.environ.get("FLAKYPIPE_CONFIG")
        settings = load_settings(config or (Path(named) if named else None), engine="spark", **flags)
        return settings
    finally:
        # In cluster mode, YARN fails a driver that ends or takes 100 s without a SparkContext, and loses its exit code.
        if "SPARK_YARN_STAGING_DIR" in os.environ:
            start_spark(conf=settings.spark_conf if settings else None)


@contextmanager
def job_exit_codes() -> Iterator[None]:
    logging.basicConfig(stream=sys.stdout, format="%(name)s: %(message)s")
    log.setLevel(logging.INFO)
    try:
        yield
    except FlakypipeError as error:
        log.error(mask_text(str(error)))
        if isinstance(error, OlderThanRelease):
            sys.exit(NOTHING_TO_DO)
        is_final = isinstance(error, ConfigError | InputError | QualityError | WriteConflict)
        sys.exit(RETRY_IS_FUTILE if is_final else 1)
