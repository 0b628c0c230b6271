"""From a git repository and real pytest runs, through `upload` and S3, to the published tables."""

import os
import subprocess
import sys
import uuid
from datetime import timedelta
from types import SimpleNamespace

import boto3
import pytest
from click.testing import CliRunner

from flakypipe.cli.main import main
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse import Warehouse
from tests.support.git import START, Repo, leave_ci
from tests.support.objects import junit
from tests.support.pipeline import KEY, run_pipeline

SUITE = """
import os

from prices import total


def test_total():
    assert total([1, 2]) == 3


def test_steady():
    assert total([]) in (0, 1)


def test_race():
    # Chance, played back: it has nothing to do with the commit's code.
    losses = os.environ["RACE_LOSSES"]
    if left := os.listdir(losses):
        os.remove(os.path.join(losses, left[0]))
        raise TimeoutError("the server was not ready")
"""
WORKING, BROKEN = "total = sum\n", "total = lambda prices: sum(prices) + 1\n"
# For each commit: prices.py, and how many attempts of test_race lose. pytest retries once, so 2 is a red build.
STORY = [(WORKING, 1), (WORKING, 0), (WORKING, 2), (WORKING, 0), (BROKEN, 1), (BROKEN, 0), (BROKEN, 0), (BROKEN, 1)]
BREAKING = 4


class Project:
    """A repository, and the GitHub Actions jobs that upload for it."""

    def __init__(self, folder, source):
        self.repo, self.source, self.report = Repo(folder / "repo"), source, folder / "report.xml"
        self.losses = folder / "losses"
        self.losses.mkdir()

    def flakypipe(self, *arguments, **variables):
        result = CliRunner().invoke(main, [*map(str, arguments), "--to", self.source, "--strict"], env=variables)
        assert result.exit_code == 0, result.output

    def run_pytest(self, race_losses):
        for loss in range(race_losses):
            (self.losses / str(loss)).touch()
        command = [sys.executable, "-B", "-m", "pytest", "-p", "pytest_rerunfailures", "-p", "no:cacheprovider"]
        variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "RACE_LOSSES": str(self.losses)}
        options = ["--reruns=1", f"--junitxml={self.report}"]
        done = subprocess.run(command + options, cwd=self.repo.path, env=variables, capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stdout

    def upload(self, run, *flags, branch="main", attempt=1, job="test", **outcomes):
        if outcomes:
            self.report.write_text(junit(**outcomes))
        time = START + timedelta(hours=self.repo.hour, minutes=10 * attempt)
        self.flakypipe(
            *("upload", self.report, "--time", time.isoformat(), *flags),
            GITHUB_ACTIONS="true",
            GITHUB_SHA=self.repo.head,
            GITHUB_REF=f"refs/heads/{branch}",
            GITHUB_RUN_ID=run,
            GITHUB_RUN_ATTEMPT=str(attempt),
            GITHUB_JOB=job,
        )


def run_suite_on_each_commit(project):
    commits = []
    for number, (prices, race_losses) in enumerate(STORY):
        commits.append(project.repo.commit({"test_shop.py": SUITE, "prices.py": prices, "notes.md": str(number)}))
        project.run_pytest(race_losses)
        project.upload(f"suite-{number}")
    project.upload(f"suite-{number}")  # A repeated step.
    return commits


def run_merge_queue(project):
    """Two changes land and one between them is ejected. Nothing runs on main itself."""
    commits = {}
    for name, outcome in [("first", "pass"), ("ejected", "fail"), ("second", "pass")]:
        branch = f"gh-readonly-queue/main/{name}"
        project.repo.git("checkout", "-q", "-b", branch, "main")
        commits[name] = project.repo.commit(f"{name}.py")
        project.upload(f"queue-{name}", branch=branch, queued=outcome, **{f"only_in_{name}": outcome})
        project.repo.git("checkout", "-q", "main")
        if outcome == "pass":
            project.repo.git("merge", "-q", "--ff-only", branch)
    return commits


def run_matrices(project):
    """A commit breaks Windows alone. One matrix sets its variant and the other does not."""
    commits = []
    for number, on_windows in enumerate(["pass", "fail", "fail"]):
        commits.append(project.repo.commit("paths.py"))
        for platform, outcome in [("linux", "pass"), ("windows", on_windows)]:
            project.upload(f"matrix-{number}", "--variant", platform, job="named", with_variants=outcome)
            project.upload(f"matrix-{number}", job="unnamed", without_variants=outcome)
    project.upload("rerun", attempt=1, rerun_by_hand="fail")
    project.upload("rerun", attempt=2, rerun_by_hand="pass")
    return commits


@pytest.fixture(scope="module")
def night(s3_endpoint, tmp_path_factory):
    folder, bucket = tmp_path_factory.mktemp("uploads"), f"uploads-{uuid.uuid4().hex[:12]}"
    with pytest.MonkeyPatch.context() as patch:
        leave_ci(patch)
        patch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
        patch.setenv("FLAKYPIPE_ANONYMIZATION_KEY", KEY)
        boto3.Session().client("s3").create_bucket(Bucket=bucket)
        project = Project(folder, f"s3://{bucket}/ci")
        patch.chdir(project.repo.path)
        suite = run_suite_on_each_commit(project)
        project.flakypipe("upload-git", ".")
        queue, matrix = run_merge_queue(project), run_matrices(project)
        project.flakypipe("upload-git", ".")
        patch.chdir(folder)
        run_pipeline(project.source, folder / "warehouse")
    snapshot = Warehouse(str(folder / "warehouse")).published()

    def rows(table, *columns, of=None):
        found = snapshot.read(PUBLISHED[table]).to_pylist()
        mine = [row for row in found if of is None or row["test_id"].endswith(f"::{of}")]
        return sorted(tuple(row[column] for column in columns) for row in mine)

    return SimpleNamespace(rows=rows, suite=suite, queue=queue, matrix=matrix)


def test_the_flaky_test_is_found_and_its_red_build_is_a_flake(night):
    assert night.rows("tests", "rule_label", of="test_race") == [("flaky",)]
    assert night.rows("failures", "first_failed_commit", "cause", of="test_race") == [(night.suite[2], "flake")]
    assert night.rows("tests", "rule_label", of="test_steady") == [("stable",)]


def test_the_breaking_commit_is_found(night):
    failures = night.rows("failures", "cause", "culprit", "length", of="test_total")
    assert failures == [("breakage", night.suite[BREAKING], len(STORY) - BREAKING)]


def test_blame_reaches_the_files_and_the_author_from_git(night):
    assert dict(night.rows("extension_attribution", "extension", "commits")) == {"md": 8, "py": 7}
    assert night.rows("author_attribution", "commits") == [(13,)]


def test_nothing_is_rejected(night):
    assert night.rows("rejected_inputs", "path", "reason") == []


def test_in_a_merge_queue_landed_commits_are_history_and_ejected_ones_are_not(night):
    assert night.rows("tests", "rule_label", "transitions", of="queued") == [("stable", 0)]
    assert night.rows("monthly_transitions", "keep_succeed", of="queued") == [(1,)]
    assert night.rows("tests", "rule_label", of="only_in_ejected") == []


def test_a_matrix_with_variants_has_a_history_for_each_platform(night):
    labels = night.rows("tests", "variant", "rule_label", "has_collision", of="with_variants")
    assert labels == [("linux", "stable", False), ("windows", "pure_failure", False)]
    assert night.rows("failures", "variant", "culprit", of="with_variants") == [("windows", night.matrix[1])]


def test_a_matrix_without_variants_is_a_collision_and_never_flaky(night):
    assert night.rows("tests", "rule_label", "has_collision", of="without_variants") == [("pure_failure", True)]
    assert night.rows("failures", "first_failed_commit", "length", of="without_variants") == [(night.matrix[1], 2)]


def test_a_pass_in_a_later_attempt_of_the_run_is_a_flake_and_no_collision(night):
    assert night.rows("tests", "rule_label", "has_collision", of="rerun_by_hand") == [("flaky", False)]
