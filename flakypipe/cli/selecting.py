"""What `flakypipe select` does between its options and its output."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from flakypipe.ci.git import Repository
from flakypipe.ci.select.choosing import Request, choose, everything
from flakypipe.ci.select.result import Selection
from flakypipe.ci.select.runners import RUNNER_FORMATS
from flakypipe.cli.output import print_rows
from flakypipe.core.text import decode
from flakypipe.errors import StorageError
from flakypipe.ranking.state import State
from flakypipe.tables.inputs import CHANGES
from flakypipe.warehouse import Snapshot, Warehouse

JSON_VERSION = 1

_COLUMNS = ("test_id", "variant", "reason", "p_transition", "expected_duration_s")
_SHORTEST_PREFIX = 7
_QUOTED_BY_GIT = re.compile(r'"(?:[^"\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*"')


def select(uri: str | None, request: Request, since: str | None, stale_after_days: int) -> Selection:
    """Whatever is wrong with the tables, the answer is to run everything."""
    try:
        snapshot = Warehouse(uri).published()
        state = State.from_tables(snapshot.read)
    except (StorageError, ValueError, OSError) as error:  # Arrow reports a damaged file as one of the last two.
        return everything(None, request, f"the tables are missing or unreadable. {error}")
    as_of = snapshot.release.as_of
    if state is None:
        return everything(None, request, "the tables hold no schedule of this version. `flakypipe run` makes one.")
    if snapshot.is_stale(request.day, stale_after_days):
        return everything(state, request, f"the tables are stale, being as of {as_of}.")
    notices = [f"The tables are as of {as_of}, so they know what came after {request.day}."] * (request.day < as_of)
    if since is not None:
        if (found := _commits_in_clone(since)) is None:
            if (found := _commits_in_tables(since, snapshot)) is None:
                return everything(state, request, f"neither git nor the tables know the commit {since}.")
            notices.append(f"git does not know {since} here, so only the commits up to {as_of} are counted.")
        commits, paths = found
        request = replace(request, paths=[*request.paths, *paths], commits=max(commits, 1))
    selection = choose(state, request)
    return replace(selection, notices=[*selection.notices, *notices])


def read_list(file: BinaryIO) -> list[str]:
    """One entry a line, or separated by NUL as `git diff -z` writes them."""
    text = decode(file.read() or b"\n")
    return [entry for line in re.split("[\0\r\n]", text) if (entry := line.strip())]


def unquoted(path: str) -> str:
    """Without -z, git quotes a path that has unusual characters."""
    if not _QUOTED_BY_GIT.fullmatch(path):
        return path
    return path[1:-1].encode(errors="replace").decode("unicode_escape").encode("latin-1").decode(errors="replace")


def print_selection(selection: Selection, output_format: str) -> None:
    if output_format in RUNNER_FORMATS:
        sys.stdout.write(RUNNER_FORMATS[output_format](selection))
    elif output_format == "json":
        whole = {
            "format_version": JSON_VERSION,
            "runs_everything": selection.runs_everything,
            "notices": selection.notices,
            "picks": [pick._asdict() for pick in selection.picks],
            "skipped": [skip._asdict() for skip in selection.skipped],
        }
        print(json.dumps(whole))
    else:
        print_rows(_COLUMNS, (pick._asdict() for pick in selection.picks), output_format)


def _commits_in_clone(since: str) -> tuple[int, Sequence[str]] | None:
    clone = Repository(Path())
    if not (start := clone.commit(since)) or not (head := clone.commit("HEAD")):
        return None
    # On a branch, what the main line did since they parted is not this change. A shallow clone cannot tell.
    base = clone.merge_base(start, head) or start
    return int(clone.run("rev-list", "--count", f"{base}..{head}")), clone.changed_paths({head: base})[head]


def _commits_in_tables(since: str, snapshot: Snapshot) -> tuple[int, Sequence[str]] | None:
    from flakypipe.history.timeline import Timeline  # Slow to import.

    position = {commit: at for at, commit in enumerate(Timeline.of(snapshot).commits["commit"].to_pylist())}
    abbreviated = [commit for commit in position if len(since) >= _SHORTEST_PREFIX and commit.startswith(since)]
    if since not in position and len(abbreviated) != 1:
        return None
    start = position[since if since in position else abbreviated[0]]
    later = {commit for commit, place in position.items() if place > start}
    changes = (row for rows in snapshot.batches(CHANGES) for row in zip(*rows.to_pydict().values(), strict=True))
    return len(later), [path for commit, path in changes if commit in later]
