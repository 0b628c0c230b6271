"""Replay the published history, and store how well selection would have done."""

from pathlib import Path

import click

from flakypipe.exports.backtest.replay import backtest, save_backtest
from flakypipe.pipeline.job import job_exit_codes, job_settings
from flakypipe.warehouse import Warehouse


@click.command()
@click.option("--config", type=click.Path(path_type=Path), envvar="FLAKYPIPE_CONFIG")
def job(config: Path | None) -> None:
    with job_exit_codes():
        settings = job_settings(config)
        snapshot = Warehouse(settings.warehouse).published()
        save_backtest(snapshot, backtest(snapshot, settings))


if __name__ == "__main__":
    job()
