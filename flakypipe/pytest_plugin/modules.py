"""Find what the project's loaded modules import, and which of their objects each piece of code mentions."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from flakypipe.core.outline import Function, Outline, statements_in

# Objects are keyed by identity, which stays the same through imports and aliases.
Objects = dict[tuple[int, str], Any]

_ABSENT = object()
_OF_EVERY_MODULE = {"__builtins__", "__loader__", "__spec__", "__path__", "__name__", "__doc__", "__package__"}
_SHARED_BY_CHANCE = (type(None), bool, int, str, bytes, tuple)


class Module:
    def __init__(self, outline: Outline, namespace: dict[str, Any]) -> None:
        self.outline, self.namespace = outline, namespace
        # These hold the dotted names that the module imports, inside functions too, and their local names.
        self.imported: set[str] = set()
        self._aliases: dict[str, str] = {}
        for node in _statements(outline.tree):
            if isinstance(node, ast.Import):
                self.imported.update(alias.name for alias in node.names)
                for alias in node.names:
                    bound = alias.asname or alias.name.partition(".")[0]
                    self._aliases[bound] = alias.name if alias.asname else bound
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), namespace.get("__package__"))
                    names = {alias.asname or alias.name: f"{base}.{alias.name}" for alias in node.names}
                    self.imported.update(names.values())
                    self._aliases |= names

    def is_import(self, name: str) -> bool:
        return name in self._aliases

    def mentioned(self, nodes: Iterable[ast.AST]) -> Objects:
        """Return the objects that the nodes name. A module that is passed around stands for all that it holds."""
        found: Objects = {}
        for first, *rest in set(map(tuple, _chains(nodes))):
            path = self._aliases.get(first, first).split(".")
            name, value = path[-1], self.namespace.get(first, _ABSENT)
            if value is _ABSENT and first in self._aliases:  # The name is imported inside a function.
                value, rest = sys.modules.get(path[0], _ABSENT), [*path[1:], *rest]
            while rest and _is_module(value):
                value = vars(value).get(name := rest.pop(0), _ABSENT)
            if value is not _ABSENT:
                found |= objects_of(vars(value) if _is_module(value) else {name: value})
        return found


class Project:
    def __init__(self, root: Path, in_project: Callable[[str], str]) -> None:
        self._root, self._in_project = root, in_project
        self.module = cache(self._module)
        self._imports = cache(self._imports_of)

    @cached_property
    def loaded(self) -> dict[str, ModuleType]:
        """Map each path in the project to the first module that was loaded from it."""
        return {path: sys.modules[name] for name, path in reversed(self._paths.items())}

    def with_imports(self, paths: Iterable[str]) -> set[str]:
        return closure(paths, self._imports)

    @cached_property
    def _paths(self) -> dict[str, str]:
        files = ((name, vars(each).get("__file__")) for name, each in list(sys.modules.items()) if _is_module(each))
        return {name: path for name, file in files if isinstance(file, str) and (path := self._in_project(file))}

    def _module(self, path: str) -> Module | None:
        """Parse the file, or return None if it is gone or is not Python."""
        try:
            outline = Outline((self._root / path).read_bytes())
        except (OSError, SyntaxError, ValueError):
            return None
        return Module(outline, vars(self.loaded[path]) if path in self.loaded else {})

    def _imports_of(self, path: str) -> set[str]:
        if not (module := self.module(path)):
            return set()
        names = (name.split(".") for name in (*module.imported, module.namespace.get("__name__", "")))
        with_packages = {".".join(parts[:end]) for parts in names for end in range(1, len(parts) + 1)}
        return {self._paths[name] for name in with_packages if name in self._paths}


def objects_of(namespace: dict[str, Any]) -> Objects:
    """Key a namespace's values by identity. Every True is the same object, so such a value's key includes its name."""
    named = ((name, value) for name, value in list(namespace.items()) if name not in _OF_EVERY_MODULE)
    return {(id(value), name * (type(value) in _SHARED_BY_CHANCE)): value for name, value in named}


def closure(start: Iterable[Any], following: Callable[[Any], Iterable[Any]]) -> set[Any]:
    found = set(start)
    waiting = list(found)
    while waiting:
        new = set(following(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the parts of a statement that run when the statement does: all but the bodies of its functions."""
    yield node
    later = set(map(id, node.body)) if isinstance(node, Function) else ()
    for child in ast.iter_child_nodes(node):
        if id(child) not in later:
            yield from run_at_once(child)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in statements_in(node):
        yield child
        yield from _statements(child)


def _chains(nodes: Iterable[ast.AST]) -> Iterator[list[str]]:
    """Yield each dotted name, such as `a.b.c`, but not its prefix `a.b`. Parents must come before their children."""
    inner: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Name) and node not in inner:
            chain = []
            while isinstance(node, ast.Attribute):
                chain.append(node.attr)
                inner.add(node := node.value)
            if isinstance(node, ast.Name):
                yield [node.id, *reversed(chain)]


def _is_module(value: object) -> bool:
    """The type is compared directly, because `isinstance` would make lazy proxies load."""
    return type(value) is ModuleType
