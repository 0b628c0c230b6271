"""flakypipe import-github"""

import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from flakypipe.cli.commands.upload import to_option
from flakypipe.cli.options import config_option
from flakypipe.cli.output import notice
from flakypipe.core.text import counted
from flakypipe.errors import ConfigError


def _name(_context: click.Context, _parameter: click.Parameter, text: str) -> str:
    """The address of the repository's page or clone will do."""
    found = re.fullmatch(r"(?:https?://[^/]+/|git@[^:]+:)?([\w-][\w.-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?", text.strip())
    if not found:
        raise click.BadParameter("write it as acme/shop")
    return found[1]


def _pattern(_context: click.Context, _parameter: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(text) if text else None
    except re.error as error:
        raise click.BadParameter(f"it is no regular expression: {error}") from None


@click.command()
@click.argument("name", metavar="OWNER/REPO", callback=_name)
@to_option
@click.option("--artifacts", multiple=True, metavar="WILDCARD", help="Only artifacts with such a name. Repeatable.")
@click.option("--days", type=click.IntRange(1, 36500), help="Only artifacts of the last so many days. Default: all.")
@click.option("--max-mb", type=click.IntRange(1), default=100, show_default=True, help="Pass over larger artifacts.")
@click.option("--variant-pattern", metavar="REGEX", callback=_pattern, help="Its groups in a name are the variant.")
@click.option(
    "--api-url", envvar="GITHUB_API_URL", default="https://api.github.com", show_default=True, show_envvar=True
)
@config_option
def command(
    name: str,
    to: str | None,
    artifacts: tuple[str, ...],
    days: int | None,
    max_mb: int,
    variant_pattern: re.Pattern[str] | None,
    api_url: str,
    config: Path | None,
) -> None:
    """Send the test reports among a repository's Actions artifacts to the source.

    The token comes from GITHUB_TOKEN or GH_TOKEN. Repeat the command to resume or catch up; it adds nothing twice.
    """
    from flakypipe.ci.github.api import GitHub, GitHubError, Gone
    from flakypipe.ci.github.importing import Choice, Fate, Import
    from flakypipe.ci.upload.sending import open_source
    from flakypipe.config import load_settings

    settings = load_settings(config, source=to or None)
    store, api_url = open_source(settings), api_url.strip()
    token = os.environ.get("GITHUB_TOKEN", "").strip() or os.environ.get("GH_TOKEN", "").strip()
    if not re.match(r"https?://[^/\s]", api_url):
        raise ConfigError("The address of GitHub's API must start with https:// or http://.")
    if not re.fullmatch("[!-~]*", token):
        raise ConfigError("The token holds a space or a character that no token has. Copy it again.")
    if not token:
        notice("Warning: neither GITHUB_TOKEN nor GH_TOKEN is set, and GitHub gives artifacts only to a token.")
    github = GitHub(api_url, name, token, notice)
    try:
        repository = github.repository()
    except Gone:
        raise GitHubError(f"{api_url} has no repository {name}, or the token may not read it.") from None
    since = datetime.now(UTC) - timedelta(days=days) if days else None
    choice = Choice(artifacts or ["*"], since, max_mb << 20, variant_pattern, settings.main_branch)
    work = Import(github, repository, store, choice, notice)
    try:
        work.run()
    finally:
        others = (f"; {work.fates[fate]:,} {fate}" for fate in Fate if work.fates[fate] and fate != Fate.IMPORTED)
        notice(f"Imported {counted(work.fates[Fate.IMPORTED], 'artifact')} to {store.uri}{''.join(others)}.")
    if work.fates[Fate.FAILED]:
        raise GitHubError(f"{counted(work.fates[Fate.FAILED], 'artifact')} could not be read. Run again to retry.")
    if not any(work.fates[fate] for fate in (Fate.IMPORTED, Fate.KNOWN, Fate.UPLOADED)):
        notice("No test report was found. A workflow keeps its reports with actions/upload-artifact.")
