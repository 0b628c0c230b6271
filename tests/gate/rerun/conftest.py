import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.git import leave_ci
from tests.support.histories import DAY, tables_of
from tests.support.pipeline import publish_rows

# calls() counts the executions of the calling test, across processes.
PRELUDE = """import os, pathlib, sys, time, pytest

def calls():
    name = os.environ["PYTEST_CURRENT_TEST"].split("::")[1].partition(" ")[0].partition("[")[0]
    with open(os.environ["CALLS"], "a") as file:
        file.write(name + "\\n")
    return pathlib.Path(os.environ["CALLS"]).read_text().split().count(name)

"""
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--junitxml=reports/unit.xml")
# A change to prose cannot make a test flakier, so it saves the runs that measure a rate.
PROSE = ("--changed", "README.md")
FLAKE = "def test_flake():\n    assert calls() > 1\n"
STEADY = "def test_steady():\n    assert calls()\n"
BREAK = "def test_break():\n    assert not calls()\n"


class Project:
    """A folder of tests, and `flakypipe test` in it."""

    def __init__(self, cli):
        self.cli, self.flags, self.pytest = cli, [], PYTEST

    def write(self, **modules):
        for name, code in modules.items():
            Path(f"{name}.py").write_text(PRELUDE + code)

    def files(self, files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    def commit(self, files=None, branch="main"):
        """On main, or on a branch that starts from it."""
        self.files(files or {})
        start = ["checkout", "-qB", branch] if Path(".git").exists() else ["init", "-qb", branch]
        for words in (start, ["add", "-A", ".", ":!reports"], ["commit", "-qm", "Work", "--allow-empty"]):
            subprocess.run(["git", "-c", "user.name=Dev", "-c", "user.email=dev@example.org", *words], check=True)

    def propose(self, files):
        self.commit(files, "change")

    def mute(self, test):
        assert self.cli("mark", "muted", test, "--reason", "known", "--to", "../source").exit_code == 0
        self.flags += ["--source", "../source"]

    @property
    def evidence(self):
        return " ".join([*(row["evidence"] for row in self.answer["failures"]), *self.answer["problems"]])

    def publish(self, histories, **more):
        publish_rows("warehouse", DAY, tables_of(histories, **more))
        self.flags += ["--warehouse", "warehouse", "--as-of", DAY]

    def gate(self, *words, flags=(), reports="reports"):
        Path(os.environ["CALLS"]).write_text("")
        result = self.cli("test", "--reports", reports, "--format", "json", *self.flags, *flags, "--", *words)
        assert result.stdout, result.stderr
        self.answer = json.loads(result.stdout)
        self.calls, self.said = Counter(Path(os.environ["CALLS"]).read_text().split()), result.stderr
        assert result.exit_code == (0 if self.answer["is_passed"] else 1)
        return self.answer["is_passed"]

    def passes(self, *arguments, **more):
        return self.gate(*PYTEST, *arguments, **more)

    @property
    def labels(self):
        """An excused failure's label has a plus."""
        failures = self.answer["failures"]
        return {row["test_id"].rpartition("::")[2]: row["label"] + "+" * row["is_excused"] for row in failures}


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    leave_ci(monkeypatch)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("FLAKYPIPE_NEW_TEST_RUNS", "3")
    # Luck lies outside the project, where the gate cannot reset it.
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    return Project(cli)
