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

_PUBLIC_API = "https://api.github.com"
_TOKENS, _ENTERPRISE_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN"), ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_NEEDED = "GITHUB_TOKEN or GH_TOKEN must hold a token that may read the repository's Actions."
_ADDRESS = re.compile(
    r"(?:(?P<scheme>https?)://(?:[^/]*@)?(?P<host>[\w.-]+(?::\d+)?)/|git@(?P<ssh_host>[\w.-]+):)?"
    r"(?P<name>[\w-][\w.-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?",
    re.IGNORECASE,
)


def _address(_context: click.Context, _parameter: click.Parameter, text: str) -> tuple[str, str]:
    """Return the repository's name, and its server's API if the text is the address of a page or a clone."""
    found = _ADDRESS.fullmatch(text.strip())
    if not found:
        raise click.BadParameter("write it as acme/shop or https://HOST/acme/shop")
    host = (found["host"] or found["ssh_host"] or "").lower()
    if host in ("github.com", "www.github.com"):
        return found["name"], _PUBLIC_API
    if host.endswith(".ghe.com"):
        return found["name"], f"https://api.{host}"
    return found["name"], host and f"{(found['scheme'] or 'https').lower()}://{host}/api/v3"


def _api_and_token(flag: str, of_address: str) -> tuple[str, str]:
    """Choose the API, and a token that is meant for it. The variables are those of GitHub Actions and of `gh`."""
    of_job, enterprise_host = _variable("GITHUB_API_URL"), _variable("GH_HOST").lower()
    is_elsewhere = not flag and of_address and of_job and _host(of_address) != _host(of_job)
    api = of_address if is_elsewhere else flag or of_job or of_address or _PUBLIC_API
    host = _host(api)
    is_enterprise = host != _host(_PUBLIC_API) and not host.endswith(".ghe.com") and enterprise_host in ("", host)
    names = [*(_ENTERPRISE_TOKENS if is_enterprise else ()), *(() if is_elsewhere else _TOKENS)]
    token = next(filter(None, map(_variable, names)), "")
    if is_elsewhere and not token:
        raise ConfigError(
            f"GITHUB_API_URL says that GITHUB_TOKEN is for {_host(of_job)}, so it is not sent to {host}. "
            f"Put a token for {host} in it, and give --api-url {api}."
        )
    return api, token


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _host(api: str) -> str:
    if not (found := re.match(r"https?://([^/\s]+)", api)):
        raise ConfigError("The address of GitHub's API must start with https:// or http://.")
    return found[1].lower()


def _pattern(_context: click.Context, _parameter: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(text) if text else None
    except re.error as error:
        raise click.BadParameter(f"it is no regular expression: {error}") from None


@click.command()
@click.argument("address", metavar="OWNER/REPO", callback=_address)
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
    from flakypipe.ci.github.client import Forbidden, GitHub, GitHubError, Gone
    from flakypipe.ci.github.importing import Choice, Import, Status
    from flakypipe.ci.upload.sending import open_source
    from flakypipe.config import load_settings

    settings = load_settings(config, source=to or None)
    store, (name, api_of_address) = open_source(settings), address
    api_url, token = _api_and_token(api_url.strip(), api_of_address)
    if not token:
        notice("Warning: neither GITHUB_TOKEN nor GH_TOKEN is set, and GitHub gives artifacts only to a token.")
    actions = Actions(GitHub(api_url, token, on_wait=notice), name)
    try:
        repository = actions.repository()
    except Gone:
        raise GitHubError(f"{api_url} has no repository {name}, or the token may not read it.") from None
    except Forbidden as error:
        raise GitHubError(f"{error} {_NEEDED}") from None
    since = datetime.now(UTC) - timedelta(days=days) if days else None
    choice = Choice(artifacts or ["*"], since, max_mb << 20, variant_pattern, settings.main_branch)
    work = Import(actions, repository, store, choice, notice)
    try:
        work.run()
    except Forbidden as error:
        raise GitHubError(f"{error} {_NEEDED}") from None
    finally:
        others = (f"; {work.counts[each]:,} {each}" for each in Status if work.counts[each] and each != Status.IMPORTED)
        notice(f"Imported {counted(work.counts[Status.IMPORTED], 'artifact')} to {store.uri}{''.join(others)}.")
    if work.counts[Status.FAILED]:
        raise GitHubError(f"{counted(work.counts[Status.FAILED], 'artifact')} could not be read. Run again to retry.")
    if not any(work.counts[each] for each in (Status.IMPORTED, Status.KNOWN, Status.UPLOADED)):
        notice("No test report was found. A workflow keeps its reports with actions/upload-artifact.")
