"""Extend the probe for `diagnose`: set seeds, repeat the last test, and find what each test leaves changed.

Like the probe, this file is copied into the path of the pytest under test. It reports names and never values.
"""

from __future__ import annotations

import os
import random
import sys
import types
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

# With more tests than this, only the project's own modules are watched.
_FEW_TESTS = 8
_MOST_LEAKS, _LONGEST_COMPARED = 10, 1000
_RUNNERS_OWN = ("_pytest", "pytest", "pluggy", "flakypipe", "xdist", "execnet", "coverage", "__main__")
_NO_LEAKS = ("__pycache__", "pytest-of-", os.devnull)
_WRITES = os.O_WRONLY | os.O_RDWR


class Trial:
    def __init__(self, config: pytest.Config, repeats: int, seed: int | None, seed_step: int) -> None:
        self.root, self.repeats, self.seed, self.seed_step = str(config.rootpath), repeats, seed, seed_step
        self.is_repeating = self.watches_all = False
        self.state: dict[str, Any] = {}
        # This holds the earlier size and modification time of each file that the running test has touched.
        self.files: dict[str, tuple[int, int] | None] = {}
        self.reseed()
        sys.addaudithook(self.audit)

    def reseed(self) -> None:
        if self.seed is not None:
            random.seed(self.seed)
            getattr(sys.modules.get("numpy"), "random", random).seed(self.seed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """Repeat the last test. With its parent as the next item, its own fixtures are remade and wider ones stay."""
        self.watches_all = 1 < len(item.session.items) <= _FEW_TESTS
        if nextitem is None and not self.is_repeating:
            self.is_repeating = True
            for _ in range(self.repeats - 1):
                item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
                self.seed = None if self.seed is None else self.seed + self.seed_step
                if type(item) is pytest.Function and item.cls:
                    # pytest keeps the class's instance, so the next repeat would see what this one left on it.
                    vars(item).pop("_instance", None)
                    vars(item)["_obj"] = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self.state, self.files = self.state or self.current_state(), {}
        self.reseed()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.when == "teardown":
            before, self.state = self.state, self.current_state()
            # A module that the test imported first has nothing to be compared with.
            names = before.keys() | {
                name
                for name in self.state
                if name.startswith("the ") or (_owner(name) in before and name not in sys.modules)
            }
            leaks = [name for name in sorted(names) if before.get(name) != self.state.get(name)]
            leaks = [name for name in leaks if _owner(name) not in leaks]
            files = [path for path, stamp in list(self.files.items()) if stamp != _stamp(path)]
            leaks += [f"the file {path.removeprefix(self.root + os.sep)}" for path in files]
            report.flakypipe_leaks = leaks[:_MOST_LEAKS]

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_write = event == "open" and arguments[2] & _WRITES
        if is_write or event in ("os.remove", "os.mkdir", "os.rename", "os.rmdir"):
            for each in arguments[: 1 + (event == "os.rename")]:
                with suppress(TypeError, OSError):
                    path = os.path.abspath(os.fsdecode(each))  # noqa: PTH100
                    if not any(part in path.removeprefix(self.root) for part in _NO_LEAKS):
                        self.files.setdefault(path, _stamp(path))

    def current_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {f"the environment variable {name}": value for name, value in os.environ.items()}
        state.pop("the environment variable PYTEST_CURRENT_TEST", None)
        state |= {"the working directory": _stamp(".", by_identity=True), "sys.path": list(sys.path)}
        for name, module in list(sys.modules.items()):
            attributes = getattr(module, "__dict__", {})
            file = str(attributes.get("__file__"))
            is_own = file.startswith(self.root) and "-packages" not in file
            state[name] = id(module)
            if is_own or (self.watches_all and not name.startswith(_RUNNERS_OWN)):
                _add_attributes(state, name, attributes, is_own=is_own)
        return state


def _add_attributes(state: dict[str, Any], owner: str, attributes: Any, *, is_own: bool, depth: int = 0) -> None:
    """Add the attributes to `state`. In a library only replaced values count, as its containers are mostly caches."""
    for name, value in list(attributes.items()):
        kind, key = type(value), f"{owner}.{name}"
        is_hidden = str(name).startswith(("__", "@") if is_own else ("_", "last_", "std", "tempdir"))
        if is_hidden or issubclass(kind, types.ModuleType):
            continue
        state[key] = _summary(value) if is_own else id(value)
        if is_own and not depth and kind is not types.FunctionType:
            with suppress(Exception):
                if (value if issubclass(kind, type) else kind).__module__ == owner:
                    _add_attributes(state, key, vars(value), is_own=True, depth=1)


def _summary(value: Any) -> Any:
    """Return a comparable summary of the value. No project code is called, so that looking changes nothing."""
    if type(value) in (str, bytes, int, bool):
        return value
    for kind in (dict, list, set):
        if issubclass(type(value), kind):
            size = kind.__len__(value)
            members = dict.values(value) if kind is dict else kind.__iter__(value)
            return size, size < _LONGEST_COMPARED and list(map(id, members))
    return id(value)


def _owner(name: str) -> str:
    return name.rpartition(".")[0]


def _stamp(path: str, *, by_identity: bool = False) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        found = Path(path).stat()
        return (found.st_dev, found.st_ino) if by_identity else (found.st_size, found.st_mtime_ns)
    return None
