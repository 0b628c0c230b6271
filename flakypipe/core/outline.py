"""List the functions of a Python file. The recorder names them, and `select` finds which of them a change edits."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

# This symbol stands for all code outside function bodies: imports, constants, classes, signatures and decorators.
TOP_LEVEL = "<module>"

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Outline:
    def __init__(self, source: bytes) -> None:
        """Raise SyntaxError or ValueError if the source is not Python."""
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(source)
        self.lines = source.splitlines()
        # Functions are keyed by dotted name, outer ones first. A repeated name, as of a property's setter, is `name#2`.
        self.functions: dict[str, Function] = {}
        seen: Counter[str] = Counter()
        for name, function in _functions(self.tree, ""):
            seen[name] += 1
            self.functions[f"{name}#{seen[name]}" if seen[name] > 1 else name] = function

    @cached_property
    def symbol_at(self) -> dict[int, str]:
        """Map each line of a function's body to the innermost function that holds the line."""
        return {line: name for name, function in self.functions.items() for line in _body_lines(function)}


def name_of(symbol: str) -> str:
    return symbol.partition("#")[0]


def changed_symbols(old: Outline, new: Outline) -> set[str]:
    """Return the symbols of `old` whose code differs, ignoring comments and layout. Neither outline can be reused."""

    def text(outline: Outline, name: str) -> list[bytes]:
        function = outline.functions.get(name)
        return [outline.lines[line - 1] for line in _body_lines(function)] if function else []

    reworded = [name for name in old.functions if text(old, name) != text(new, name)]
    before, after = _code(old, reworded), _code(new, reworded)
    return {name for name in before if before[name] != after[name]}


def statements_in(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the statements directly inside the node. Skipping expressions makes a walk many times quicker."""
    return (child for block in _BLOCKS for child in getattr(node, block, ()))


def _code(outline: Outline, names: list[str]) -> dict[str, list[str]]:
    bodies: dict[str, list[ast.AST]] = {TOP_LEVEL: [outline.tree]}
    for name, function in outline.functions.items():
        bodies[name], function.body = list(function.body), []
    return {name: list(map(ast.dump, bodies.get(name, ()))) for name in (TOP_LEVEL, *names)}


def _body_lines(function: Function) -> range:
    first = function.body[0]
    start = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
    return range(start, (function.end_lineno or start) + 1)


def _functions(node: ast.AST, prefix: str) -> Iterator[tuple[str, Function]]:
    for child in statements_in(node):
        if isinstance(child, Function):
            yield prefix + child.name, child
        yield from _functions(child, f"{prefix}{child.name}." if isinstance(child, Function | ast.ClassDef) else prefix)
