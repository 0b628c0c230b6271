"""Call GitHub's REST API.

The client uses requests, which the CI side has anyway. PyGithub would bring compiled cryptography into every job.
"""

import re
import ssl
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from flakypipe.errors import FlakypipeError

PUBLIC_API = "https://api.github.com"
_TIMEOUT_S = 30
_MOST_WAITS = 6
_RETRY = Retry(4, backoff_factor=0.5, status_forcelist=(500, 502, 503, 504), respect_retry_after_header=False)


class GitHubError(FlakypipeError):
    """The API cannot be reached, or refuses the request."""


class Gone(GitHubError):
    """The resource was deleted, has expired, or is hidden from this token. GitHub does not say which."""


class Forbidden(GitHubError):
    """The token is not valid, or lacks a permission."""


class BrokenDownload(GitHubError):
    """One file could not be downloaded, but other downloads may still succeed."""


class GitHub:
    """The client makes one request at a time, as GitHub asks. Paths are relative to the API's address."""

    def __init__(self, api_url: str, token: str, on_wait: Callable[[str], None] | None = None) -> None:
        """Without `on_wait` nothing is retried and no rate limit is waited out, so that no CI job is held up."""
        if not re.fullmatch("[!-~]*", token):
            raise GitHubError("The token holds a space or a character that no token has. Copy it again.")
        self.api_url, self._on_wait = api_url.rstrip("/"), on_wait
        self._session = _Session(self.api_url, token, _RETRY if on_wait else 0)

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self._json(self._request(method, f"{self.api_url}/{path}", body))

    def pages(self, path: str) -> Iterator[Any]:
        url: str | None = f"{self.api_url}/{path}{'&' if '?' in path else '?'}per_page=100"
        seen = set()
        while url and url not in seen:
            seen.add(url)
            response = self._request("GET", url)
            yield self._json(response)
            url = response.links.get("next", {}).get("url")

    def is_ours(self, written: dict[str, Any]) -> bool:
        """Say whether the token's owner wrote a comment or an issue."""
        author = written.get("user") or {}
        return bool(author.get("login") == self._login if self._login else author.get("type") == "Bot")

    @cached_property
    def _login(self) -> str:
        """Return the token owner's login, or an empty string for a workflow's or an app's token, which has no user."""
        try:
            return str(self.call("GET", "user")["login"])
        except GitHubError:
            return ""

    def download(self, path: str, file: Path, most_bytes: int) -> None:
        try:
            with self._request("GET", f"{self.api_url}/{path}", is_download=True) as response, file.open("wb") as copy:
                for chunk in response.iter_content(1 << 20):
                    if copy.tell() + len(chunk) > most_bytes:
                        raise BrokenDownload("It is larger than GitHub said, and than --max-mb allows.")
                    copy.write(chunk)
        except requests.RequestException:
            raise BrokenDownload("The download broke off.") from None

    def _request(self, method: str, url: str, body: object = None, is_download: bool = False) -> requests.Response:
        for waits in range(_MOST_WAITS + 1):
            try:
                response = self._session.request(method, url, json=body, timeout=_TIMEOUT_S, stream=is_download)
            except (requests.RequestException, ValueError) as error:
                # The error's own text is left out, because it would quote a signed URL.
                problem = f"{self.api_url} cannot be reached, or keeps failing ({type(error).__name__})."
                raise (BrokenDownload if is_download else GitHubError)(problem) from None
            if response.ok:
                return response
            if (seconds := _wait_asked_for(response, waits)) is None or not self._on_wait or waits == _MOST_WAITS:
                break
            response.close()
            self._on_wait(f"GitHub's rate limit is reached. Waiting {seconds:,.0f} s; you can stop and resume later.")
            time.sleep(seconds)
        problem = f"GitHub answered {response.status_code} {response.reason}."
        if response.status_code in (404, 410):
            raise Gone(problem)
        if is_download and not response.url.startswith(self.api_url + "/"):
            raise BrokenDownload(problem)
        raise (Forbidden if response.status_code in (401, 403) and seconds is None else GitHubError)(problem)

    def _json(self, response: requests.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError:
            raise GitHubError(f"{self.api_url} is not GitHub's API. An Enterprise one ends in /api/v3.") from None


class _Session(requests.Session):
    """The session sends the token only to the API's scheme, host and port, as redirects and pages may lead anywhere."""

    def __init__(self, api_url: str, token: str, retries: Retry | int) -> None:
        super().__init__()
        self._api_url, self._token, self.auth = api_url, token, self._sign
        self.headers.update({"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"})
        self.mount("https://", _SystemTrust(max_retries=retries))
        self.mount("http://", HTTPAdapter(max_retries=retries))

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, _response: requests.Response) -> None:
        self._sign(prepared_request)

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.pop("Authorization", None)
        if self._token and not self.should_strip_auth(self._api_url, request.url):  # type: ignore[no-untyped-call]
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request


class _SystemTrust(HTTPAdapter):
    """The adapter trusts the system's certificate store, often the only one to know an Enterprise Server's issuer."""

    _context: ssl.SSLContext | None = None

    def build_connection_pool_key_attributes(self, *arguments: Any, **named: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **named)
        self._context = self._context or ssl.create_default_context()
        return host, {**pool, "ssl_context": self._context}


def _wait_asked_for(response: requests.Response, waits: int) -> float | None:
    """Return the seconds to wait, or None if the refusal is not a rate limit. The checks are in GitHub's own order."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(int(headers["x-ratelimit-reset"]) - time.time(), 0) + (1 << waits)
    return 60 << waits if response.status_code == 429 or "rate limit" in response.text.lower() else None
