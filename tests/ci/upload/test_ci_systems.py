import json

import pytest

from tests.support.git import Repo
from tests.support.objects import junit, read_source

GITHUB = "GITHUB_ACTIONS=true GITHUB_SHA=c1 GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT=2 GITHUB_JOB=unit"
GITLAB = "GITLAB_CI=true CI_COMMIT_SHA=c1 CI_PIPELINE_ID=7 CI_JOB_NAME=unit CI_JOB_ID=70"
JENKINS = "JENKINS_URL=http://127.0.0.1/ GIT_COMMIT=c1 JOB_NAME=app BUILD_NUMBER=7 STAGE_NAME=unit"
BUILDKITE = "BUILDKITE=true BUILDKITE_COMMIT=c1 BUILDKITE_BUILD_ID=7 BUILDKITE_RETRY_COUNT=1 BUILDKITE_LABEL=unit"
CIRCLECI = "CIRCLECI=true CIRCLE_SHA1=c1 CIRCLE_WORKFLOW_ID=7 CIRCLE_JOB=unit"
PROW = "PROW_JOB_ID=p BUILD_ID=7 JOB_NAME=unit PULL_BASE_REF=main"
AZURE = "TF_BUILD=True BUILD_SOURCEVERSION=c1 BUILD_BUILDID=7 SYSTEM_JOBATTEMPT=2 SYSTEM_JOBDISPLAYNAME=unit"
BITBUCKET = "BITBUCKET_BUILD_NUMBER=7 BITBUCKET_COMMIT=c1 BITBUCKET_STEP_RUN_NUMBER=2"
TRAVIS = "TRAVIS=true TRAVIS_COMMIT=c1 TRAVIS_BUILD_ID=7 TRAVIS_BRANCH=main TRAVIS_PULL_REQUEST=false"
TEAMCITY = "TEAMCITY_VERSION=2025.1 TEAMCITY_PROJECT_NAME=app TEAMCITY_BUILDCONF_NAME=unit BUILD_NUMBER=7"
DRONE = "DRONE=true DRONE_COMMIT_SHA=c1 DRONE_BUILD_NUMBER=7 DRONE_BRANCH=main"
APPVEYOR = "APPVEYOR=True APPVEYOR_REPO_COMMIT=c1 APPVEYOR_BUILD_ID=7 APPVEYOR_REPO_BRANCH=main"
SEMAPHORE = "SEMAPHORE=true SEMAPHORE_GIT_SHA=c1 SEMAPHORE_WORKFLOW_ID=7 SEMAPHORE_GIT_BRANCH=main"


@pytest.fixture
def upload(cli, source, tmp_path, monkeypatch):
    """Uploads one result under the given variables and GitHub event, and returns what the source then holds."""

    def run(variables="", *flags, event=None, outcome="pass"):
        (tmp_path / "report.xml").write_text(junit(test_a=outcome))
        (tmp_path / "event.json").write_text(json.dumps(event or {}))
        monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
        for variable in variables.split():
            monkeypatch.setenv(*variable.split("=", 1))
        result = cli("upload", tmp_path / "report.xml", "--to", source, *flags)
        assert result.exit_code == 0, result.stderr
        run.stderr = result.stderr
        return read_source(source)

    return run


def facts(found, *names):
    return [tuple(row[name] for name in names) for row in found.rows()]


@pytest.mark.parametrize(
    ("variables", "run_id", "attempt", "shard"),
    [
        (f"{GITHUB} GITHUB_REF=refs/heads/fix/it", "7", 2, ""),
        (f"{GITLAB} CI_COMMIT_BRANCH=fix/it CI_NODE_INDEX=3", "7", None, "3"),
        (f"{JENKINS} GIT_BRANCH=origin/fix/it JOB_NAME=app/os=linux", "app/7", None, ""),
        (f"{BUILDKITE} BUILDKITE_BRANCH=fix/it BUILDKITE_PULL_REQUEST=false BUILDKITE_PARALLEL_JOB=0", "7", 2, "0"),
        (f"{CIRCLECI} CIRCLE_BRANCH=fix/it CIRCLE_NODE_INDEX=1 CIRCLE_NODE_TOTAL=4", "7", None, "1"),
    ],
    ids=["github", "gitlab", "jenkins", "buildkite", "circleci"],
)
def test_a_push(upload, variables, run_id, attempt, shard):
    found = upload(variables)
    assert facts(found, "commit", "branch", "run_id", "attempt", "shard") == [("c1", "fix/it", run_id, attempt, shard)]
    assert found.column("job")[0].startswith("unit")
    assert "Warning" not in upload.stderr


PULL_REQUESTS = {
    "github": f"{GITHUB} GITHUB_REF=refs/pull/5/merge GITHUB_HEAD_REF=BRANCH! GITHUB_BASE_REF=main",
    "gitlab": f"{GITLAB} CI_MERGE_REQUEST_IID=5 CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=BRANCH!",
    "jenkins": f"{JENKINS} BRANCH_NAME=PR-5 CHANGE_ID=5 CHANGE_BRANCH=BRANCH! CHANGE_TARGET=main",
    "buildkite": f"{BUILDKITE} BUILDKITE_PULL_REQUEST=5 BUILDKITE_BRANCH=BRANCH!",
    "circleci": f"{CIRCLECI} CIRCLE_PULL_REQUEST=http://127.0.0.1/pull/5 CIRCLE_BRANCH=BRANCH!",
    "prow": f"{PROW} JOB_TYPE=presubmit PULL_NUMBER=5 PULL_PULL_SHA=c1 PULL_HEAD_REF=BRANCH!",
    "azure": f"{AZURE} SYSTEM_PULLREQUEST_PULLREQUESTID=5 SYSTEM_PULLREQUEST_SOURCEBRANCH=refs/heads/BRANCH!",
    "bitbucket": f"{BITBUCKET} BITBUCKET_PR_ID=5 BITBUCKET_BRANCH=BRANCH!",
    "travis": f"{TRAVIS} TRAVIS_PULL_REQUEST=5 TRAVIS_PULL_REQUEST_BRANCH=BRANCH!",
    "drone": f"{DRONE} DRONE_PULL_REQUEST=5 DRONE_SOURCE_BRANCH=BRANCH!",
    "appveyor": f"{APPVEYOR} APPVEYOR_PULL_REQUEST_NUMBER=5 APPVEYOR_PULL_REQUEST_HEAD_REPO_BRANCH=BRANCH!",
    "semaphore": f"{SEMAPHORE} SEMAPHORE_GIT_PR_NUMBER=5 SEMAPHORE_GIT_PR_BRANCH=BRANCH!",
    "jenkins for gitlab": f"{JENKINS} gitlabMergeRequestIid=5 gitlabSourceBranch=BRANCH!",
    "jenkins for gerrit": f"{JENKINS} GERRIT_CHANGE_NUMBER=5 GIT_BRANCH=BRANCH!",
}


@pytest.mark.parametrize("system", PULL_REQUESTS)
def test_a_pull_request_from_a_forks_main_is_not_history(upload, system):
    assert upload(PULL_REQUESTS[system].replace("BRANCH!", "main")).column("branch") == ["pull/5/main"]


@pytest.mark.parametrize("system", PULL_REQUESTS)
def test_a_pull_request_records_its_merge_base_and_its_own_changes(upload, repo, system):
    base = repo.commit("a.py")
    repo.commit("later.py")
    repo.git("checkout", "-q", "--detach", base)
    repo.commit("b.py")
    tested = repo.commit("c.py")
    found = upload(PULL_REQUESTS[system].replace("BRANCH!", "topic").replace("=c1", f"={tested}"))
    assert facts(found, "commit", "branch", "base_commit") == [(tested, "topic", base)]
    assert found.rows("changes") == [{"commit": tested, "path": "b.py"}, {"commit": tested, "path": "c.py"}]


@pytest.mark.parametrize(("depth", "paths"), [(1, []), (2, ["b.py"])])
def test_githubs_trial_merge_in_a_shallow_clone(upload, repo, tmp_path, monkeypatch, depth, paths):
    old_base = repo.commit("a.py")
    repo.git("checkout", "-q", "-b", "topic")
    head = repo.commit("b.py")
    repo.git("checkout", "-q", "main")
    base = repo.commit("later.py")
    merge = repo.merge("topic")
    monkeypatch.chdir(Repo(tmp_path / "clone", clone_of=repo, depth=depth).path)
    event = {"pull_request": {"number": 5, "base": {"sha": old_base}, "head": {"sha": head}}}
    found = upload(f"{GITHUB} GITHUB_SHA={merge} GITHUB_HEAD_REF=topic", event=event)
    assert (facts(found, "commit", "base_commit"), found.column("path", "changes")) == ([(merge, base)], paths)
    assert ("changed paths are not recorded" in upload.stderr) == (not paths)


def test_a_pull_request_checked_out_at_its_head_is_recorded_there(upload, repo):
    head = repo.commit("a.py")
    event = {"pull_request": {"number": 5, "head": {"sha": head}}}
    assert upload(f"{GITHUB} GITHUB_HEAD_REF=topic", event=event).column("commit") == [head]


def test_a_job_on_main_that_checks_out_something_else_is_not_history(upload, repo):
    repo.commit("a.py")
    repo.git("checkout", "-q", "--detach")
    other = repo.commit("b.py")
    found = upload(f"{GITHUB} GITHUB_REF=refs/heads/main GITHUB_WORKSPACE={repo.path}")
    assert facts(found, "commit", "branch") == [(other, "detached")]


def test_a_workflow_run_job_uploads_for_the_run_that_started_it(upload):
    run = {"id": 3, "run_attempt": 1, "event": "pull_request", "head_sha": "c2", "head_branch": "main"}
    found = upload(f"{GITHUB} GITHUB_REF=refs/heads/main", event={"workflow_run": run})
    assert facts(found, "commit", "branch", "run_id", "attempt") == [("c2", "pull/main", "3", 1)]


def test_a_tag_named_main_is_not_the_branch(upload):
    assert upload(f"{GITLAB} CI_COMMIT_TAG=main CI_COMMIT_REF_NAME=main").column("branch") == ["tags/main"]


def test_matrix_jobs_that_share_a_name_stay_apart(upload):
    upload(GITHUB)
    upload(GITHUB)
    assert len(set(upload(GITHUB, outcome="fail").column("job"))) == len(upload(GITHUB).rows()) == 2


def test_a_retried_gitlab_job_is_the_same_job_again_even_with_an_equal_report(upload):
    upload(GITLAB)
    assert upload("CI_JOB_ID=71").column("job") == ["unit", "unit"]


def test_outside_ci_git_answers(upload, repo):
    landed = repo.commit("a.py")
    repo.commit("b.py")
    repo.git("checkout", "-q", "-b", "fix/it")
    on_branch = repo.commit("c.py")
    upload()
    repo.git("checkout", "-q", "--detach", landed)
    upload()
    found = upload("", "--commit", on_branch[:8])
    assert set(facts(found, "commit", "branch")) == {(on_branch, "fix/it"), (landed, "main"), (on_branch, "detached")}


@pytest.mark.parametrize(
    ("variables", "branch", "run_id", "attempt"),
    [
        (f"{PROW} JOB_TYPE=postsubmit PULL_BASE_SHA=c1 PULL_REFS=main:c1", "main", "7", None),
        (f"{AZURE} BUILD_SOURCEBRANCH=refs/heads/main", "main", "7", 2),
        (f"{AZURE} BUILD_SOURCEBRANCH=refs/heads/fix/main BUILD_SOURCEBRANCHNAME=main", "fix/main", "7", 2),
        (f"{AZURE} BUILD_SOURCEBRANCH=refs/tags/main", "tags/main", "7", 2),
        (f"{BITBUCKET} BITBUCKET_BRANCH=main", "main", "7", 2),
        (f"{BITBUCKET} BITBUCKET_TAG=v1", "tags/v1", "7", 2),
        (TRAVIS, "main", "7", None),
        (f"{TRAVIS} TRAVIS_TAG=main", "tags/main", "7", None),
        (f"{TEAMCITY} BUILD_VCS_NUMBER=c1", "detached", "app/unit/7", None),
        (DRONE, "main", "7", None),
        (f"{APPVEYOR} APPVEYOR_REPO_TAG_NAME=v1", "tags/v1", "7", None),
        (SEMAPHORE, "main", "7", None),
        (f"{JENKINS} GIT_BRANCH=origin/pr/5/merge GIT_LOCAL_BRANCH=main", "pr/5/merge", "app/7", None),
        (JENKINS, "detached", "app/7", None),
    ],
)
def test_the_branch_and_run_of_each_system(upload, variables, branch, run_id, attempt):
    assert facts(upload(variables), "commit", "branch", "run_id", "attempt") == [("c1", branch, run_id, attempt)]


@pytest.fixture
def clone(repo, tmp_path, monkeypatch):
    repo.commit("a.py")
    clone = Repo(tmp_path / "clone", clone_of=repo)
    monkeypatch.chdir(clone.path)
    return clone


def merge_a_pull_request(repo):
    base = repo.head
    repo.git("checkout", "-q", "-b", "topic")
    head = repo.commit("b.py")
    repo.git("checkout", "-q", "main")
    return base, head, repo.merge("topic")


@pytest.mark.parametrize(
    ("variables", "branch"),
    [("JOB_TYPE=presubmit PULL_NUMBER=5 PULL_PULL_SHA={}", "pull/5/main"), ("JOB_TYPE=batch", "pull/batch/main")],
)
def test_prows_merge_into_a_local_main_is_a_pull_request(upload, repo, variables, branch):
    repo.commit("a.py")
    base, head, merge = merge_a_pull_request(repo)
    found = upload(f"{PROW} PULL_BASE_SHA={base} {variables.format(head)}")
    assert facts(found, "commit", "branch", "base_commit") == [(merge, branch, base)]
    assert found.column("path", "changes") == ["b.py"]


def test_a_periodic_prow_job_is_on_the_branch_that_it_cloned(upload, repo):
    repo.commit("a.py")
    found = upload('PROW_JOB_ID=p JOB_TYPE=periodic JOB_SPEC={"extra_refs":[{"base_ref":"main"}]}')
    assert found.column("branch") == ["main"]


@pytest.mark.parametrize("variables", ["", "CI=true", TEAMCITY])
def test_only_the_remotes_main_is_evidence(upload, clone, variables):
    upload(variables)
    base, _, merge = merge_a_pull_request(clone)
    assert set(facts(upload(variables), "commit", "branch")) == {(base, "main"), (merge, "detached")}
    assert "Nothing shows that this commit is on main" in upload.stderr


def test_a_job_started_for_main_that_merges_something_in_is_not_history(upload, clone):
    base, _, merge = merge_a_pull_request(clone)
    assert facts(upload(f"{DRONE} DRONE_COMMIT_SHA={base}"), "commit", "branch") == [(merge, "detached")]


def test_a_forks_main_is_not_history(upload, clone):
    clone.git("update-ref", "refs/remotes/upstream/main", "HEAD")
    clone.git("update-ref", "refs/remotes/origin/main", clone.commit("b.py"))
    assert upload().column("branch") == ["detached"]


def test_a_personal_build_is_not_history(upload, clone):
    assert upload(f"{TEAMCITY} BUILD_VCS_NUMBER={clone.head} BUILD_IS_PERSONAL=true").column("branch") == ["personal"]


@pytest.mark.parametrize("variables", ["CI=true", f"{GITHUB} GITHUB_REF=refs/heads/main"])
def test_a_stated_commit_on_no_known_branch_is_not_history(upload, variables):
    assert upload(variables, "--commit", "c2").column("branch") == ["detached"]


def test_outside_ci_a_stated_commit_that_git_does_not_know_has_no_branch(upload):
    assert upload("", "--commit", "c2").column("branch") == [""]


def test_bytes_that_are_not_text_are_spelled_out(upload):
    found = upload(f"{TRAVIS} TRAVIS_BRANCH=caf\udce9", "--variant", "\udcff")
    assert facts(found, "branch", "variant") == [("caf\\xe9", "\\xff")]
