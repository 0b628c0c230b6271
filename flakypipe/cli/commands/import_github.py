"""Define `flakypipe import-github`."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from flakypipe.cli.github_address import address_option, api_and_token
from flakypipe.cli.options import config_option, to_option
from flakypipe.cli.output import notice, warn
from flakypipe.core.text import counted

_TOKEN_NEEDED = "GITHUB_TOKEN or GH_TOKEN must hold a token that may read the repository's Actions."


def _pattern(_context: click.Context, _parameter: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(text) if text else None
    except re.error as error:
        raise click.BadParameter(f"it is no regular expression: {error}") from None


@click.command()
@click.argument("address", metavar="OWNER/REPO", callback=address_option)
@to_option
@click.option("--artifacts", multiple=True, metavar="WILDCARD", help="Only artifacts with such a name. Repeatable.")
@click.option("--days", type=click.IntRange(1, 36500), help="Only artifacts of the last so many days. Default: all.")
@click.option("--max-mb", type=click.IntRange(1), default=100, show_default=True, help="Pass over larger artifacts.")
@click.option("--variant-pattern", metavar="REGEX", callback=_pattern, help="Its groups in a name are the variant.")
@click.option("--api-url", default="", help="Default: that of the address, else GITHUB_API_URL, else github.com's.")
@config_option
def command(
    address: tuple[str, str],
    to: str | None,
    artifacts: tuple[str, ...],
    days: int | None,
    max_mb: int,
    variant_pattern: re.Pattern[str] | None,
    api_url: str,
    config: Path | None,
) -> None:
    """Send the test reports among a repository's Actions artifacts to the source.

    The repository's address will do for OWNER/REPO. The token comes from GITHUB_TOKEN or GH_TOKEN. Repeat the command
    to resume or catch up; it adds nothing twice.
    """
    from flakypipe.ci.github.actions import Actions
    from flakypipe.ci.github.importing import Import, ImportOptions, Status
    from flakypipe.ci.upload.sending import open_source
    from flakypipe.config import load_settings
    from flakypipe.github import Forbidden, GitHub, GitHubError, Gone

    settings = load_settings(config, source=to or None)
    store, (name, api_of_address) = open_source(settings), address
    api_url, token = api_and_token(api_url.strip(), api_of_address)
    if not token:
        warn("neither GITHUB_TOKEN nor GH_TOKEN is set, and GitHub gives artifacts only to a token.")
    actions = Actions(GitHub(api_url, token, on_wait=notice), name)
    try:
        repository = actions.repository()
    except Gone:
        raise GitHubError(f"{api_url} has no repository {name}, or the token may not read it.") from None
    except Forbidden as error:
        raise GitHubError(f"{error} {_TOKEN_NEEDED}") from None
    since = datetime.now(UTC) - timedelta(days=days) if days else None
    options = ImportOptions(artifacts or ["*"], since, max_mb << 20, variant_pattern, settings.main_branch)
    work = Import(actions, repository, store, options, notice)
    try:
        work.run()
    except Forbidden as error:
        raise GitHubError(f"{error} {_TOKEN_NEEDED}") from None
    finally:
        others = (f"; {work.counts[each]:,} {each}" for each in Status if work.counts[each] and each != Status.IMPORTED)
        notice(f"Imported {counted(work.counts[Status.IMPORTED], 'artifact')} to {store.uri}{''.join(others)}.")
    if work.counts[Status.FAILED]:
        raise GitHubError(f"{counted(work.counts[Status.FAILED], 'artifact')} could not be read. Run again to retry.")
    if not any(work.counts[each] for each in (Status.IMPORTED, Status.KNOWN, Status.UPLOADED)):
        notice("No test report was found. A workflow keeps its reports with actions/upload-artifact.")
