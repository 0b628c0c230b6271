"""Questions to a local clone. Nothing here fetches or writes."""

import hashlib
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flakypipe.errors import InputError
from flakypipe.readers.uploads.manifest import Lineage


@dataclass(frozen=True)
class Repository:
    path: Path

    @cached_property
    def root(self) -> Path:
        return self.path / self.ask("rev-parse", "--show-cdup")

    def run(self, *arguments: str, given: str = "") -> str:
        return self._output(arguments, given).decode(errors="backslashreplace")

    def listed(self, *arguments: str) -> list[str]:
        """The paths that a command with -z prints."""
        return [path for path in self.run(*arguments).split("\0") if path]

    def differing(self, commit: str) -> list[str]:
        """Between the commit and the work tree, so that edits not yet committed count."""
        return self.listed("diff", "--name-only", "-z", "--no-renames", "--no-relative", commit, "--")

    def content(self, commit: str, path: str) -> bytes:
        return self._output(("cat-file", "blob", f"{commit}:{path}"))

    def _output(self, arguments: Sequence[str], given: str = "") -> bytes:
        # A partial clone would otherwise download what it lacks.
        environment = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
        command = ["git", "-C", str(self.path), *arguments]
        try:
            done = subprocess.run(command, input=given.encode(), capture_output=True, env=environment, check=False)
        except FileNotFoundError:
            raise InputError("git is not installed, or is not on PATH.") from None
        if done.returncode:
            raise InputError(f"git cannot read {self.path}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def ask(self, *arguments: str) -> str:
        """Empty where there is no answer, no repository or no git."""
        try:
            return self.run(*arguments).strip()
        except InputError:
            return ""

    def commit(self, revision: str) -> str:
        if not revision or revision.startswith("-"):
            return ""
        return self.ask("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    def current_branch(self) -> str:
        return self.ask("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")

    def tip_of(self, branch: str) -> str:
        """Of the local branch and origin's, the one that is ahead; origin's where they have diverged."""
        local, remote = self.commit(f"refs/heads/{branch}"), self.commit(f"refs/remotes/origin/{branch}")
        return local if not remote or (local and self.merge_base(local, remote) == remote) else remote

    def merge_base(self, one: str, other: str) -> str:
        return self.ask("merge-base", "--end-of-options", one, other)

    def parents(self, commit: str) -> list[str]:
        """As the commit names them, even where a shallow clone does not hold them."""
        header = self.ask("cat-file", "commit", "--end-of-options", commit).partition("\n\n")[0]
        return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]

    def lineage(self, commit: str) -> Lineage | None:
        """None for a commit that this clone does not hold."""
        if self.commit(commit) != commit:
            return None
        oldest = self.ask("rev-list", "--first-parent", "--max-parents=0", commit, "--")
        return Lineage(
            root="" if self.parents(oldest) else oldest,
            origin=origin_digest(self.ask("config", "--get", "remote.origin.url")),
            parent=next(iter(self.parents(commit)), ""),
        )

    def changed_paths(self, bases: dict[str, str]) -> dict[str, list[str]]:
        """For each commit, what differs from its base (empty: a root). A rename changes both of its paths."""
        pairs = "".join(f"{commit} {base}".strip() + "\n" for commit, base in bases.items())
        options = ("--stdin", "-r", "-z", "--raw", "--root", "--no-renames", "--ignore-submodules=none")
        fields = iter(self.run("diff-tree", *options, given=pairs).split("\0"))
        paths: dict[str, list[str]] = {commit: [] for commit in bases}
        commit = ""
        for field in fields:
            if field.startswith(":"):
                paths[commit].append(next(fields))
            else:
                commit = field
        return paths


def origin_digest(remote: str) -> str:
    """Of the owner and name alone: hosts and credentials differ between clones of one repository."""
    name = "/".join(re.split(r"[/:\\]", remote.lower().rstrip("/").removesuffix(".git"))[-2:])
    return name and hashlib.sha256(name.encode()).hexdigest()[:16]
