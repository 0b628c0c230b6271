"""cargo-nextest: a tool configuration file, since a filter on the command line is limited to 128 KiB."""

import json
import re

from flakypipe.model.identity import split_nextest_id
from flakypipe.selection.result import Pick, Selection, Skip
from flakypipe.selection.runners.skips import as_lines, grouped, runners_like, skipped_units

_NAME = re.compile(r"[\w:/.#-]+")


def nextest_config(selection: Selection) -> str:
    binaries = grouped(skipped_units(selection, runners_like("nextest"), _test))
    skipped = [
        f"(binary_id(={binary}) & {_any([f'test(={name})' for name in names])})" for binary, names in binaries.items()
    ]
    return as_lines(
        [
            '# Made by flakypipe select. Use: cargo nextest run --tool-config-file "flakypipe:$PWD/FILE"',
            "[profile.default]",
            f"default-filter = {json.dumps(f'not {_any(skipped)}' if skipped else 'all()', ensure_ascii=False)}",
        ]
    )


def _any(sets: list[str]) -> str:
    """A balanced tree: nextest evaluates by recursion, and a long chain would overflow its stack."""
    half = len(sets) // 2
    return f"({_any(sets[:half])} | {_any(sets[half:])})" if half else sets[0]


def _test(test: Pick | Skip) -> list[tuple[str, str]]:
    binary, name = split_nextest_id(test.test_id)
    return [(binary, name)] if _NAME.fullmatch(binary) and _NAME.fullmatch(name) else []
