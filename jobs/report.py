"""Publish the HTML report of the current release inside the warehouse."""

from pathlib import Path

import click

from flakypipe.config import load_settings
from flakypipe.stages.job import job_exit_codes, log
from flakypipe.stages.report import write_report


@click.command()
@click.option("--config", type=click.Path(path_type=Path), envvar="FLAKYPIPE_CONFIG")
def job(config: Path | None) -> None:
    with job_exit_codes():
        log.info("Published %s", write_report(load_settings(config)))


if __name__ == "__main__":
    job()
