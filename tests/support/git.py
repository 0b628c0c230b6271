"""Small real git repositories, and an environment that is no CI system's."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

from flakypipe.ci.variables import VARIABLES

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
_CI_PREFIXES = (
    *("GITHUB_", "GITLAB_", "CI_", "BUILDKITE", "CIRCLE", "JENKINS_"),
    *("GIT_", "PROW_", "PULL_", "TEAMCITY_", "BUILD_", "CODEBUILD_"),
)


def leave_ci(monkeypatch):
    """These tests may themselves run in CI, and under someone's git settings."""
    for name in [name for name in os.environ if name.startswith(_CI_PREFIXES) or name in ("CI", *VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


class Repo:
    def __init__(self, path, branch="main", clone_of=None, depth=None):
        self.path = path
        self.hour = 0
        path.mkdir()
        if clone_of:
            self.git("clone", "-q", *([f"--depth={depth}"] if depth else []), clone_of.path.as_uri(), ".")
        else:
            self.git("init", "-q", "-b", branch)

    def git(self, *arguments, author="ann@example.org"):
        time = (START + timedelta(hours=self.hour)).isoformat()
        person = {"NAME": "Author", "EMAIL": author, "DATE": time}
        variables = {f"GIT_{role}_{name}": value for role in ("AUTHOR", "COMMITTER") for name, value in person.items()}
        command = ["git", "-C", self.path, "-c", "maintenance.auto=false", *arguments]
        return subprocess.run(command, env=os.environ | variables, check=True, capture_output=True).stdout.decode()

    @property
    def head(self):
        return self.git("rev-parse", "HEAD").strip()

    def commit(self, files, hour=None, author="ann@example.org"):
        """`files` is one name, or names with their text. Commits are an hour apart unless `hour` says otherwise."""
        self.hour = self.hour + 1 if hour is None else hour
        for name, text in (files if isinstance(files, dict) else {files: f"{files!a} {self.hour}"}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change", author=author)
        return self.head

    def merge(self, branch):
        self.hour += 1
        self.git("merge", "-q", "--no-ff", "-m", "Merge", branch)
        return self.head
