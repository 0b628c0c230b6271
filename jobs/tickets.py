"""Keep the GitHub issues for the current release's flaky tests."""

from pathlib import Path

import click

from flakypipe.errors import ConfigError
from flakypipe.exports.tickets.causes import tickets_of
from flakypipe.exports.tickets.issues import update_issues
from flakypipe.github import PUBLIC_API, GitHub
from flakypipe.pipeline.job import job_exit_codes, job_settings, log
from flakypipe.warehouse import Warehouse


@click.command()
@click.option("--config", type=click.Path(path_type=Path), envvar="FLAKYPIPE_CONFIG")
def job(config: Path | None) -> None:
    with job_exit_codes():
        settings = job_settings(config)
        if not settings.tickets_github:
            log.info("No issues are kept, since tickets_github is not set.")
            return
        if not settings.tickets_token:
            raise ConfigError("The setting tickets_github needs tickets_token.")
        github = GitHub(settings.tickets_api_url or PUBLIC_API, settings.tickets_token.get_secret_value(), log.info)
        tickets = tickets_of(Warehouse(settings.warehouse).published(), settings)
        for action, number, _ in update_issues(github, settings.tickets_github, tickets, settings):
            log.info("Issue #%d: %s.", number, action)


if __name__ == "__main__":
    job()
