"""The five requests that an import makes of GitHub's REST API."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import requests
from pydantic import AwareDatetime, BaseModel, Field, ValidationError
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from flakypipe.core.titles import title_of
from flakypipe.errors import FlakypipeError

_TIMEOUT_S = 60
_MOST_WAITS = 6


class GitHubError(FlakypipeError):
    """The API cannot be reached, or refuses."""


class Gone(GitHubError):
    """Deleted, expired, or hidden from this token: GitHub does not say which."""


class BrokenDownload(GitHubError):
    """One artifact did not arrive. Others may."""


class Repository(BaseModel):
    id: int
    full_name: str = ""
    default_branch: str = ""


class _Named(BaseModel):
    id: int | None = None


class _Commit(BaseModel):
    message: str = ""
    author: dict[str, str | None] | None = Field(None, repr=False)


class _Request(BaseModel):
    number: int


class Run(BaseModel):
    id: int
    event: str
    status: str | None = None
    head_sha: str
    head_branch: str | None = None
    head_commit: _Commit | None = None
    head_repository: _Named | None = None
    pull_requests: list[_Request] | None = None
    # The workflow's file.
    path: str = ""
    run_number: int = 0
    run_attempt: int = 1
    created_at: AwareDatetime
    # Of the latest attempt.
    run_started_at: AwareDatetime | None = None

    @property
    def title(self) -> str:
        commit = self.head_commit or _Commit()
        return title_of(commit.message, *filter(None, (commit.author or {}).values()))


class Artifact(BaseModel):
    id: int
    name: str
    size_in_bytes: int = 0
    expired: bool = False
    created_at: AwareDatetime | None = None
    workflow_run: _Named | None = None


_Model = TypeVar("_Model", bound=BaseModel)


class GitHub:
    """One request at a time, as GitHub asks of its clients."""

    def __init__(self, api_url: str, name: str, token: str, tell: Callable[[str], None]) -> None:
        self._api, self._token, self._tell = api_url.rstrip("/"), token, tell
        self._base = f"{self._api}/repos/{name}"
        self._session = requests.Session()
        self._session.auth = self._signed
        self._session.headers.update({"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"})
        passing = (500, 502, 503, 504)
        retry = Retry(4, backoff_factor=0.5, status_forcelist=passing, respect_retry_after_header=False)
        for scheme in ("https://", "http://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def repository(self) -> Repository:
        return _parsed(Repository, self._json(self._get(self._base)))

    def artifacts(self) -> Iterator[list[Artifact]]:
        for page in self._pages("artifacts", "artifacts"):
            yield [_parsed(Artifact, each) for each in page]

    def runs(self, wanted: set[int]) -> dict[int, Run]:
        """From the list, while that takes fewer requests than asking for each. A filter would cut it off at 1,000."""
        found: dict[int, Run] = {}
        with suppress(Gone):
            for pages, page in enumerate(self._pages("runs", "workflow_runs") if wanted else (), 1):
                found |= {each["id"]: _parsed(Run, each) for each in page if each.get("id") in wanted}
                if len(wanted) - len(found) <= pages:
                    break
        for run_id in sorted(wanted.difference(found)):
            with suppress(Gone):
                found[run_id] = _parsed(Run, self._json(self._get(f"{self._base}/actions/runs/{run_id}")))
        return found

    def attempt(self, run_id: int, number: int) -> Run:
        return _parsed(Run, self._json(self._get(f"{self._base}/actions/runs/{run_id}/attempts/{number}")))

    def download(self, artifact: Artifact, file: Path, most_bytes: int) -> None:
        """The API redirects to storage. requests drops the token on a redirect to another host or port."""
        url = f"{self._base}/actions/artifacts/{artifact.id}/zip"
        try:
            with self._get(url, is_download=True) as response, file.open("wb") as copy:
                for chunk in response.iter_content(1 << 20):
                    if copy.tell() + len(chunk) > most_bytes:
                        raise BrokenDownload("It is larger than GitHub said, and than --max-mb allows.")
                    copy.write(chunk)
        except requests.RequestException:
            raise BrokenDownload("The download broke off.") from None

    def _pages(self, path: str, field: str) -> Iterator[list[dict[str, Any]]]:
        url: str | None = f"{self._base}/actions/{path}?per_page=100"
        seen = set()
        while url and url not in seen:
            seen.add(url)
            response = self._get(url)
            if not isinstance(page := self._json(response).get(field), list):
                raise GitHubError(f"{self._api} answered with no list of {path}.")
            yield page
            url = response.links.get("next", {}).get("url")

    def _signed(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """A link to the next page is the server's word, and could lead anywhere."""
        if self._token and not self._session.should_strip_auth(self._api, request.url):  # type: ignore[no-untyped-call]
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _get(self, url: str, is_download: bool = False) -> requests.Response:
        for waits in range(_MOST_WAITS + 1):
            try:
                response = self._session.get(url, timeout=_TIMEOUT_S, stream=is_download)
            except requests.RequestException as error:
                # Its text would quote a signed address.
                problem = f"{self._api} cannot be reached, or keeps failing ({type(error).__name__})."
                raise (BrokenDownload if is_download else GitHubError)(problem) from None
            if response.ok:
                return response
            if (seconds := _wait_asked_for(response, waits)) is None or waits == _MOST_WAITS:
                break
            response.close()
            self._tell(f"GitHub's rate limit is reached. Waiting {seconds:,.0f} s; you can also stop and resume later.")
            time.sleep(seconds)
        problem = f"GitHub answered {response.status_code} {response.reason}."
        if response.status_code in (404, 410):
            raise Gone(problem)
        if is_download and not response.url.startswith(self._api + "/"):
            raise BrokenDownload(problem)
        if response.status_code in (401, 403) and seconds is None:
            problem += " GITHUB_TOKEN or GH_TOKEN must hold a token that may read the repository's Actions."
        raise GitHubError(problem)

    def _json(self, response: requests.Response) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(fields := response.json(), dict):
                return fields
        raise GitHubError(f"{self._api} is not GitHub's API. For GitHub Enterprise Server, it ends in /api/v3.")


def _wait_asked_for(response: requests.Response, waits: int) -> float | None:
    """In the order that GitHub's page on rate limits gives. None if the refusal is not about a limit."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(int(headers["x-ratelimit-reset"]) - time.time(), 0) + (1 << waits)
    return 60 << waits if response.status_code == 429 or "rate limit" in response.text.lower() else None


def _parsed(model: type[_Model], fields: object) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        name = ".".join(map(str, error.errors()[0]["loc"]))
        raise GitHubError(f"GitHub's answer about one {model.__name__.lower()} has no usable {name}.") from None
