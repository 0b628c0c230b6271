"""go test: a script for `-exec`, since one `-skip` would apply to every package that has a test of that name."""

import shlex
from itertools import accumulate

from flakypipe.ci.select.result import Pick, Selection, Skip, as_lines, grouped, runners_like, skipped_units
from flakypipe.core.identity import split_id

# Linux limits one argument to 128 KiB. The tests that do not fit run.
_LONGEST_ARGUMENT = 120_000

_START = """\
#!/bin/sh
# Made by flakypipe select. Use: go test -exec "sh $PWD/FILE" ./...
binary=$1
shift
case $(go list -find . 2>/dev/null) in
"""
_END = """\
esac
exec "$binary" "$@"
"""


def go_script(selection: Selection) -> str:
    packages = grouped(skipped_units(selection, runners_like("go"), _top_level_test))
    return _START + as_lines(_branch(package, names) for package, names in packages.items()) + _END


def _branch(package: str, names: list[str]) -> str:
    lengths = accumulate(len(name.encode()) + 1 for name in names)
    fitting = "|".join(name for name, length in zip(names, lengths, strict=True) if length <= _LONGEST_ARGUMENT)
    return f"""({shlex.quote(package)}) set -- {shlex.quote(f"-test.skip=^({fitting})$")} "$@" ;;"""


def _top_level_test(test: Pick | Skip) -> list[tuple[str, str]]:
    """Subtests share their parent's setup, and often its state, so they run or are skipped together."""
    package, name = split_id(test.test_id)
    function = name.partition("/")[0]
    return [(package, function)] if package and package.isprintable() and function.isidentifier() else []
