import gzip
import os
from datetime import timedelta

import pytest

from tests.support.git import START, Repo
from tests.support.objects import read, read_source

KEY = "secret"


@pytest.fixture
def upload(cli, source, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_ANONYMIZATION_KEY", KEY)

    def run(repo, *flags):
        result = cli("upload-git", repo.path, "--to", source, *flags)
        assert result.exit_code == 0, result.stderr
        return result.stderr

    return run


def order(source):
    """Rule 2: the earliest time, then the lowest position."""
    rows = read_source(source).rows("commits")

    def least(commit, name):
        return min(row[name] for row in rows if row["commit"] == commit)

    return sorted({row["commit"] for row in rows}, key=lambda id: (least(id, "timestamp"), least(id, "position"), id))


def paths(source, commit):
    return sorted({row["path"] for row in read_source(source).rows("changes") if row["commit"] == commit})


def test_true_order_survives_tied_backward_and_future_clocks_across_uploads(upload, repo, source):
    commits = [repo.commit(f"{index}.py", hour) for index, hour in enumerate([5, 5, 5, 2])]
    upload(repo)
    commits += [repo.commit(f"{hour}.txt", hour) for hour in [1, 600_000, 6]]
    assert "Uploaded 3 commits" in upload(repo)
    assert "already has" in upload(repo)
    assert order(source) == commits
    hours = [(time - START) / timedelta(hours=1) for time in read_source(source).column("timestamp", "commits")]
    assert hours == [5, 5, 5, 5, 5, 5, 6]


def test_a_merge_stands_for_its_branch_whatever_is_checked_out(upload, repo, source):
    root = repo.commit("a.py")
    repo.git("checkout", "-q", "-b", "topic")
    repo.commit("b.py")
    repo.git("mv", "a.py", "renamed.py")
    repo.commit({})
    repo.git("checkout", "-q", "main")
    empty = repo.commit({})
    merge = repo.merge("topic")
    repo.git("checkout", "-q", "topic")
    upload(repo)
    assert order(source) == [root, empty, merge]
    assert [paths(source, commit) for commit in order(source)] == [["a.py"], [], ["a.py", "b.py", "renamed.py"]]


def test_odd_file_names_arrive_as_they_are(upload, repo, source):
    names = ['a "b".py', "two\nlines", ":colon", "-dash", "données/測試.c", "f" * 40]
    commit = repo.commit(dict.fromkeys([*names, os.fsdecode(b"latin\xe9")], "x"))
    upload(repo)
    assert paths(source, commit) == sorted([*names, "latin\\xe9"])


def test_authors_leave_as_the_pseudonyms_that_a_commits_file_gives(upload, repo, source):
    repo.commit("a.py", author="old@example.org")
    repo.commit({".mailmap": "<ann@example.org> <old@example.org>\n"}, author="Ann@Example.org")
    upload(repo)
    from_file = read("commit,timestamp,author\nc,2026-03-01,ann@example.org\n").column("author", "commits")
    assert from_file != [None]
    assert read_source(source).column("author", "commits") == from_file * 2
    assert b"example.org" not in gzip.decompress(next(source.rglob("*.gz")).read_bytes()).lower()


def test_a_new_key_sends_authors_again_and_the_old_pseudonyms_are_left_out(upload, repo, source, monkeypatch):
    repo.commit("a.py")
    upload(repo)
    monkeypatch.setenv("FLAKYPIPE_ANONYMIZATION_KEY", "another")
    assert "Uploaded 1 commit" in upload(repo)
    found = read_source(source)
    assert sorted(map(bool, found.column("author", "commits"))) == [False, True]
    assert "another anonymization key" in found.rejections[0].reason


def test_with_no_key_authors_are_left_out_and_it_says_so(upload, repo, source, monkeypatch):
    monkeypatch.delenv("FLAKYPIPE_ANONYMIZATION_KEY")
    repo.commit("a.py")
    assert "Authors are left out" in upload(repo)
    assert read_source(source, anonymization_key=KEY).column("author", "commits") == [None]


def test_a_shallow_clone_invents_no_changes_and_a_whole_one_fills_in(upload, repo, source, tmp_path):
    commits = [repo.commit(f"{index}.py", hour=1) for index in range(5)]
    assert "shallow" in upload(Repo(tmp_path / "shallow", clone_of=repo, depth=2))
    assert (order(source), paths(source, commits[3]), paths(source, commits[4])) == (commits[3:], [], ["4.py"])
    upload(repo)
    assert (order(source), paths(source, commits[3])) == (commits, ["3.py"])


@pytest.mark.parametrize(("depth", "changed"), [(1, []), (2, ["c.py"])])
def test_a_shallow_clone_carries_on_from_what_is_stored(upload, repo, source, tmp_path, depth, changed):
    commits = [repo.commit("a.py", hour=5), repo.commit("b.py", hour=5)]
    upload(repo)
    commits.append(repo.commit("c.py", hour=1))
    assert "Uploaded 1 commit" in upload(Repo(tmp_path / "shallow", clone_of=repo, depth=depth))
    assert (order(source), paths(source, commits[2])) == (commits, changed)


def test_a_rerun_of_an_old_build_does_not_disturb_the_order(upload, repo, source):
    commits = [repo.commit(f"{hour}.py", hour) for hour in (3, 2, 1)]
    upload(repo)
    upload(repo, "--ref", commits[1])
    assert order(source) == commits


def test_a_branch_is_never_taken_for_the_main_line_unasked(cli, upload, tmp_path, source):
    repo = Repo(tmp_path / "other", branch="topic")
    commit = repo.commit("a.py")
    result = cli("upload-git", repo.path, "--to", source)
    assert (result.exit_code, "no branch or commit main" in result.stderr) == (1, True)
    upload(repo, "--ref", "HEAD")
    assert order(source) == [commit]


def test_a_folder_that_is_no_repository_is_refused(cli, tmp_path, source):
    result = cli("upload-git", tmp_path, "--to", source)
    assert (result.exit_code, "git cannot read" in result.stderr) == (1, True)


def test_titles_leave_without_names_as_a_commits_file_gives_them(upload, repo, source):
    titles = ["Merge pull request #7 from zedyoung/taxes\n\nRound taxes", "", "Ask ann@example.org, or @zedyoung"]
    for title in titles:
        repo.git("commit", "-q", "--allow-empty", "--allow-empty-message", "-m", title)
    upload(repo)
    from_file = read("commit,timestamp,author,Title\n" + "".join(f'c,2026-03-01,a,"{title}"\n' for title in titles))
    cleaned = ["Round taxes (#7)", "", "Ask <address>, or <someone>"]
    assert read_source(source).column("title", "commits") == from_file.column("title", "commits") == cleaned
    assert b"zedyoung" not in gzip.decompress(next(source.rglob("*.gz")).read_bytes())
