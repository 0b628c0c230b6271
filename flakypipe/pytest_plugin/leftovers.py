"""Track code that ran once, at import or to fill a cache, and left something behind for later tests.

Counting such code for every test that imports it would tie each test to nearly everything. So it counts for the tests
whose code mentions an object that it made or changed.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from flakypipe.core.outline import TOP_LEVEL, Function, name_of
from flakypipe.pytest_plugin.modules import Module, Objects, Project, closure, objects_of, run_at_once

# A use is a path and a symbol in that file. An empty symbol stands for the whole file.
Use = tuple[str, str]

_RUN_NO_PROJECT_CODE = {"property", "staticmethod", "classmethod", "object"}
_BIND_BY_NAME = {"globals", "locals", "vars", "setattr", "exec"}
_CACHING = re.compile("cache|memo", re.IGNORECASE)
_READING = re.compile("open|read|load|parse", re.IGNORECASE)
_NO_STATE = ("typing", "logging", "_pytest.mark.structures")
_UNCHANGING = (type, ModuleType, str, bytes, int, float, tuple, frozenset, re.Pattern, type(None))


class Leftovers:
    """An instance finds the earlier code that a use relies on. Note every import and every run before querying it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        # These map each object to the uses, and to the other objects, that helped to make it.
        self._made_by: dict[Hashable, set[Use]] = defaultdict(set)
        self._made_from: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._cached_by: dict[Use, set[Use]] = {}
        self._seen: set[Use] = set()
        self._nodes, self._names = cache(self._nodes_of), cache(self._names_in)
        self._mentions, self._inherited = cache(self._mentions_of), cache(self._inherited_by)
        # This maps each module to the code that it ran for an effect outside the project.
        self._side_effects: dict[str, set[Use]] = {}

    def note_import(self, path: str, used: set[Use]) -> None:
        used = {use for use in used if use[1] != TOP_LEVEL}
        if not (module := self._project.module(path)) or not module.namespace:
            self._side_effects[path] = used
            return
        for each in (each for use in used for each in self._changed_by(use)):
            self._made_by[each] |= used
        for statement in module.outline.tree.body:
            parts = list(run_at_once(statement))
            mentioned, made = module.mentioned(parts), _bound_by(statement, parts, module)
            if any(map(_is_bare_call, parts)):
                made |= {key: value for key, value in mentioned.items() if _may_change(value)}
                acting = (self.called_by(use, used) for use in used if self._acts_on_a_module(use))
                self._side_effects[path] = self._side_effects.get(path) or set[Use]().union(*acting)
            for each in made:
                self._made_from[each].update(mentioned)
                self._made_by[each] |= used if any(_runs_code(part, module) for part in parts) else set()

    def note_run(self, used: set[Use]) -> None:
        """Note the functions that cache a result, because such a function does its work only on the first call."""
        for keeper in used - self._seen:
            is_decorated = any(map(_has_caching_decorator, self._functions(keeper)))
            if is_decorated or (keeper[1] != TOP_LEVEL and any(map(_stores_for_all, self._nodes(keeper)))):
                self._cached_by[keeper] = self.called_by(keeper, used)
            # A caching decorator answers later calls without running the function at all.
            for each in self._enclosing_object(keeper) if is_decorated else ():
                self._made_by[each].add(keeper)
        self._seen |= used

    def called_by(self, caller: Use, among: set[Use]) -> set[Use]:
        """Return the caller and the uses in `among` that it calls, directly or not, judging by names alone."""

        def following(use: Use) -> Iterator[Use]:
            names = self._names(use)
            is_reading = any(map(_READING.search, names))
            for path, symbol in among:
                outer, _, inner = name_of(symbol).partition(".")
                is_method = inner in names and not self._functions((path, outer))
                if (
                    outer in names
                    or is_method
                    or (path, outer) == (use[0], name_of(use[1]))
                    or (is_reading and not symbol)
                ):
                    yield path, symbol

        return closure([caller], following)

    def side_effects_of(self, paths: Iterable[str]) -> set[Use]:
        return self.with_inherited({use for path in paths for use in self._side_effects.get(path, ())})

    def with_inherited(self, used: set[Use]) -> set[Use]:
        return used.union(*map(self._inherited, used))

    def _inherited_by(self, use: Use) -> set[Use]:
        return closure([use], self._next_inherited)

    def _next_inherited(self, use: Use) -> set[Use]:
        objects = closure(self._mentions(use), lambda each: self._made_from.get(each, ()))
        return self._cached_by.get(use, set()).union(*(self._made_by.get(each, ()) for each in objects))

    def _mentions_of(self, use: Use) -> Objects:
        if not use[1] or not (module := self._project.module(use[0])):
            return {}
        if use[1] == TOP_LEVEL:  # A top-level lambda or a doctest has run.
            return objects_of(module.namespace)
        return module.mentioned(self._nodes(use)) | self._enclosing_object(use)

    def _enclosing_object(self, use: Use) -> Objects:
        """Return the class or decorated function that the use is part of."""
        module = self._project.module(use[0])
        return module.mentioned([ast.Name(name_of(use[1]).partition(".")[0])]) if module else {}

    def _changed_by(self, use: Use) -> Iterator[Hashable]:
        yield from (key for key, value in self._mentions(use).items() if _may_change(value))
        yield from self._enclosing_object(use) if "cls" in self._names(use) else ()

    def _acts_on_a_module(self, use: Use) -> bool:
        """Say whether the use changes what a library does, as `os.environ[name] = ...` or `simplefilter` can."""
        module = self._project.module(use[0]) if use[1] else None
        acts = (node for node in self._nodes(use) if _is_bare_call(node) or _is_store(node))
        roots = (_root_of(node) for node in acts if not isinstance(node, ast.Name))
        return bool(module and any(map(module.is_import, roots)))

    def _functions(self, use: Use) -> list[Function]:
        module = self._project.module(use[0]) if use[1] else None
        return [module.outline.functions[use[1]]] if module and use[1] in module.outline.functions else []

    def _nodes_of(self, use: Use) -> list[ast.AST]:
        if use[1] == TOP_LEVEL and (module := self._project.module(use[0])):
            return list(run_at_once(module.outline.tree))
        return [node for function in self._functions(use) for node in ast.walk(function)]

    def _names_in(self, use: Use) -> set[str]:
        names = (node.id if isinstance(node, ast.Name) else getattr(node, "attr", "") for node in self._nodes(use))
        return set(filter(None, names))


def _bound_by(statement: ast.stmt, parts: list[ast.AST], module: Module) -> Objects:
    if isinstance(statement, Function | ast.ClassDef):
        return module.mentioned([ast.Name(statement.name)])
    if any(getattr(part, "id", "") in _BIND_BY_NAME for part in parts):
        bound = objects_of({name: value for name, value in module.namespace.items() if not module.is_import(name)})
    else:
        defined = [part.name for part in parts if isinstance(part, Function | ast.ClassDef)]
        bound = module.mentioned(map(ast.Name, [*defined, *map(_root_of, filter(_is_store, parts))]))
    return {key: value for key, value in bound.items() if type(value) is not BuiltinFunctionType}


def _is_bare_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)


def _is_store(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _root_of(node: ast.AST) -> str:
    """Return the name that an expression such as `a.b[c].d()` starts with."""
    while isinstance(node, ast.Expr | ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _runs_code(node: ast.AST, module: Module) -> bool:
    """Say whether the node may run project code. Decorators, base classes and operators do so without a call."""
    if isinstance(node, Function) and all(_is_standard(each, module) for each in node.decorator_list):
        return False
    implicit = (*getattr(node, "decorator_list", ()), *getattr(node, "bases", ()), *getattr(node, "keywords", ()))
    is_explicit = isinstance(node, ast.Call | ast.BinOp | ast.With)
    return is_explicit or any(getattr(each, "id", "") not in _RUN_NO_PROJECT_CODE for each in implicit)


def _is_standard(name: ast.expr, module: Module) -> bool:
    found = list(module.mentioned([name]).values())
    homes = [each.__module__ or "" for each in found if type(each) in (FunctionType, type)]
    return len(found) == len(homes) == 1 and homes[0].partition(".")[0] in sys.stdlib_module_names


def _may_change(value: Any) -> bool:
    kind = type(value)
    is_function = callable(value) and kind.__module__ == "builtins"
    return not (is_function or issubclass(kind, _UNCHANGING) or kind.__module__ in _NO_STATE)


def _has_caching_decorator(function: Function) -> bool:
    return any(_CACHING.search(ast.unparse(getattr(each, "func", each))) for each in function.decorator_list)


def _stores_for_all(node: ast.AST) -> bool:
    """Say whether the node stores shared state, as in `global known`, `cls.instance = ...` or `_CACHE[key] = ...`."""
    if isinstance(node, ast.Attribute | ast.Subscript) and _is_store(node):
        holder = getattr(node.value, "id", "")
        return holder == "cls" or holder.isupper() or bool(_CACHING.search(holder))
    return isinstance(node, ast.Global)
