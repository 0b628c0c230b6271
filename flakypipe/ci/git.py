"""Query a local git clone. Only `deepen` fetches or writes."""

import hashlib
import logging
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path

from flakypipe.errors import InputError
from flakypipe.readers.uploads.manifest import Lineage

log = logging.getLogger("flakypipe")

# The gate looks this many commits back for results on the main branch.
HISTORY_DEPTH = 200
_FETCH_TIMEOUT_S = 300


@dataclass(frozen=True)
class Repository:
    path: Path

    @cached_property
    def root(self) -> Path:
        return self.path / self.try_run("rev-parse", "--show-cdup")

    def run(self, *arguments: str, given: str = "") -> str:
        return self._output(arguments, given).decode(errors="backslashreplace")

    def listed(self, *arguments: str) -> list[str]:
        """Return the paths that a command with -z prints."""
        return [path for path in self.run(*arguments).split("\0") if path]

    def differing(self, commit: str) -> list[str]:
        """List the paths that differ between the commit and the work tree, uncommitted edits included."""
        return self.listed("diff", "--name-only", "-z", "--no-renames", "--no-relative", commit, "--")

    def content(self, commit: str, path: str) -> bytes:
        return self._output(("cat-file", "blob", f"{commit}:{path}"))

    def checked_out(self, blob: str, path: str) -> bytes:
        """Return the content as a checkout would write it to `path`, with its line endings."""
        return self._output(("cat-file", "--filters", f"--path={path}", blob))

    def _output(self, arguments: Sequence[str], given: str = "", timeout_s: float | None = None) -> bytes:
        # A partial clone would otherwise download what it lacks.
        environment = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_TERMINAL_PROMPT": "0"}
        command = ["git", "-C", str(self.path), *arguments]
        try:
            done = subprocess.run(
                command, input=given.encode(), capture_output=True, env=environment, timeout=timeout_s, check=False
            )
        except FileNotFoundError:
            raise InputError("git is not installed, or is not on PATH.") from None
        except subprocess.TimeoutExpired:
            raise InputError(f"git {arguments[0]} did not end in {timeout_s} s.") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            # The name of the setting is the same in every language and version of git.
            if cure := re.search(r"git config .*safe\.directory .*", said):
                _warn_of_ownership(cure[0])
            raise InputError(f"git cannot read {self.path}: {said}")
        return done.stdout

    def try_run(self, *arguments: str) -> str:
        """Return git's output, or an empty string if the command fails or there is no repository or no git."""
        try:
            return self.run(*arguments).strip()
        except InputError:
            return ""

    def commit(self, revision: str) -> str:
        if not revision or revision.startswith("-"):
            return ""
        return self.try_run("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    def has(self, commit: str) -> bool:
        """Say whether this is the whole hash of a commit in the clone."""
        return bool(commit) and self.commit(commit) == commit

    def committed_at(self, commit: str) -> datetime | None:
        seconds = self.try_run("log", "-1", "--no-show-signature", "--format=%ct", commit, "--")
        return datetime.fromtimestamp(int(seconds), UTC) if seconds.isdecimal() else None

    def current_branch(self) -> str:
        return self.try_run("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")

    def tip_of(self, branch: str) -> str:
        """Return the tip of the local branch or of origin's, whichever is ahead. If they diverged, return origin's."""
        local, remote = self.commit(f"refs/heads/{branch}"), self.commit(f"refs/remotes/origin/{branch}")
        return local if not remote or (local and self.merge_base(local, remote) == remote) else remote

    def merge_base(self, one: str, other: str) -> str:
        return self.try_run("merge-base", "--end-of-options", one, other)

    def parents(self, commit: str) -> list[str]:
        """Return the parents that the commit names, even where a shallow clone does not hold them."""
        header = self.try_run("cat-file", "commit", "--end-of-options", commit).partition("\n\n")[0]
        return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]

    def first_parent(self, commit: str) -> str:
        return next(iter(self.parents(commit)), "")

    def recent_history(self, commit: str) -> list[str]:
        """List the commit and its first-parent ancestors, newest first, up to `HISTORY_DEPTH` of them."""
        return self.try_run("rev-list", "--first-parent", f"--max-count={HISTORY_DEPTH}", commit, "--").split()

    def hides_history(self, commit: str) -> bool:
        """Say whether a shallow clone lacks the commit, or some of its last `HISTORY_DEPTH` ancestors."""
        if self.try_run("rev-parse", "--is-shallow-repository") != "true":
            return False
        if not (found := self.commit(commit)):
            return True
        line = self.recent_history(found)
        return len(line) < HISTORY_DEPTH and bool(self.parents(line[-1]))

    def deepen(self, commits: Sequence[str]) -> None:
        """Fetch from origin what a shallow clone hides of these commits' history."""
        if wanted := [commit for commit in commits if commit and self.hides_history(commit)]:
            # A pull request's trial merge lies one commit above its base.
            options = ("--quiet", "--no-tags", "--no-recurse-submodules", f"--depth={HISTORY_DEPTH + 1}")
            self._output(("fetch", *options, "--", "origin", *wanted), timeout_s=_FETCH_TIMEOUT_S)

    def lineage(self, commit: str) -> Lineage | None:
        """Return the commit's root, origin hash and first parent, or None if this clone lacks the commit."""
        if not self.has(commit):
            return None
        oldest = self.try_run("rev-list", "--first-parent", "--max-parents=0", commit, "--")
        return Lineage(
            root="" if self.parents(oldest) else oldest,
            origin=origin_digest(self.try_run("config", "--get", "remote.origin.url")),
            parent=self.first_parent(commit),
        )

    def changed_paths(self, bases: dict[str, str]) -> dict[str, list[str]]:
        """List the paths that differ between each commit and its base (empty for a root). A rename has two paths."""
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


@cache
def _warn_of_ownership(cure: str) -> None:
    """Warn once that git refuses the clone, since callers that can work without git would ignore the refusal."""
    log.warning(
        "Warning: git refuses to read this clone, because another user owns it (dubious ownership). So its history and "
        "the changed paths are unknown. If you trust the clone, run: %s",
        cure,
    )


def origin_digest(remote: str) -> str:
    """Hash the owner and name alone, since hosts and credentials differ between clones of one repository."""
    name = "/".join(re.split(r"[/:\\]", remote.lower().rstrip("/").removesuffix(".git"))[-2:])
    return name and hashlib.sha256(name.encode()).hexdigest()[:16]
