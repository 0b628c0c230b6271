"""Export a new version of the data set from the published tables."""

import sys
from pathlib import Path

import click

from flakypipe.exports.dataset.publishing import export_dataset
from flakypipe.exports.dataset.splits import TooLittleHistory
from flakypipe.pipeline.job import NOTHING_TO_DO, job_exit_codes, job_settings, log


@click.command()
@click.option("--out", metavar="URI", help="Default: the setting dataset_out.")
@click.option("--config", type=click.Path(path_type=Path), envvar="FLAKYPIPE_CONFIG")
def job(out: str | None, config: Path | None) -> None:
    with job_exit_codes():
        try:
            log.info("Wrote %s", export_dataset(job_settings(config, dataset_out=out)))
        except TooLittleHistory as reason:
            log.info(reason)
            sys.exit(NOTHING_TO_DO)


if __name__ == "__main__":
    job()
