"""Each rerun starts from what the first run found, and the files end as the first run left them."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.gate.rerun.conftest import FLAKE, PROSE, PYTEST

slow = pytest.mark.slow
WRITES = """
def test_writes():
    assert pathlib.Path("tracked.txt").read_text() == "committed"
    assert pathlib.Path("notes.txt").read_text() == "mine"
    assert os.path.exists("doomed/file") and not os.path.exists("out")
    os.makedirs("out/deep")
    for name in ("tracked.txt", "notes.txt", "out/deep/new.txt"):
        pathlib.Path(name).write_text(f"run {calls()}")
    os.remove("doomed/file"), os.rmdir("doomed")
"""
AS_FIRST_LEFT = {"tracked.txt": "run 1", "notes.txt": "run 2", "out/deep/new.txt": "run 3"}


@pytest.fixture
def untidy(project):
    project.commit({"tracked.txt": "committed", "doomed/file": "x"})
    project.files({"notes.txt": "mine"})
    project.write(test_a=WRITES + FLAKE)
    return project


def texts():
    return {str(path): path.read_text() for path in Path().rglob("*.txt") if ".git" not in path.parts}


def test_reruns_find_and_leave_the_files_as_the_first_run_did(untidy, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_NEW_TEST_RUNS", "0")
    monkeypatch.setenv("FLAKYPIPE_RERUN_FLAKE_RISK", "0.2")
    untidy.files({".git/info/exclude": "test_a.py"})
    assert untidy.passes(flags=["--base", "main"]), untidy.evidence
    assert untidy.calls["test_writes"] > 3
    assert texts() == AS_FIRST_LEFT
    assert not Path("doomed").exists()
    assert not Path(".git/flakypipe").exists()


@slow
@pytest.mark.parametrize("folder", ["'cache'", "os.path.join(__import__('tempfile').gettempdir(), 'cache')"])
def test_a_break_on_every_fresh_machine_is_no_flake(project, monkeypatch, tmp_path, folder):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "2")
    tests = (
        f"def test_saves():\n    os.listdir({folder})\ndef test_warms():\n    os.makedirs({folder}, exist_ok=True)\n"
    )
    project.write(test_a=tests)
    assert not project.passes(flags=PROSE)


@slow
def test_what_someone_else_writes_during_reruns_is_kept(project):
    meanwhile = (
        "    if calls() == 3:\n        open('notes.txt', 'w').write('edited'); open('new.txt', 'w').write('new')\n"
    )
    project.files({"notes.txt": "mine"})
    project.write(test_a=FLAKE + meanwhile)
    assert project.passes(flags=PROSE)
    assert texts() == {"notes.txt": "edited"}
    [kept] = Path(project.answer["notices"][0].rpartition(" kept in ")[2].rstrip(".")).rglob("new.txt")
    assert kept.read_text() == "new"


@slow
def test_a_file_that_an_older_process_has_open_is_left_alone(project):
    project.write(
        test_a=f"{FLAKE}    assert os.path.exists('db/wal')\n".replace(
            "    assert calls", "    open('db/wal', 'a').close()\n    assert calls"
        )
    )
    project.files({"db/data": ""})
    with Path("db/data").open("a"):
        project.write(test_b="def test_b():\n    open('db/data', 'a').write('.')\n")
        assert project.passes("test_b.py", "test_a.py", flags=PROSE)
    assert Path("db/data").read_text() == ".."


@slow
def test_the_files_come_back_after_a_kill(untidy):
    untidy.write(test_a=f"{WRITES}{FLAKE}    open('../rerunning', 'w').close()\n    time.sleep(600)\n")
    Path(os.environ["CALLS"]).touch()
    words = [sys.executable, "-m", "flakypipe", "test", "--reports", "reports", "--", *PYTEST]
    with subprocess.Popen(words, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as gate:
        while not Path("../rerunning").exists():
            assert gate.poll() is None
            time.sleep(0.05)
        during = texts()
        os.killpg(gate.pid, signal.SIGKILL)
        gate.stderr.read()  # The process that moves them back holds it open.
    assert during == {"tracked.txt": "committed", "notes.txt": "mine"}
    assert texts() == AS_FIRST_LEFT
    assert "<failure" in Path("reports/unit.xml").read_text()


def test_reruns_refuse_to_move_files_about_in_a_home_folder(project, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    project.write(test_a=FLAKE)
    assert not project.passes()
    assert "Run the tests from a project's folder" in project.evidence
