"""Only the main line of one repository is history."""

import pytest

from flakypipe.config import Settings
from flakypipe.pipeline.intake.consolidate import consolidate
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import READ_RESULTS
from flakypipe.warehouse.counted import counted_batches, counted_commits
from tests.support.git import Repo, leave_ci
from tests.support.objects import junit
from tests.support.pipeline import results_of, rows_of, write_csv


@pytest.fixture
def repo(tmp_path, monkeypatch):
    leave_ci(monkeypatch)
    return Repo(tmp_path / "repo")


@pytest.fixture
def push(cli, source, tmp_path, monkeypatch):
    """What CI does on a push to main."""
    (tmp_path / "report.xml").write_text(junit(test_a="pass"))

    def run(repo, with_commits=True):
        monkeypatch.chdir(repo.path)
        for command in [("upload", tmp_path / "report.xml"), ("upload-git",)][: 1 + with_commits]:
            assert cli(*command, "--to", source, "--strict").exit_code == 0
        return repo.head

    return run


def listed(draft):
    return set(counted_commits(draft)["commit"].to_pylist())


def branches(draft):
    return {row["commit"]: row["branch"] for row in counted_batches(draft, READ_RESULTS).to_pylist()}


@pytest.mark.parametrize("depth", [None, 1])
def test_a_force_push_takes_commits_off_the_line_and_another_brings_them_back(repo, push, night, tmp_path, depth):
    def land(name, hour=None):
        repo.commit(name, hour)
        return push(Repo(tmp_path / name, clone_of=repo, depth=depth))

    root, kept, first, second = (land(name) for name in "abcd")
    repo.git("reset", "--hard", kept)
    instead = land("e", hour=3)

    draft = night()
    assert listed(draft) == {root, kept, instead}
    assert {commit for commit, branch in branches(draft).items() if branch == "abandoned/main"} == {first, second}

    repo.git("reset", "--hard", second)
    back = land("f")
    assert listed(night()) == {root, kept, first, second, back}


def test_a_gap_between_shallow_clones_abandons_nothing(repo, push, night, tmp_path):
    commits = []
    for name in "abc":
        repo.commit(f"{name} between")
        repo.commit(name)
        commits.append(push(Repo(tmp_path / name, clone_of=repo, depth=1)))
    assert listed(night()) == set(commits)


@pytest.mark.parametrize("with_commits", [True, False])
@pytest.mark.parametrize("depth", [None, 1])
def test_uploads_of_another_repository_are_set_aside(repo, push, night, tmp_path, with_commits, depth):
    other = Repo(tmp_path / "other")
    repo.commit("a.py")
    for name in "xyz":
        other.commit(name)
    ours, _ = (
        push(Repo(tmp_path / f"clone of {each.path.name}", clone_of=each, depth=depth) if depth else each, with_commits)
        for each in (repo, other)
    )

    draft = night()
    consolidate(draft, Settings())
    assert (set(branches(draft)), listed(draft)) == ({ours}, {ours} if with_commits else set())
    reasons = [reason for _, reason in rows_of(draft, REJECTED_INPUTS, "path", "reason")]
    assert ["another repository" in reason for reason in reasons] == [True] * (1 + with_commits)


def test_a_renamed_repository_is_still_ours(repo, push, night, tmp_path):
    commits = set()
    for name in ("old", "new"):
        repo.commit(name)
        repo.commit(f"{name}.py")
        clone = Repo(tmp_path / name, clone_of=repo, depth=3)
        clone.git("remote", "set-url", "origin", f"git@example.org:team/{name}.git")
        commits.add(push(clone))
    assert set(branches(night())) == commits


def test_short_and_upper_case_hashes_meet_their_commit(source, night):
    whole = "9fceb02d0ae598e95dc970b74767f19372d61af8"
    write_csv(source / "a.csv", results_of({"a": "P"}, commit=whole[:7]) + results_of({"b": "P"}, commit=whole.upper()))
    write_csv(source / "commits.csv", [{"commit": whole[:10], "timestamp": "2026-03-01", "author": ""}])
    write_csv(source / "changes.csv", [{"commit": whole[:size], "path": "a.py"} for size in (8, 9)])
    draft = night()
    consolidate(draft, Settings())
    assert (set(branches(draft)), listed(draft), rows_of(draft, CHANGES)) == ({whole}, {whole}, {(whole, "a.py")})
