"""Find a test's owners: work out its file, which many reports do not name, and look that up in CODEOWNERS."""

import re
from collections import defaultdict
from functools import cache

from flakypipe.core.identity import TITLE_SEPARATOR, pytest_node_id, split_id
from flakypipe.readers.codeowners import CodeOwnersFile
from flakypipe.tables.inputs import CHANGES
from flakypipe.warehouse import Snapshot

# With no slash, only the extension distinguishes the file test_cart.py from the module tests.cart.
_FILE = re.compile(r"[^:]*/[^:/]+\.\w+|[^\s:/]+\.(?:py|[cm]?[jt]sx?|rb|php|go|rs|feature|c|cc|cpp|sh|bats|exs|dart)")
_DOTTED = re.compile(r"[\w$-]+(?:\.[\w$-]+)*")
# This path stands for an unknown file, and only a rule for every file matches it.
_UNKNOWN = "\ufffd"
_JVM_ENDINGS = ("java", "kt", "scala", "groovy")


class Owners:
    def __init__(self, codeowners: str, snapshot: Snapshot) -> None:
        self._rules = CodeOwnersFile(codeowners)
        self._changed: defaultdict[str, set[str]] = defaultdict(set)
        for rows in snapshot.batches(CHANGES, ["path"]):
            for path in rows["path"].unique().to_pylist():
                self._changed[path.rpartition("/")[2]].add(path)
        self._of_group = cache(self._look_up)

    def of(self, test_id: str, file: str | None = None, runner: str | None = None) -> tuple[str, ...]:
        group, name = split_id(test_id.partition(TITLE_SEPARATOR)[0])
        if not name:
            group = re.split(r"[\[(]", group)[0] or group
        return self._of_group(file or group, bool(file), runner == "pytest", not name)

    def _look_up(self, group: str, is_file: bool, is_pytest: bool, is_whole: bool) -> tuple[str, ...]:
        guesses = [group.replace("\\", "/").removeprefix("./")] if is_file else _guesses(group, is_pytest, is_whole)
        paths = next(filter(None, map(self._known_as, guesses)), None) or [
            self._placed(guesses[0] if guesses else _UNKNOWN)
        ]
        return tuple(dict.fromkeys(owner for path in paths for owner in self._rules.of(path)))

    def _known_as(self, guess: str) -> list[str]:
        """Return the changed paths that match a guess, which may start at the runner's folder or the disk's root."""
        known = self._changed.get(guess.rpartition("/")[2], set())
        if guess in known:
            return [guess]
        within = [path for path in known if guess.endswith(f"/{path}")] if re.match("/|[A-Za-z]:/", guess) else []
        return sorted(within, key=len)[-1:] or sorted(path for path in known if path.endswith(f"/{guess}"))

    def _placed(self, guess: str) -> str:
        """Put a Java class under Maven's usual folder, in whichever module has a rule for its package."""
        if not guess.endswith(".java") or "src/" in guess:
            return guess
        for folder in sorted(self._rules.folders, key=lambda folder: (-len(folder), folder)):
            found = re.fullmatch(r"(.*\bsrc/\w*[tT]est/\w+/)(.+)", folder)
            if found and guess.startswith(f"{found[2]}/"):
                return found[1] + guess
        return f"src/test/java/{guess}"


def _guesses(group: str, is_pytest: bool, is_whole: bool) -> list[str]:
    """Return the paths that `group` may stand for, likeliest first. It is an id's part before `::`, or a whole id."""
    if group.startswith("//"):
        return [f"{group[2:].partition(':')[0]}/BUILD".lstrip("/")]
    if re.match(r"[\w-]+(\.[\w-]+)+/[^:]*$", group) and not _FILE.fullmatch(group):
        return ["/".join([*group.split("/")[3:], "package_test.go"])]  # Skip the host, owner and repository.
    if _FILE.fullmatch(group):
        return [group]
    if not _DOTTED.fullmatch(group):
        return []
    # Some tables join the function to its module with a dot.
    module = re.sub(r"((?:^|\.)test_\w+(?:\.[A-Z]\w*)*)\.test\w*$", r"\1", group) if is_whole else group
    python = [pytest_node_id(f"{module}::test").partition("::")[0]]
    outer_class = re.match(r"(?:[^.A-Z][^.]*\.)*[A-Z][^.$]*", group)
    jvm = [f"{outer_class[0].replace('.', '/')}.{ending}" for ending in _JVM_ENDINGS] if outer_class else []
    is_module = is_pytest or re.search(r"(?:^|/)test_[^/]*$|_tests?\.py$", python[0])
    return python + jvm if is_module else jvm + python
