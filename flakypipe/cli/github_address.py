"""Decide which GitHub server a command talks to, and with which token."""

import os
import re

import click

from flakypipe.errors import ConfigError
from flakypipe.github import PUBLIC_API

_TOKENS, _ENTERPRISE_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN"), ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_ADDRESS = re.compile(
    r"(?:(?P<scheme>https?)://(?:[^/]*@)?(?P<host>[\w.-]+(?::\d+)?)/|git@(?P<ssh_host>[\w.-]+):)?"
    r"(?P<name>[\w-][\w.-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?",
    re.IGNORECASE,
)


def address_option(_context: object, _parameter: object, text: str) -> tuple[str, str]:
    """Return the repository's name, and its server's API if the text is the address of a page or a clone."""
    found = _ADDRESS.fullmatch(text.strip())
    if not found:
        raise click.BadParameter("write it as acme/shop or https://HOST/acme/shop")
    host = (found["host"] or found["ssh_host"] or "").lower()
    if host in ("github.com", "www.github.com"):
        return found["name"], PUBLIC_API
    if host.endswith(".ghe.com"):
        return found["name"], f"https://api.{host}"
    return found["name"], host and f"{(found['scheme'] or 'https').lower()}://{host}/api/v3"


def api_and_token(flag: str, of_address: str) -> tuple[str, str]:
    """Choose the API, and a token that is meant for it. The variables are those of GitHub Actions and of `gh`."""
    of_job, enterprise_host = _variable("GITHUB_API_URL"), _variable("GH_HOST").lower()
    is_elsewhere = not flag and of_address and of_job and _host(of_address) != _host(of_job)
    api = of_address if is_elsewhere else flag or of_job or of_address or PUBLIC_API
    host = _host(api)
    is_enterprise = host != _host(PUBLIC_API) and not host.endswith(".ghe.com") and enterprise_host in ("", host)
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
