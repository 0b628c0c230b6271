"""Publish the HTML report of the current release inside the warehouse."""

from pathlib import Path

import click

from flakypipe.exports.report.page import write_report
from flakypipe.pipeline.job import job_exit_codes, job_settings, log


@click.command()
@click.option("--config", type=click.Path(path_type=Path), envvar="FLAKYPIPE_CONFIG")
def job(config: Path | None) -> None:
    with job_exit_codes():
        log.info("Published %s", write_report(job_settings(config)))


if __name__ == "__main__":
    job()
