"""Read a repository's workflow runs and artifacts, and work out the branch and variant of each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from flakypipe.ci.systems import DETACHED
from flakypipe.config.key_pattern import USUAL_MAIN_BRANCHES
from flakypipe.core.titles import title_of
from flakypipe.github import GitHub, GitHubError, Gone

# Other events, such as workflow_run and issue_comment, name the default branch whatever code they check out.
_TEST_THEIR_COMMIT = ("push", "schedule", "workflow_dispatch", "repository_dispatch", "merge_group", "release")
_WORD = r"(?<![a-z0-9])(?:{})(?![a-z0-9]|\.\d)"
_FILLER_WORDS = "tests?|results?|reports?|(?:test)(?:results|reports)|junit|xunit|pytest|surefire|xml|artifacts?"
_COUNTER = r"(?:attempt|run|build|shard)[-_ ]?\d+(?:[-_ ]?(?:of|-|_)[-_ ]?\d+(?![\d.]))?"
_DATE = r"20\d\d-?[01]\d-?[0-3]\d(?:[-_T ]\d\d(?:[-_.]?\d\d){1,2}Z?)?"
# A smaller run number cannot be told from a version, as in node-18.
_LEAST_RUN_NUMBER = 1000


class Repository(BaseModel):
    id: int
    full_name: str = ""
    default_branch: str = ""


class _WithId(BaseModel):
    id: int | None = None


class _Commit(BaseModel):
    message: str = ""
    author: dict[str, str | None] | None = Field(None, repr=False)


class _PullRequest(BaseModel):
    number: int


class Run(BaseModel):
    id: int
    event: str
    status: str | None = None
    head_sha: str
    head_branch: str | None = None
    head_commit: _Commit | None = None
    head_repository: _WithId | None = None
    pull_requests: list[_PullRequest] | None = None
    # The path names the workflow's file.
    path: str = ""
    run_number: int = 0
    run_attempt: int = 1
    created_at: AwareDatetime
    # The start time is that of the latest attempt.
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
    workflow_run: _WithId | None = None


_Model = TypeVar("_Model", bound=BaseModel)


class Actions:
    def __init__(self, github: GitHub, name: str) -> None:
        self._github, self._base = github, f"repos/{name}"

    def repository(self) -> Repository:
        return _parsed(Repository, self._github.call("GET", self._base))

    def artifacts(self) -> Iterator[list[Artifact]]:
        for page in self._pages("artifacts", "artifacts"):
            yield [_parsed(Artifact, each) for each in page]

    def runs(self, wanted: set[int]) -> dict[int, Run]:
        """Fetch the wanted runs, from the list of runs while that takes fewer requests than fetching each.

        The list is read unfiltered, because GitHub cuts a filtered list off at 1,000 runs.
        """
        found: dict[int, Run] = {}
        with suppress(Gone):
            for pages, page in enumerate(self._pages("runs", "workflow_runs") if wanted else (), 1):
                found |= {each["id"]: _parsed(Run, each) for each in page if each.get("id") in wanted}
                if len(wanted) - len(found) <= pages:
                    break
        for run_id in sorted(wanted.difference(found)):
            with suppress(Gone):
                found[run_id] = _parsed(Run, self._github.call("GET", f"{self._base}/actions/runs/{run_id}"))
        return found

    def attempt(self, run_id: int, number: int) -> Run:
        return _parsed(Run, self._github.call("GET", f"{self._base}/actions/runs/{run_id}/attempts/{number}"))

    def download(self, artifact: Artifact, file: Path, most_bytes: int) -> None:
        self._github.download(f"{self._base}/actions/artifacts/{artifact.id}/zip", file, most_bytes)

    def _pages(self, path: str, field: str) -> Iterator[list[dict[str, Any]]]:
        for page in self._github.pages(f"{self._base}/actions/{path}"):
            if not (isinstance(page, dict) and isinstance(page.get(field), list)):
                raise GitHubError(f"{self._github.api_url} answered with no list of {path}.")
            yield page[field]


def _parsed(model: type[_Model], fields: object) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        name = ".".join(map(str, error.errors()[0]["loc"])) or "form"
        raise GitHubError(f"GitHub's answer about one {model.__name__.lower()} has no usable {name}.") from None


def is_own(run: Run, repository: Repository) -> bool:
    """Say whether the run tested the commit that it names, in this repository. A deleted fork has no repository."""
    return run.event in _TEST_THEIR_COMMIT and bool(run.head_repository and run.head_repository.id == repository.id)


def commit_of(run: Run) -> str:
    """Return the id of the commit that the run tested.

    A pull request tests a trial merge that the API does not name. The merge gets an id for each run, because only
    the attempts of one run are sure to share it.
    """
    return f"{run.head_sha}-merge-{run.id}" if run.event.startswith("pull_request") else run.head_sha


def branch_of(run: Run, repository: Repository, main_branch: str) -> str | None:
    """Return the branch to record for the run, or None if it is not known which code the run tested."""
    branch = run.head_branch or DETACHED
    if is_own(run, repository):
        return branch
    if run.event not in _TEST_THEIR_COMMIT and not run.event.startswith("pull_request"):
        return None
    if branch not in (DETACHED, main_branch, repository.default_branch, *USUAL_MAIN_BRANCHES):
        return branch
    return "/".join(["pull", *(str(request.number) for request in (run.pull_requests or [])[:1]), branch])


def variants_of(artifacts: Sequence[tuple[Artifact, Run]], pattern: re.Pattern[str] | None) -> dict[int, str]:
    """Map artifact ids to variants. If two workflows give one commit the same variant, prefix the workflow's name.

    The workflows may test two platforms, and a breakage on one would otherwise look like a flake.
    """
    variants = {artifact.id: _variant(artifact.name, run, pattern) for artifact, run in artifacts}
    workflows = defaultdict(set)
    for artifact, run in artifacts:
        if run.event in _TEST_THEIR_COMMIT:
            workflows[variants[artifact.id], run.head_sha, run.head_branch].add(run.path)
    shared = {variant for (variant, *_), paths in workflows.items() if len(paths) > 1}
    for artifact, run in artifacts:
        if variants[artifact.id] in shared:
            workflow = PurePosixPath(run.path.partition("@")[0]).stem
            variants[artifact.id] = f"{workflow}/{variants[artifact.id]}".strip("/")
    return variants


def _variant(name: str, run: Run, pattern: re.Pattern[str] | None) -> str:
    if pattern and (found := pattern.search(name)):
        return "-".join(filter(None, found.groups() or [found[0]]))
    of_the_run = [rf"{run.id}(?:[-_]\d\d?$)?", rf"{re.escape(run.head_sha[:7])}[0-9a-f]*", "[0-9a-f]{40}"]
    if run.run_number >= _LEAST_RUN_NUMBER:
        of_the_run.append(str(run.run_number))
    rest = re.sub(_WORD.format("|".join([_COUNTER, _DATE, *of_the_run, _FILLER_WORDS])), "\0", name, flags=re.I)
    return "-".join(filter(None, (part.strip("-_. (),") for part in rest.split("\0"))))
