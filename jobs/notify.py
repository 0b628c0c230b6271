"""Send the events of the current release that have not been sent."""

from pathlib import Path

import click

from flakypipe.core.text import counted
from flakypipe.exports.notify import notify
from flakypipe.pipeline.job import job_exit_codes, job_settings, log


@click.command()
@click.option("--config", type=click.Path(path_type=Path), envvar="FLAKYPIPE_CONFIG")
def job(config: Path | None) -> None:
    with job_exit_codes():
        settings = job_settings(config)
        if settings.notify_to or settings.notify_owners:
            log.info("Sent %s.", counted(notify(settings).sent, "event"))
        else:
            log.info("Nobody is told of events, since neither notify_to nor notify_owners is set.")


if __name__ == "__main__":
    job()
