"""Choose tests from the tables, the change and the tests it reaches. If anything is wrong, run everything."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, time
from pathlib import Path

from flakypipe.ci.git import Repository
from flakypipe.ci.select.choosing import Request, choose, run_everything
from flakypipe.ci.select.diffs import Diffs
from flakypipe.ci.select.result import Selection, Split
from flakypipe.ci.select.splitting import divide, release_at
from flakypipe.config import Settings
from flakypipe.core.edits import is_prose, plain_path
from flakypipe.core.hashes import full_names
from flakypipe.errors import StorageError
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.graph import Graph
from flakypipe.ranking.reach import Reach, run_everything_paths
from flakypipe.ranking.runs import learn_again
from flakypipe.ranking.state import State
from flakypipe.tables.inputs import CHANGES
from flakypipe.warehouse import Snapshot, Warehouse

# Arrow reports a damaged file as a ValueError or an OSError.
_UNREADABLE = (StorageError, ValueError, OSError)


def select(settings: Settings, request: Request, since: str | None) -> Selection:
    try:
        return _select(Warehouse(settings.warehouse).published(), settings, request, since)
    except _UNREADABLE as error:
        return run_everything(None, request, f"the tables are missing or unreadable. {error}")


def select_shard(
    settings: Settings, request: Request, since: str | None, split: Split, *, takes_first_release: bool
) -> Selection:
    """Select a shard's tests from the tables as of the commit's time, or as of the day's start outside a clone."""
    moment = datetime.combine(request.day, time(), UTC)
    if (committed := Repository(Path()).committed_at("HEAD")) and committed <= datetime.now(UTC):
        moment = committed
    request = replace(request, day=min(request.day, moment.date()))
    try:
        snapshot = settings.warehouse and release_at(
            Warehouse(settings.warehouse), moment, or_first=takes_first_release
        )
        if not snapshot:
            selection = run_everything(
                None, request, "no tables are kept from before this commit, so no duration is known."
            )
        elif request.budget == Budget():
            selection = replace(run_everything(State.stored(snapshot), request, ""), notices=[])
        else:
            selection = _select(snapshot, settings, request, since).with_a_pick()
    except _UNREADABLE as error:
        raise StorageError(f"Other shards may be able to read the tables, so this one cannot go on. {error}") from None
    return divide(selection, split)


def _select(snapshot: Snapshot, settings: Settings, request: Request, since: str | None) -> Selection:
    state = State.stored(snapshot) or learn_again(snapshot, settings.selection_history_runs)
    as_of = snapshot.release.as_of
    if state is None:
        return run_everything(None, request, "the tables hold no schedule. `flakypipe run` makes one.")
    if snapshot.is_stale(request.day, settings.stale_after_days):
        return run_everything(state, request, f"the tables are stale, being as of {as_of}.")
    notices = [f"The tables are as of {as_of}, so they know what came after {request.day}."] * (request.day < as_of)
    clone = Repository(Path())
    diffs, base, in_clone = Diffs(clone), "", list[str]()
    paths = list(request.paths)
    if since is not None and (base := _base_in(clone, since)):
        in_clone = [*clone.differing(base), *diffs.untracked()]
    elif since is not None:
        if (found := _paths_in_tables(since, snapshot)) is None:
            return run_everything(state, request, f"neither git nor the tables know the commit {since}.")
        notices.append(f"git does not know {since} here, so only the commits up to {as_of} are counted.")
        paths += found
    paths = sorted({*map(plain_path, paths), *in_clone} - {""})
    if changed := run_everything_paths(paths, settings):
        return run_everything(state, request, f"{changed[0]} has changed. See the setting select_everything_paths.")

    request, reached = replace(request, paths=paths), None
    if (graph := Graph.stored(snapshot)) and (paths or base):
        reach, diff = Reach(graph, state.names, settings), diffs.of_work_tree(base, in_clone)
        outdated = reach.outdated(lambda commit: diffs.between(commit, base or "HEAD"))
        reached = reach.of(
            {path: diff.get(path) for path in paths}, state.next_change(request.day).time, outdated=outdated
        )
    elif request.budget.is_affected and paths and all(map(is_prose, paths)):
        request = replace(request, budget=Budget(0))
    elif request.budget.is_affected:
        why = "no change was given. Add --since or --changed." if graph else "no dependencies have been uploaded."
        return run_everything(state, request, why)
    selection = choose(state, request, reached)
    return replace(selection, notices=[*selection.notices, *notices])


def _base_in(clone: Repository, since: str) -> str:
    """Return the merge base of `since` and HEAD, so that later commits on the main line are not part of the change.

    A shallow clone may lack the merge base, and then `since` itself is the base.
    """
    if not (start := clone.commit(since)) or not (head := clone.commit("HEAD")):
        return ""
    return clone.merge_base(start, head) or start


def _paths_in_tables(since: str, snapshot: Snapshot) -> Sequence[str] | None:
    from flakypipe.history.timeline import Timeline  # This module is slow to import.

    commits = Timeline.of(snapshot).commits["commit"].to_pylist()
    start = since if since in commits else full_names([since, *commits]).get(since)
    if start not in commits:
        return None
    later = set(commits[commits.index(start) + 1 :])
    changes = (row for rows in snapshot.batches(CHANGES) for row in zip(*rows.to_pydict().values(), strict=True))
    return [path for commit, path in changes if commit in later]
