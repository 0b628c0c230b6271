"""cargo-nextest: a tool configuration file, since a filter on the command line is limited to 128 KiB."""

import json
import re
from collections.abc import Collection

from flakypipe.ci.select.result import Pick, Selection, Skip, as_lines, grouped, runners_like, skipped_units
from flakypipe.core.identity import split_nextest_id

_BINARY = re.compile(r"[\w-]+(?:::[\w/-]+)?")
_NAME = re.compile(r"[\w:#]+")


def nextest_config(selection: Selection) -> str:
    lines = ['# Made by flakypipe select. Use: cargo nextest run --tool-config-file "flakypipe:$PWD/FILE"']
    if binaries := grouped(skipped_units(selection, runners_like("nextest"), _test)):
        known = {*binaries, *(binary for test in selection.picks for binary, _ in _test(test))}
        skipped = [
            f"({_only(binary, known)} & {_any([f'test(={name})' for name in names])})"
            for binary, names in binaries.items()
        ]
        # nextest ignores a tool's default-filter unless it is in an override.
        lines += ["[[profile.default.overrides]]", 'platform = "cfg(all())"']
        lines.append(f"default-filter = {json.dumps(f'not {_any(skipped)}', ensure_ascii=False)}")
    return as_lines(lines)


def _only(binary: str, known: Collection[str]) -> str:
    """nextest refuses a `binary_id` that matches nothing, so a change that deletes a binary would break a plain one.

    Naming all the others fails only if this one is all that is left. One that could be left alone goes by its kind.
    """
    package, _, target = binary.partition("::")
    if all(other.partition("::")[0] == package for other in known):
        if not target:
            return "(kind(lib) | kind(proc-macro))"
        if [other for other in known if "::bin/" in other] == [binary]:
            return "kind(bin)"
    differences = [f".{{{index}}}[^{character}].*" for index, character in enumerate(binary)]
    others = "|".join([f".{{0,{len(binary) - 1}}}", f".{{{len(binary)}}}.+", *differences])
    return "(not binary_id(/^({})$/))".format(others.replace("/", r"\/"))


def _any(sets: list[str]) -> str:
    """A balanced tree, since nextest walks it by recursion."""
    half = len(sets) // 2
    return f"({_any(sets[:half])} | {_any(sets[half:])})" if half else sets[0]


def _test(test: Pick | Skip) -> list[tuple[str, str]]:
    binary, name = split_nextest_id(test.test_id)
    return [(binary, name)] if _BINARY.fullmatch(binary) and _NAME.fullmatch(name) else []
