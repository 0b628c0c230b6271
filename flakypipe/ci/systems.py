"""Read the facts about the running job from each CI system's variables."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from flakypipe.ci.variables import VARIABLES

Variables = Mapping[str, str]
# A result with no branch counts as history, so a commit on no known branch gets this branch name.
DETACHED = "detached"


@dataclass(frozen=True)
class PullRequest:
    number: str
    target_branch: str = ""
    base_commit: str = ""
    head_commit: str = ""
    # The target's tip is set if the job was started for that commit. Such a job may have checked out any other.
    target_commit: str = ""


@dataclass(frozen=True)
class CiJob:
    commit: str = ""
    branch: str = ""
    run_id: str = ""
    attempt: int | None = None
    job: str = ""
    # The name is not unique where the jobs of a matrix can share it.
    is_job_name_unique: bool = False
    job_id: str = ""
    shard: str = ""
    pull_request: PullRequest | None = None
    # The workspace is the folder where the CI system checks out the project.
    workspace: str = ""
    # A job also counts as CI if only a generic variable, such as CI=true, says so.
    is_ci: bool = False


def detect_job(environment: Variables) -> CiJob:
    variables = defaultdict(str, environment)
    for marker, read in _SYSTEMS.items():
        if _is_set(variables[marker]):
            return replace(read(variables), is_ci=True)
    return CiJob(is_ci=any(_is_set(variables[name]) for name in _SIGNS_OF_CI))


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
    tip = job.commit if env["GITHUB_EVENT_NAME"] == "pull_request_target" else ""
    return replace(job, pull_request=PullRequest(str(number), target, base.get("sha", ""), head.get("sha", ""), tip))


def _github_earlier_run(job: CiJob, run: dict[str, Any]) -> CiJob:
    """Describe the earlier run, which had no credentials, that a workflow_run job uploads for.

    The job's own variables are not used for this, because they name the default branch.
    """
    request = None
    if str(run.get("event")).startswith("pull_request"):
        known = (run.get("pull_requests") or [{}])[0]  # The list is empty for a fork.
        base = known.get("base", {})
        request = PullRequest(str(known.get("number", "")), base.get("ref", ""), base.get("sha", ""))
    elif (run.get("head_repository") or {}).get("id") != (run.get("repository") or {}).get("id"):
        request = PullRequest("")
    return CiJob(
        commit=run.get("head_sha", ""),
        branch=run.get("head_branch") or DETACHED,
        run_id=str(run.get("id", "")),
        attempt=run.get("run_attempt"),
        job=job.job,
        pull_request=request,
    )


def _github_event(path: str) -> dict[str, Any]:
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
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
    """Read a Jenkins job. Multibranch projects set CHANGE_*; the GitHub, GitLab and Gerrit plugins use other names."""
    in_review = "" if env["GERRIT_EVENT_TYPE"] == "change-merged" else env["GERRIT_CHANGE_NUMBER"]
    number = env["CHANGE_ID"] or env["ghprbPullId"] or env["gitlabMergeRequestIid"] or in_review
    target = env["CHANGE_TARGET"] or env["ghprbTargetBranch"] or env["gitlabTargetBranch"] or env["GERRIT_BRANCH"]
    request = PullRequest(number, target, "", env["ghprbActualCommit"])
    branch = env["CHANGE_BRANCH"] or env["ghprbSourceBranch"] or env["gitlabSourceBranch"] or env["BRANCH_NAME"]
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


def _prow(env: Variables) -> CiJob:
    """Prow merges the pull requests into a local branch named after the base. No variable has that merge's id."""
    job = CiJob(run_id=env["BUILD_ID"] or env["PROW_JOB_ID"], job=env["JOB_NAME"], is_job_name_unique=True)
    target, base, head = env["PULL_BASE_REF"], env["PULL_BASE_SHA"], env["PULL_PULL_SHA"]
    if env["JOB_TYPE"] in ("presubmit", "batch") or env["PULL_NUMBER"] or "," in env["PULL_REFS"]:
        request = PullRequest(env["PULL_NUMBER"] or "batch", target, base, head)
        return replace(job, commit=head, branch=env["PULL_HEAD_REF"] or target, pull_request=request)
    return replace(job, commit=base, branch=target or _periodic_branch(env["JOB_SPEC"]))


def _periodic_branch(job_spec: str) -> str:
    """Return the branch of the clone that a periodic Prow job starts in: the one marked `workdir`, else the first."""
    try:
        clones = json.loads(job_spec)["extra_refs"]
        clone = next((each for each in clones if each.get("workdir")), clones[0])
        return "" if clone.get("pulls") else str(clone["base_ref"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""


def _teamcity(env: Variables) -> CiJob:
    """TeamCity names the branch in no variable. A personal build tests changes that are in no commit."""
    names = (env["TEAMCITY_PROJECT_NAME"], env["TEAMCITY_BUILDCONF_NAME"], env["BUILD_NUMBER"])
    return CiJob(
        commit=env["BUILD_VCS_NUMBER"],
        branch="personal" if _is_set(env["BUILD_IS_PERSONAL"]) else "",
        run_id="/".join(filter(None, names)),
        job=env["TEAMCITY_BUILDCONF_NAME"],
    )


def _by_names(names: Mapping[str, str], env: Variables) -> CiJob:
    facts = defaultdict(str)
    for fact, choices in names.items():
        facts[fact] = next(filter(None, (env[name] for name in choices.split())), "")
    request = PullRequest(facts["request"], _short(facts["target"]), facts["base"], facts["head"])
    return CiJob(
        commit=facts["commit"],
        branch=_tag(facts["tag"]) or _short(facts["branch"]),
        run_id=facts["run_id"],
        attempt=_number(facts["attempt"]),
        job=facts["job"],
        job_id=facts["job_id"],
        pull_request=request if _is_set(request.number) else None,
        workspace=facts["workspace"],
    )


def _is_set(value: str) -> bool:
    return value.lower() not in ("", "false", "0")


def _short(ref: str) -> str:
    return ref.removeprefix("refs/heads/").removeprefix("refs/")


def _tag(name: str) -> str:
    return name and f"tags/{name}"


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


_SYSTEMS: dict[str, Callable[[Variables], CiJob]] = {
    # Prow comes first, because it can run a job on Jenkins.
    "PROW_JOB_ID": _prow,
    "PULL_BASE_REF": _prow,
    "GITHUB_ACTIONS": _github,
    "GITLAB_CI": _gitlab,
    "BUILDKITE": _buildkite,
    "CIRCLECI": _circleci,
    "JENKINS_URL": _jenkins,
    "JENKINS_HOME": _jenkins,
    "TEAMCITY_VERSION": _teamcity,
    **{marker: partial(_by_names, names) for marker, names in VARIABLES.items()},
}
_SIGNS_OF_CI = ("CI", "CONTINUOUS_INTEGRATION", "BUILD_ID", "BUILD_NUMBER", "CODEBUILD_BUILD_ID", "bamboo_buildKey")
