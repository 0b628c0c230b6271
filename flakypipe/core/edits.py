"""Decide whether a change edits a test. Many reports name no file, so the id gives clues, and a near match counts.

Paths and tests are both reduced to keys, and a shared key means an edit. This lets `select` check every test.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import accumulate, chain

from flakypipe.core.identity import SEPARATOR, TITLE_SEPARATOR, split_nextest_id

Key = tuple[str, str]

_PROSE = re.compile(
    r"(?i)\.(?:md|markdown|rst|adoc)$|(?:^|/)(?:readme|licen[cs]e|changelog|authors|notice)(?:\.txt)?$"
    r"|(?:^|/)docs?/.*\.(?:txt|png|jpe?g|gif|svg)$"
)
_LOCK_FILE = re.compile(r"(?:[.-]lock(?:file|\.\w+)?|(?:^|/)go\.sum)$")
_TEST_DATA = re.compile(r"(?i)(?:^|/|_)(?:tests?|specs?|testdata|fixtures?|snapshots?)(?:__)?/")


class Edits:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: dict[Key, list[str]] = {}
        for path in filter(None, map(plain_path, paths)):
            for key in _keys_of_path(path):
                self._paths.setdefault(key, []).append(path)
        self._has_rust = any(kind == "rust" for kind, _ in self._paths)
        self._of_group = lru_cache(maxsize=None)(self._editing_group)

    def editing_path(self, test_id: str, file: str = "") -> str | None:
        found = self._of_group(*_group_of(test_id), file)
        return found or (self._first(_keys_of_rust_test(test_id)) if self._has_rust else None)

    def editing_paths(self, test_id: str, file: str) -> set[str]:
        keys = chain(_keys_of_group(*_group_of(test_id), file), _keys_of_rust_test(test_id))
        return {path for key in keys for path in self._paths.get(key, ())}

    @cached_property
    def _mention(self) -> re.Pattern[str]:
        """Match the names that a test must mention to share a key. Checking these first is several times quicker."""
        names = {posixpath.basename(name).partition(".")[0] for kind, name in self._paths if kind != "bazel"}
        return re.compile("|".join(["^//", *(re.escape(_squeezed(name)) for name in names)]))

    def _editing_group(self, group: str, has_name: bool, file: str) -> str | None:
        is_mentioned = self._mention.search(_squeezed(f"{group} {file}"))
        return self._first(_keys_of_group(group, has_name, file)) if is_mentioned else None

    def _first(self, keys: Iterable[Key]) -> str | None:
        return next((self._paths[key][-1] for key in keys if key in self._paths), None)


def _group_of(test_id: str) -> tuple[str, bool]:
    """Return the start of an id, and whether a name follows."""
    group, separator, _ = test_id.partition(SEPARATOR)
    return group.partition(TITLE_SEPARATOR)[0], bool(separator)


def plain_path(path: str) -> str:
    """Return the path as git spells it."""
    return posixpath.normpath(path.replace("\\", "/")) if path else ""


def is_prose(path: str) -> bool:
    """Say whether the file is documentation. A page in a folder of tests is not, because a test may read it."""
    is_page = _PROSE.search(path) and not posixpath.basename(path).startswith(("requirements", "constraints", "CMake"))
    return bool(is_page and not _TEST_DATA.search(path))


def weight_of(path: str) -> float:
    """Return the risk of a change to the file, relative to a change to a source file."""
    return 0.03 if is_prose(path) or _LOCK_FILE.search(path) else 0.1 if _TEST_DATA.search(path) else 1


def tails(path: str) -> list[str]:
    """Return the path and each shorter ending of it: `a/b/c`, `b/c` and `c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _keys_of_path(text: str) -> Iterator[Key]:
    folder, name = posixpath.split(text)
    (stem, suffix), package = posixpath.splitext(name), posixpath.basename(folder)
    yield from _ends("file", text, is_path=True)
    if _PROSE.search(text):
        return
    yield from (("bazel", each) for each in accumulate((folder or ".").split("/"), "{}/{}".format))
    if name.endswith("_test.go"):
        yield from (("go", package), ("go", "/"))
    elif suffix == ".go":
        return  # A package often has a file of its own name, and that file holds no tests.
    elif suffix == ".rs":
        yield "rust", package if stem in ("mod", "main", "test", "tests") else stem
        if stem in ("lib", "main"):
            yield "rust", "src"
    else:
        # CartTest may be in CartTest.java, cart_test.cc or cart_unittest.cc.
        yield "class", _squeezed(name.partition(".")[0])
        yield from _ends("module", posixpath.join(folder, stem).replace(".", "/"), is_path=True)


def _keys_of_group(group: str, has_name: bool, file: str) -> Iterator[Key]:
    for name in filter(None, (file, group)):
        yield from _ends("file", plain_path(name))
    if group.startswith("//"):
        # Only Bazel knows a target's sources, so anything in its package counts.
        yield "bazel", group[2:].partition(":")[0] or "."
        return
    # A Go module's own folder need not be named like the module.
    yield from (("go", posixpath.basename(group)), ("go", ""))
    if re.search(r"/v\d+$", group):
        yield "go", "/"
    # An id from a table may join the function to its module with a dot.
    for each in [group] if has_name else [group, group.partition("[")[0].rpartition(".")[0]]:
        parts = re.split(r"[./\\$+]", each)
        while parts and parts[-1][:1].isupper():
            yield "class", _squeezed(parts.pop())
        if any(parts):
            yield from _ends("module", "/".join(parts))


def _keys_of_rust_test(test_id: str) -> Iterator[Key]:
    binary, name = split_nextest_id(test_id)
    if not name:
        return
    modules = [module for module in name.split("::")[:-1] if module not in ("test", "tests")]
    yield from (("rust", module) for module in (*(modules or ["src"]), re.split("::|/", binary)[-1]))


def _ends(kind: str, name: str, *, is_path: bool = False) -> Iterator[Key]:
    """Yield keys that match if either name ends the other: reports give paths from a subproject or the disk's root."""
    own, other = (f"changed {kind}", kind) if is_path else (kind, f"changed {kind}")
    yield own, name
    yield from ((other, tail) for tail in tails(name))


def _squeezed(name: str) -> str:
    return name.replace("_", "").lower().replace("unittest", "test")
