"""Compare a commit with the work tree or another commit, down to the functions of Python files."""

import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from flakypipe.ci.git import Repository
from flakypipe.core.outline import Outline, changed_symbols
from flakypipe.errors import InputError
from flakypipe.ranking.reach import Diff, FunctionEdits

# This many bytes take about half a second to parse. Files past the limit count as wholly changed.
_MOST_BYTES_PARSED = 1_000_000


class Diffs:
    def __init__(self, clone: Repository) -> None:
        self._clone, self._bytes_left = clone, _MOST_BYTES_PARSED
        self._edits = cache(self._edits_between)

    def untracked(self) -> list[str]:
        """List the untracked files whose extension some tracked file has. Other files count as build output."""
        new = self._clone.listed("ls-files", "-z", "--others", "--exclude-standard", "--full-name", ":/")
        kinds = {posixpath.splitext(path)[1] for path in self._clone.listed("ls-files", "-z", ":/")} if new else ()
        # Empty files are left out, because the shell has just created one for the selection's output.
        return [path for path in new if posixpath.splitext(path)[1] in kinds and self._in_work_tree(path)]

    def of_work_tree(self, base: str, paths: Iterable[str]) -> Diff:
        return self._diff(paths, base, self._in_work_tree)

    def between(self, old: str, new: str) -> Diff | None:
        """Return the diff between two commits, or None if the clone lacks either."""
        old, new = self._clone.commit(old), self._clone.commit(new)
        if not old or not new:
            return None
        paths = self._clone.changed_paths({new: old})[new] if old != new else []
        return self._diff(paths, old, lambda path: self._clone.content(new, path))

    def _diff(self, paths: Iterable[str], old: str, new: Callable[[str], bytes]) -> Diff:
        diff: dict[str, FunctionEdits | None] = dict.fromkeys(paths)
        for path in (path for path in diff if path.endswith(".py") and self._bytes_left > 0):
            with suppress(InputError, SyntaxError, ValueError, RecursionError):
                diff[path] = self._edits(self._clone.content(old, path), new(path))
        return diff

    def _edits_between(self, old: bytes, new: bytes) -> FunctionEdits | None:
        self._bytes_left -= len(old) + len(new)
        if not new or self._bytes_left < 0:
            return None
        before = Outline(old)
        return FunctionEdits(changed_symbols(before, Outline(new)), before.functions)

    def _in_work_tree(self, path: str) -> bytes:
        with suppress(OSError):
            return Path(self._clone.root, path).read_bytes()
        return b""
