"""Read the lists that `flakypipe select` takes, and print its output."""

import json
import re
import sys
from typing import BinaryIO

from flakypipe.ci.select.result import Selection
from flakypipe.cli.output import print_rows
from flakypipe.core.text import decode
from flakypipe.runners import RUNNER_FORMATS

JSON_VERSION = 1

_COLUMNS = ("test_id", "variant", "reason", "p_transition", "expected_duration_s")
_QUOTED_BY_GIT = re.compile(r'"(?:[^"\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*"')


def read_list(file: BinaryIO) -> list[str]:
    """Read a list with one entry per line, or with entries separated by NUL as `git diff -z` writes them."""
    text = decode(file.read() or b"\n")
    return [entry for line in re.split("[\0\r\n]", text) if (entry := line.strip())]


def unquoted(path: str) -> str:
    """Undo the quoting that git, without -z, applies to a path with unusual characters."""
    if not _QUOTED_BY_GIT.fullmatch(path):
        return path
    return path[1:-1].encode(errors="replace").decode("unicode_escape").encode("latin-1").decode(errors="replace")


def print_selection(selection: Selection, output_format: str) -> None:
    if output_format in RUNNER_FORMATS:
        sys.stdout.write(RUNNER_FORMATS[output_format](selection))
        return
    split, selection = selection.split, selection.of_shard()
    if output_format == "json":
        whole = {
            "format_version": JSON_VERSION,
            "runs_everything": selection.runs_everything,
            "split": split and vars(split),
            "notices": selection.notices,
            "picks": [pick._asdict() for pick in selection.picks],
            "skipped": [skip._asdict() for skip in selection.skipped],
        }
        print(json.dumps(whole))
    else:
        print_rows(_COLUMNS, (pick._asdict() for pick in selection.picks), output_format)
