"""Work out what each test used from the segments of a session."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from flakypipe.core.outline import TOP_LEVEL
from flakypipe.pytest_plugin.leftovers import Leftovers, Use
from flakypipe.pytest_plugin.modules import Project
from flakypipe.pytest_plugin.tracing import Segment, Tracer

_CONFTEST = "conftest.py"


class SharedFixture(NamedTuple):
    """A shared fixture is set up once for several tests."""

    name: str
    # The scope is the prefix of the node ids of the tests that can see the fixture.
    scope: str


class Uses:
    """An instance assigns each segment to its owners: tests, shared fixtures, a collected file, or else every test."""

    def __init__(self, tracer: Tracer) -> None:
        self._root, self._project = tracer.root, Project(tracer.root, tracer.in_project)
        self._leftovers = Leftovers(self._project)
        self._owned: dict[Hashable, set[Use]] = defaultdict(set)
        # The lines are keyed by owner, and then by path.
        self._lines: dict[Hashable, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._at_import: dict[str, set[Use]] = defaultdict(set)
        self._imported_by_tests: set[str] = set()
        self._opaque = {owner for segment in tracer.segments if segment.is_opaque for owner in segment.owners}
        for segment in tracer.segments:
            self._assign_to_owners(segment)
        for path, used in self._at_import.items():
            self._leftovers.note_import(path, used)

        self._fixtures: dict[str, list[SharedFixture]] = defaultdict(list)
        for owner in (owner for owner in self._owned if isinstance(owner, SharedFixture)):
            self._fixtures[owner.name].append(owner)
        self._conftests = {path for path in self._at_import if Path(path).name == _CONFTEST}
        collected = {tracer.in_project(str(owner)) for owner in self._owned if isinstance(owner, Path)}
        # A module that no import statement leads to was loaded by name, like settings or plugins. Any test may need it.
        self._by_name = self._project.loaded.keys() - self._project.with_imports(collected | self._conftests)

    def of_test(self, item: pytest.Item, path: str, fixture_names: set[str]) -> set[Use] | None:
        """Return what the test used, or None if some of its code ran where it could not be traced."""
        fixtures = (each for name in fixture_names for each in self._fixtures[name])
        owners = [item, *(each for each in fixtures if item.nodeid.startswith(each.scope))]
        if not self._opaque.isdisjoint(owners):
            return None
        used = {use for owner in (*owners, item.path, None) for use in self._owned[owner]}
        if not isinstance(item, pytest.Function):  # A doctest, for example, may mention anything in its file.
            used |= {(path, ""), (path, TOP_LEVEL)}
        return {(path, TOP_LEVEL), *self._leftovers.with_inherited(used)}

    def lines_of(self, item: pytest.Item) -> Counter[Use]:
        """Count the lines of each function that the test itself ran."""
        return Counter(use for path, lines in self._lines[item].items() for use in self._uses_at(path, lines))

    def of_file(self, path: str, used: set[Use]) -> tuple[set[Use], set[Use]]:
        """Return the modules that a file's tests import, and the code that those imports ran for its side effects."""
        above = (each for each in self._conftests if path.startswith(each.removesuffix(_CONFTEST)))
        ran = {each for each, symbol in used if symbol}
        # No test can rely on a side effect of a module that only another test imports.
        needed = self._project.with_imports([*above, *ran, *(self._by_name - self._imported_by_tests)])
        imported = needed | self._project.with_imports(self._by_name)
        return {(each, TOP_LEVEL) for each in imported}, self._leftovers.side_effects_of(needed)

    def _assign_to_owners(self, segment: Segment) -> None:
        used = set(self._used_in(segment))
        self._leftovers.note_run(used)
        is_testing = any(not isinstance(owner, Path) for owner in segment.owners)
        if segment.imports:
            importing = {segment.imports, *(path for path, symbol in used if symbol == TOP_LEVEL)}
            used = {use for use in used if use[1] != TOP_LEVEL}
            self._imported_by_tests.update([segment.imports] * is_testing)
            # After an import ends, its segment goes on with the rest of the importing test or module.
            called = {path: self._leftovers.called_by((path, TOP_LEVEL), used) for path in importing}
            unclaimed = set() if is_testing else used.difference(*called.values())
            for path in importing:
                self._at_import[path] |= called[path] | unclaimed
            if not is_testing and all(Path(path).name != _CONFTEST for path in importing):
                used = set()
        for owner in segment.owners or [None]:
            self._owned[owner] |= used
            for path, lines in segment.lines.items():
                self._lines[owner][path] |= lines

    def _used_in(self, segment: Segment) -> Iterator[Use]:
        for path, lines in segment.lines.items():
            yield from self._uses_at(path, lines)
        yield from ((path, "") for path in segment.files_read if (self._root / path).is_file())

    def _uses_at(self, path: str, lines: set[int]) -> list[Use]:
        """Return one use for each line, or one for the whole file if it cannot be parsed."""
        if module := self._project.module(path):
            symbols = module.outline.symbol_at
            return [(path, symbols.get(line, TOP_LEVEL)) for line in lines]
        return [(path, "")] * (self._root / path).is_file()
