"""Determine what was tested, from flags first, then the CI system's variables, then git."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from flakypipe.ci.git import Repository
from flakypipe.ci.systems import DETACHED, CiJob, PullRequest
from flakypipe.config.key_pattern import USUAL_MAIN_BRANCHES
from flakypipe.errors import InputError
from flakypipe.readers.uploads.manifest import RunManifest


@dataclass(frozen=True)
class Given:
    """An instance holds the facts that the user stated. An empty one, as from an unset variable, is not stated."""

    commit: str = ""
    branch: str = ""
    run_id: str = ""
    job: str = ""
    shard: str = ""
    attempt: int | None = None
    variant: str = ""
    base: str = ""
    time: datetime | None = None


_Facts = TypeVar("_Facts", Given, CiJob)


def describe_run(
    given: Given, ci: CiJob, repository: Repository, main_branch: str, now: datetime, warn: Callable[[str], None]
) -> RunManifest:
    given, ci = _as_text(given), _as_text(ci)
    head = repository.commit("HEAD")
    commit = _in_full(given.commit, repository) or _tested_commit(ci, repository, head)
    if not commit:
        raise InputError("Neither a CI system nor git says which commit was tested. Give it with --commit.")
    is_in_clone = repository.has(commit)
    request = ci.pull_request or (PullRequest("") if given.base else None)
    # The job that uploads may not have the pipeline's main_branch setting.
    main_names = (main_branch, *USUAL_MAIN_BRANCHES)
    # A job can test a commit other than the one it was started for, and then the CI system's branch does not apply.
    is_ci_commit = commit.lower().startswith(ci.commit.lower()) or ci.commit.lower().startswith(commit.lower())
    is_ci_branch = request or is_ci_commit or (given.commit and ci.branch not in main_names)
    branch = given.branch.removeprefix("refs/heads/") or (ci.branch if is_ci_branch else "")
    if not branch and commit == head:
        current = repository.current_branch()
        branch = current if request or current not in main_names else ""
    # Outside CI, a commit that git does not know is the user's own id. It gets no branch, as in a table without one.
    if not branch and not request and (ci.is_ci or is_in_clone):
        branch = next((name for name in main_names if _is_on(name, commit, repository, ci, main_branch)), DETACHED)
        if branch == DETACHED:
            warn(
                f"Nothing shows that this commit is on {main_branch}, so its results are history only once "
                "upload-git lists it. To say which branch ran, give --branch."
            )
    base, changed_paths = "", []
    if request:
        if branch in ("", request.target_branch, *main_names):
            branch = "/".join(filter(None, ("pull", request.number, branch or DETACHED)))
        base = _base(given.base, request, commit, repository, main_branch)
        if is_in_clone and (found := repository.commit(base)):
            changed_paths = repository.changed_paths({commit: found})[commit]
        else:
            warn(
                "The pull request's changed paths are not recorded: its base is not in this clone. Fetch more history."
            )
    return RunManifest(
        uploaded_at=now,
        committed_at=repository.committed_at(commit) if is_in_clone else None,
        time=given.time,
        commit=commit,
        branch=branch,
        run_id=given.run_id or ci.run_id,
        job=given.job or ci.job,
        job_id=ci.job_id,
        shard=given.shard or ci.shard,
        attempt=ci.attempt if given.attempt is None else given.attempt,
        variant=given.variant,
        base_commit=base,
        changed_paths=changed_paths,
    )


def _as_text(facts: _Facts) -> _Facts:
    """Escape the bytes of a flag or a variable that are not UTF-8, as `Repository.run` does for git's output."""
    texts = {name: value for name, value in vars(facts).items() if isinstance(value, str)}
    spelled: dict[str, Any] = {
        name: os.fsencode(text).decode(errors="backslashreplace") for name, text in texts.items()
    }
    return replace(facts, **spelled)


def _in_full(commit: str, repository: Repository) -> str:
    """Expand HEAD or a short hash, because results are joined to commits by id. Leave the user's other ids alone."""
    if re.fullmatch(r"HEAD([~^]\d*)*", commit):
        if not (found := repository.commit(commit)):
            raise InputError(f"git finds no commit {commit} in {repository.path}.")
        return found
    return (re.fullmatch("[0-9a-fA-F]{7,64}", commit) and repository.commit(commit)) or commit


def _tested_commit(ci: CiJob, repository: Repository, head: str) -> str:
    """Return the tested commit. HEAD takes priority over the CI variables, if the checkout is the project's."""
    if not ci.commit or not head or head == ci.commit:
        return ci.commit or head
    top = repository.try_run("rev-parse", "--show-toplevel")
    is_workspace = bool(ci.workspace and top) and Path(top).resolve() == Path(ci.workspace).expanduser().resolve()
    parents = repository.parents(head)
    is_request = ci.pull_request and (head == ci.pull_request.head_commit or ci.commit in parents)
    is_local_merge = len(parents) > 1 and ci.commit in parents
    return head if is_workspace or is_request or is_local_merge else ci.commit


def _is_on(branch: str, commit: str, repository: Repository, ci: CiJob, main_branch: str) -> bool:
    """Say whether the commit is in the first-parent history of the branch.

    Anything can be merged into a clone's own `main`, so only the remote's counts. In a fork, that is `upstream`.
    """
    if not repository.has(commit) or (branch != main_branch and branch != repository.current_branch()):
        return False
    remotes = repository.try_run("remote").split()
    refs = [f"refs/remotes/{remote}/{branch}" for remote in ("upstream", "origin", *remotes[: len(remotes) == 1])]
    if not (ci.is_ci or remotes or repository.commit("FETCH_HEAD")):
        refs.append(f"refs/heads/{branch}")  # This repository is not a clone, so its own branch counts.
    tip = next(filter(None, map(repository.commit, refs)), "")
    return bool(tip) and commit in repository.try_run("rev-list", "--first-parent", tip, "--not", f"{commit}^@").split()


def _base(given: str, request: PullRequest, commit: str, repository: Repository, main_branch: str) -> str:
    parents = repository.parents(commit)
    if given:
        target = repository.commit(given) or repository.tip_of(given) or given
    elif len(parents) == 2 and parents[1] == request.head_commit:
        return parents[0]  # The commit is a trial merge, whose base can be newer than the event's.
    else:
        target = request.base_commit or repository.tip_of(request.target_branch or main_branch)
    return (target and repository.merge_base(target, commit)) or target
