"""Read dependencies from the output of `go list -json`, and from LCOV with a name for each test."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from flakypipe.errors import InputError
from flakypipe.readers.content import Content
from flakypipe.readers.tabular import table_in
from flakypipe.tables.inputs import DEPENDENCIES

_GO_FILES = ("Go", "Cgo", "C", "CXX", "M", "H", "F", "S", "Swig", "SwigCXX", "Syso", "Embed")
_HEADING = re.compile(rb"test.?id", re.IGNORECASE)


def is_dependency_table(file: Path) -> bool:
    try:
        content = Content.of(file)
    except (OSError, InputError):
        return False
    may_be = content.head.startswith(b"PAR1") or _HEADING.search(content.head.replace(b"\0", b""))
    return bool(may_be) and table_in(content) is DEPENDENCIES


def read_dependencies(text: str, in_repository: Callable[[Path], str]) -> set[tuple[str, str]]:
    """Return pairs of a test or group and a path. `in_repository` gives a file's repository path, or "" if outside."""
    if text.lstrip().startswith("{"):
        pairs = _of_go(text)
    else:
        lines = [line.strip() for line in text.rstrip().splitlines()]
        if not any(line.startswith("SF:") for line in lines):
            raise InputError("It is neither LCOV nor the output of `go list -deps -test -json`.")
        pairs = _of_lcov(lines)
    found = {(name, path) for name, file in pairs if (path := in_repository(file))}
    if not found:
        raise InputError("It names no test that used a file of this repository.")
    return found


def _of_lcov(lines: list[str]) -> Iterator[tuple[str, Path]]:
    name = file = ""
    for line in lines:
        kind, _, value = line.partition(":")
        if kind == "TN":
            name = value.strip()
        elif kind == "SF":
            if not name:
                raise InputError("A file in it has no TN: line before it, so it is not known which test used it.")
            file = value.strip().replace("\\", "/")
        elif kind == "DA" and file and value.split(",")[1:2] != ["0"]:
            yield name, Path(file)
            file = ""
    if not lines[-1].endswith("end_of_record"):
        raise InputError("It is cut short: it does not end with end_of_record.")


def _of_go(text: str) -> Iterator[tuple[str, Path]]:
    """Yield each package with each file that its tests use, from the dependencies of the program PACKAGE.test."""
    packages = {package.get("ImportPath", ""): package for package in _json_objects(text)}
    programs = {name: each for name, each in packages.items() if name.endswith(".test") and each.get("Name") == "main"}
    if not programs or any(name not in packages for each in programs.values() for name in each.get("Deps", ())):
        raise InputError("It lacks the tests or what they import. Write it with `go list -deps -test -json ./...`.")
    for name, program in programs.items():
        files = [
            Path(packages[used].get("Dir", ""), file)
            for used in program.get("Deps", ())
            for kind in _GO_FILES
            for file in packages[used].get(f"{kind}Files", ())
            if not packages[used].get("Standard")
        ]
        data = (file for file in Path(program.get("Dir", ""), "testdata").rglob("*") if file.is_file())
        yield from ((name.removesuffix(".test"), file) for file in (*files, *data))


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    decoder, end = json.JSONDecoder(), 0
    while (start := text.find("{", end)) >= 0:
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise InputError("Its JSON is damaged or cut short.") from None
        yield value
