"""What each CI system's variables say of the job that is running."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

Variables = Mapping[str, str]


@dataclass(frozen=True)
class PullRequest:
    number: str
    target_branch: str = ""
    base_commit: str = ""
    head_commit: str = ""


@dataclass(frozen=True)
class CiJob:
    commit: str = ""
    branch: str = ""
    run_id: str = ""
    attempt: int | None = None
    job: str = ""
    # False where the jobs of a matrix can share one name.
    is_job_name_unique: bool = False
    job_id: str = ""
    shard: str = ""
    pull_request: PullRequest | None = None
    # Where the system checks the project out.
    workspace: str = ""


def detect_job(environment: Variables) -> CiJob:
    variables = defaultdict(str, environment)
    for marker, read in _SYSTEMS.items():
        if variables[marker].lower() not in ("", "false"):
            return read(variables)
    return CiJob()


def _github(env: Variables) -> CiJob:
    event = _github_event(env["GITHUB_EVENT_PATH"])
    job = CiJob(
        commit=env["GITHUB_SHA"],
        branch=env["GITHUB_HEAD_REF"] or _short(env["GITHUB_REF"]) or env["GITHUB_REF_NAME"],
        run_id=env["GITHUB_RUN_ID"],
        attempt=_number(env["GITHUB_RUN_ATTEMPT"]),
        job=env["GITHUB_JOB"],
        workspace=env["GITHUB_WORKSPACE"],
    )
    if run := event.get("workflow_run"):
        return _github_earlier_run(job, run)
    if group := event.get("merge_group"):
        return replace(job, pull_request=PullRequest("queue", base_commit=group.get("base_sha", "")))
    request = event.get("pull_request") or {}
    if request.get("merged") and env["GITHUB_REF"].startswith("refs/heads/"):
        return replace(job, branch=_short(env["GITHUB_REF"]))
    if not request and not env["GITHUB_HEAD_REF"]:
        return job
    number = request.get("number") or "".join(re.findall(r"^refs/pull/(\d+)/", env["GITHUB_REF"]))
    base, head = request.get("base", {}), request.get("head", {})
    target = env["GITHUB_BASE_REF"] or base.get("ref", "")
    return replace(job, pull_request=PullRequest(str(number), target, base.get("sha", ""), head.get("sha", "")))


def _github_earlier_run(job: CiJob, run: dict[str, Any]) -> CiJob:
    """A workflow_run job uploads for a run that had no credentials. Its own variables name the default branch."""
    request = None
    if str(run.get("event")).startswith("pull_request"):
        known = (run.get("pull_requests") or [{}])[0]  # Empty for a fork.
        base = known.get("base", {})
        request = PullRequest(str(known.get("number", "")), base.get("ref", ""), base.get("sha", ""))
    return CiJob(
        commit=run.get("head_sha", ""),
        branch=run.get("head_branch") or "detached",
        run_id=str(run.get("id", "")),
        attempt=run.get("run_attempt"),
        job=job.job,
        pull_request=request,
    )


def _github_event(path: str) -> dict[str, Any]:
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError):
        return {}  # A container may be given the variables and not the file.


def _gitlab(env: Variables) -> CiJob:
    prefix = "CI_MERGE_REQUEST" if env["CI_MERGE_REQUEST_IID"] else "CI_EXTERNAL_PULL_REQUEST"
    base = env[f"{prefix}_TARGET_BRANCH_SHA"] or env["CI_MERGE_REQUEST_DIFF_BASE_SHA"]
    request = PullRequest(
        env[f"{prefix}_IID"], env[f"{prefix}_TARGET_BRANCH_NAME"], base, env[f"{prefix}_SOURCE_BRANCH_SHA"]
    )
    branch = env[f"{prefix}_SOURCE_BRANCH_NAME"] or env["CI_COMMIT_BRANCH"] or env["CI_COMMIT_REF_NAME"]
    return CiJob(
        commit=env["CI_COMMIT_SHA"],
        branch=_tag(env["CI_COMMIT_TAG"]) or branch,
        run_id=env["CI_PIPELINE_ID"],
        job=env["CI_JOB_NAME"],
        is_job_name_unique=True,
        job_id=env["CI_JOB_ID"],
        shard=env["CI_NODE_INDEX"],
        pull_request=request if request.number else None,
        workspace=env["CI_PROJECT_DIR"],
    )


def _jenkins(env: Variables) -> CiJob:
    """Multibranch projects set CHANGE_*; the GitHub Pull Request Builder sets ghprb*."""
    number = env["CHANGE_ID"] or env["ghprbPullId"]
    request = PullRequest(number, env["CHANGE_TARGET"] or env["ghprbTargetBranch"], "", env["ghprbActualCommit"])
    branch = env["CHANGE_BRANCH"] or env["ghprbSourceBranch"] or env["BRANCH_NAME"] or env["GIT_LOCAL_BRANCH"]
    # The cells of a matrix project are named project/axis=value, and are jobs of one run.
    project = re.sub(r"/[^/]*=[^/]*$", "", env["JOB_NAME"])
    return CiJob(
        commit=env["GIT_COMMIT"],
        branch=_tag(env["TAG_NAME"]) or branch or re.sub("^(remotes/)?origin/", "", _short(env["GIT_BRANCH"])),
        run_id="/".join(filter(None, (project, env["BUILD_NUMBER"]))),
        job=env["STAGE_NAME"] or env["JOB_BASE_NAME"],
        pull_request=request if number else None,
        workspace=env["WORKSPACE"],
    )


def _buildkite(env: Variables) -> CiJob:
    number, retries = env["BUILDKITE_PULL_REQUEST"], _number(env["BUILDKITE_RETRY_COUNT"])
    request = PullRequest(number, env["BUILDKITE_PULL_REQUEST_BASE_BRANCH"])
    return CiJob(
        # A scheduled or manual build can name its commit HEAD.
        commit="" if env["BUILDKITE_COMMIT"] == "HEAD" else env["BUILDKITE_COMMIT"],
        branch=_tag(env["BUILDKITE_TAG"]) or env["BUILDKITE_BRANCH"],
        run_id=env["BUILDKITE_BUILD_ID"] or env["BUILDKITE_BUILD_NUMBER"],
        attempt=None if retries is None else retries + 1,
        job=env["BUILDKITE_STEP_KEY"] or env["BUILDKITE_LABEL"],
        job_id=env["BUILDKITE_JOB_ID"],
        shard=env["BUILDKITE_PARALLEL_JOB"],
        pull_request=request if number not in ("", "false") else None,
        workspace=env["BUILDKITE_BUILD_CHECKOUT_PATH"],
    )


def _circleci(env: Variables) -> CiJob:
    """CIRCLE_PULL_REQUEST is also set on a plain push to a branch that some pull request comes from."""
    number = env["CIRCLE_PR_NUMBER"] or env["CIRCLE_PULL_REQUEST"].rpartition("/")[2]
    return CiJob(
        commit=env["CIRCLE_SHA1"],
        branch=_tag(env["CIRCLE_TAG"]) or env["CIRCLE_BRANCH"],
        run_id=env["CIRCLE_WORKFLOW_ID"] or env["CIRCLE_BUILD_NUM"],
        job=env["CIRCLE_JOB"],
        is_job_name_unique=True,
        job_id=env["CIRCLE_BUILD_NUM"],
        shard=env["CIRCLE_NODE_INDEX"] if env["CIRCLE_NODE_TOTAL"] != "1" else "",
        pull_request=PullRequest(number) if number else None,
        workspace=env["CIRCLE_WORKING_DIRECTORY"],
    )


def _short(ref: str) -> str:
    return ref.removeprefix("refs/heads/").removeprefix("refs/")


def _tag(name: str) -> str:
    return name and f"tags/{name}"


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


_SYSTEMS = {
    "GITHUB_ACTIONS": _github,
    "GITLAB_CI": _gitlab,
    "BUILDKITE": _buildkite,
    "CIRCLECI": _circleci,
    "JENKINS_URL": _jenkins,
    "JENKINS_HOME": _jenkins,
}
