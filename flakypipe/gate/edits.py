"""Whether a change edits a test. Many reports name no file, so the id is read for clues, and a near match counts."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from flakypipe.model.identity import TITLE_SEPARATOR, split_id, split_nextest_id

_PROSE = (".md", ".rst", ".txt", ".adoc")


def editing_path(test_id: str, file: str, paths: Sequence[str]) -> str | None:
    group = split_id(test_id)[0]
    files = [_plain(name) for name in (file, group.partition(TITLE_SEPARATOR)[0]) if name]
    for path in map(_plain, paths):
        if any(_share_a_tail(path, name) for name in files) or _is_named_in(test_id, PurePosixPath(path)):
            return path
    return None


def _plain(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _share_a_tail(one: str, other: str) -> bool:
    """Reports name files from a subproject, or from the root of the disk."""
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


def _is_named_in(test_id: str, path: PurePosixPath) -> bool:
    group = split_id(test_id)[0]
    if path.suffix in _PROSE:
        return False
    if test_id.startswith("//"):
        # Only Bazel knows a target's sources, so anything in its package counts.
        package = test_id[2:].partition(":")[0]
        return path.is_relative_to(package) if package else not path.parent.name
    if path.name.endswith("_test.go"):
        # A module's own folder need not be named like the module.
        return path.parent.name in ("", posixpath.basename(group)) or bool(re.search(r"/v\d+$", group))
    if path.suffix == ".rs":
        return _holds_rust_test(test_id, path)
    # An id from a table may join the function to its module with a dot.
    groups = [group] if group != test_id else [group, group.partition("[")[0].rpartition(".")[0]]
    return any(_holds_class_or_module(each, path) for each in groups)


def _holds_rust_test(test_id: str, path: PurePosixPath) -> bool:
    binary, name = split_nextest_id(test_id)
    modules = [module for module in name.split("::")[:-1] if module not in ("test", "tests")]
    if path.stem in ("lib", "main") and not modules:
        return True
    module = path.parent.name if path.stem in ("mod", "main", "test", "tests") else path.stem
    return module in (*modules, re.split("::|/", binary)[-1]) or (module == "src" and not modules)


def _holds_class_or_module(group: str, path: PurePosixPath) -> bool:
    parts = re.split(r"[./\\$+]", group)
    classes = []
    while parts and parts[-1][:1].isupper():
        classes.append(parts.pop().replace("_", "").lower())
    # CartTest may be in CartTest.java or cart_test.cc. In Python, the id names the module too.
    if path.name.partition(".")[0].replace("_", "").lower() in classes:
        return True
    return bool(parts) and _share_a_tail(
        "/".join(parts), f"{path.parent}/{path.stem}".removeprefix("./").replace(".", "/")
    )
