"""Work out each project's status at the newest commit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags
from flakypipe.core.patterns import matches_any
from flakypipe.core.privacy import mask_text
from flakypipe.core.text import counted
from flakypipe.history.latest_runs import latest_runs
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.status.conclusions import current_failures
from flakypipe.tables.declaration import TEST
from flakypipe.tables.judged import PROJECT_STATUS, TESTS
from flakypipe.warehouse import Snapshot

_EVERYTHING = {"all": ["*"]}
# This is Jeffreys' prior: a project that has never broken still can. All tests share it, however they are divided.
_UNSEEN_BREAKAGES = 0.5
# A break has an even chance of going on for this multiple of the time that it has already lasted.
_LASTS_AGAIN = 1
_SURELY_REAL = 0.9
_OF_FAILURES = ("first_failed_commit", "cause", "p_breakage", "breakage_id")


@dataclass(frozen=True)
class _ShardCounts:
    """An instance holds what one shard adds to a project."""

    counts: dict[str, int]
    first_broken: str | None
    # These hold the open failures that may be flakes, and the recent breakages' failures with their test's `gap`.
    failing: pa.Table
    breakages: pa.Table


def assess_projects(context: Context) -> None:
    draft, projects = context.draft, context.settings.projects
    shards, commits = (
        context.in_shards(partial(_count_in_shard, projects=projects or _EVERYTHING)),
        Timeline.of(draft).commits,
    )
    in_window = pc.sum(pc.greater_equal(commits["time"], draft.release.window_starts_at), min_count=0).as_py()
    newest = commits["commit"][-1].as_py() if len(commits) else None
    rows = [
        {"project": name, "commit": newest} | _status([shard[name] for shard in shards], in_window)
        for name in projects or _EVERYTHING
    ]
    draft.put(PROJECT_STATUS, rows)
    for row in (row for row in rows if projects and not row["tests"]):
        draft.note(f"No test matches the patterns of the project {row['project']}.")


def _count_in_shard(snapshot: Snapshot, projects: Mapping[str, Sequence[str]]) -> dict[str, _ShardCounts]:
    history, failures = Timeline.of(snapshot), current_failures(snapshot, [*TEST, *_OF_FAILURES])
    tests = snapshot.read(TESTS, [*TEST, "file", "status", "is_gone", "last_result_at"])
    runs, test = latest_runs(history, tests, failures)
    failures = failures.append_column("test", [test])
    failures = failures.filter(pc.greater_equal(failures["test"], 0))
    test = failures["test"].to_numpy()
    failures = failures.append_column("gap", pa.array(runs.gap[test]))
    is_open, is_real = failures["fixed_commit"].is_null().to_numpy(), pc.equal(failures["cause"], "breakage").to_numpy()
    # A break from outside has a status and no failure.
    is_broken = pc.equal(tests["status"], "broken").fill_null(False).to_numpy().copy()
    is_broken[test[is_open]] = (is_real & (failures["p_breakage"].to_numpy() >= _SURELY_REAL))[is_open]
    # A broken test that has not run at the newest commit may have been fixed since.
    is_broken = runs.is_unfinished | (is_broken & (runs.gap == 0))
    position = pc.index_in(failures["first_failed_commit"], history.commits["commit"].combine_chunks()).to_numpy()
    lasted = _LASTS_AGAIN * (len(history) - runs.gap[test] - position)
    p_still_broken = failures["p_breakage"].to_numpy() * lasted / np.maximum(lasted + runs.gap[test], 1)
    failures = failures.append_column("p_still_broken", [p_still_broken])
    is_set_aside = runs.is_set_aside | (tests["is_gone"].fill_null(False).to_numpy() & (runs.gap > 0))
    is_recent_breakage = is_real & failures["breakage_id"].is_valid().to_numpy()
    is_recent_breakage &= pc.greater_equal(failures["first_failed_at"], snapshot.release.window_starts_at).to_numpy()

    by_project = {}
    for name, patterns in projects.items():
        is_member = _members(tests, patterns)
        is_counted = is_member & ~is_set_aside
        failing = failures.filter(is_counted[test] & is_open & ~is_broken[test])
        breakages = failures.filter(is_counted[test] & is_recent_breakage)
        broken = tests["test_id"].filter(is_counted & is_broken)
        counts = {
            "tests": int(is_member.sum()),
            "tests_not_run": int((is_counted & (runs.gap > 0)).sum()),
            "tests_broken": len(broken),
            "tests_failing": len(failing),
            "counted": int(is_counted.sum()),
            "gaps": int(runs.gap[is_counted].sum()),
            "of_all_projects": int((~is_set_aside).sum()),
        }
        events = failing.select(["first_failed_commit", "p_still_broken"]), breakages.select(["breakage_id", "gap"])
        by_project[name] = _ShardCounts(counts, pc.min(broken).as_py(), *events)
    return by_project


def _status(shards: Sequence[_ShardCounts], commits_in_window: int) -> dict[str, Any]:
    counts = {name: sum(shard.counts[name] for shard in shards) for name in shards[0].counts}
    usual_gap = counts["gaps"] / max(counts["of_all_projects"], 1)
    p_green = _p_only_flakes(pa.concat_tables(shard.failing for shard in shards)) * _p_no_hidden_break(
        pa.concat_tables(shard.breakages for shard in shards), usual_gap, commits_in_window
    )
    first_broken = min((shard.first_broken for shard in shards if shard.first_broken is not None), default=None)
    return counts | _verdict(counts, first_broken, p_green if counts["counted"] else None)


def _verdict(row: dict[str, Any], first_broken: str | None, p_green: float | None) -> dict[str, Any]:
    if first_broken is not None:
        reason = mask_text(f"It has {counted(row['tests_broken'], 'broken test')}, such as {first_broken}.")
        return {"state": "red", "p_green": 0.0, "reason": reason}
    if p_green is None:
        reason = "All its tests are skipped." if row["tests"] else "No test matches its patterns."
        return {"state": "uncertain", "p_green": None, "reason": reason}
    doubts = {
        "tests_not_run": "did not run at the newest commit",
        "tests_failing": "failed last time, but perhaps not for real, or not any more",
    }
    if reasons := [f"{counted(row[column], 'test')} {text}." for column, text in doubts.items() if row[column]]:
        return {"state": "uncertain", "p_green": round(p_green, 9), "reason": " ".join(reasons)}
    return {"state": "green", "p_green": 1.0, "reason": "Its tests passed at the newest commit."}


def _p_only_flakes(failing: pa.Table) -> float:
    """Return the chance that no open failure is still a break. Failures that began on one commit count as one."""
    events = failing.group_by("first_failed_commit", use_threads=False).aggregate([("p_still_broken", "max")])
    return math.prod(sorted(1 - events["p_still_broken_max"].to_numpy()))


def _p_no_hidden_break(breakages: pa.Table, usual_gap: float, commits: int) -> float:
    """Return the chance of no hidden break.

    A breakage like one of the window's could have gone unseen only since the last run of any test that it broke.
    """
    unseen_for = breakages.group_by("breakage_id", use_threads=False).aggregate([("gap", "min")])["gap_min"]
    return math.exp(-(unseen_for.to_numpy().sum() + _UNSEEN_BREAKAGES * usual_gap) / (commits + 1))


def _members(tests: pa.Table, patterns: Sequence[str]) -> Flags:
    def named_by(some: list[str]) -> Flags:
        return matches_any(tests["test_id"], some) | matches_any(tests["file"], some)

    excluded = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return named_by([pattern for pattern in patterns if not pattern.startswith("!")]) & ~named_by(excluded)
