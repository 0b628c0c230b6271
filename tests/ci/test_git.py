"""What a clone cannot show is said plainly."""

from datetime import timedelta

import pytest

from flakypipe.ci import git
from flakypipe.ci.change import find_change
from flakypipe.ci.git import Repository
from flakypipe.ci.run_facts import Given, describe_run
from flakypipe.ci.systems import CiJob
from tests.support.git import START, Repo, leave_ci


@pytest.fixture
def origin(tmp_path, monkeypatch):
    leave_ci(monkeypatch)
    monkeypatch.setattr(git, "HISTORY_DEPTH", 3)
    repo = Repo(tmp_path / "origin")
    for _ in range(6):
        repo.commit("a")
    return repo


@pytest.fixture
def warnings(monkeypatch):
    monkeypatch.setattr(git.log, "warning", lambda text, *values: said.append(text % values))
    return (said := [])


@pytest.mark.parametrize(("depth", "hidden"), [(1, "the merge base"), (2, "main's history beyond 1 commit"), (4, "")])
def test_a_shallow_clone_says_what_it_hides_until_it_is_deepened(origin, tmp_path, warnings, depth, hidden):
    clone = Repository(Repo(tmp_path / "clone", clone_of=origin, depth=depth).path)
    find_change(clone, {}, "main")
    assert [f"hides {hidden}" in text for text in warnings] == [True] * bool(hidden)
    warnings.clear()
    clone.deepen([origin.head, clone.parents(origin.head)[0]])
    assert (find_change(clone, {}, "main").paths, warnings) == (["a"], [])


def test_deepening_takes_nothing_from_a_whole_clone(origin, tmp_path):
    clone = Repo(tmp_path / "clone", clone_of=origin)
    Repository(clone.path).deepen([origin.head, origin.commit("b")])
    assert clone.git("rev-list", "--count", "HEAD") == "6\n"


def test_a_signed_commit_has_its_time_although_git_is_set_to_show_signatures(origin, tmp_path):
    signature = "gpgsig -----BEGIN SSH SIGNATURE-----\n AAAA\n -----END SSH SIGNATURE-----"
    (tmp_path / "signed").write_text(origin.git("cat-file", "commit", "HEAD").replace("\n\n", f"\n{signature}\n\n", 1))
    signed = origin.git("hash-object", "-t", "commit", "-w", tmp_path / "signed").strip()
    origin.git("config", "log.showSignature", "true")
    run = describe_run(Given(signed, "main"), CiJob(), Repository(origin.path), "main", START, pytest.fail)
    assert run.committed_at == START + timedelta(hours=origin.hour)


def test_a_clone_of_another_owner_is_named_once_with_the_cure(origin, monkeypatch, warnings):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert find_change(Repository(origin.path), {}, "main").paths is None
    [warning] = warnings
    assert warning.endswith(f"git config --global --add safe.directory {origin.path}")
