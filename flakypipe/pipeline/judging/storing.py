"""Judge a batch, and turn the judgement into rows to store."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.core.outcomes import FAILURES_OF_OUTSIDE_BREAK
from flakypipe.core.text import counted
from flakypipe.history.arrays import Array, pair
from flakypipe.judge import DECIMALS, RealFailures, judge
from flakypipe.judge.episodes import find_episodes
from flakypipe.judge.evidence.messages import MACHINE
from flakypipe.judge.history import Codebase, History
from flakypipe.judge.priors import PRIORS, Priors
from flakypipe.tables.flakes import JUDGED_SUSPECTS, JUDGED_VERDICTS


def judge_verdicts(
    history: History, positions: range, priors: Priors = PRIORS
) -> tuple[pa.Table, pa.Table, RealFailures | None]:
    """Return the rows of `judged_verdicts` and `judged_suspects` for these positions, and the real failures."""
    verdicts = history.non_passing[history.non_passing["position"].between(positions.start, positions.stop - 1)]
    if verdicts.empty:
        return JUDGED_VERDICTS.schema.empty_table(), JUDGED_SUSPECTS.schema.empty_table(), None
    episodes, apart = find_episodes(history)
    test, position = verdicts["test"].to_numpy(), verdicts["position"].to_numpy()
    is_apart = verdicts.index.isin(apart.index)
    apart = apart.loc[verdicts.index[is_apart]]
    within = position.copy()
    within[is_apart] = apart["edge_of"]
    episode = np.searchsorted(pair(episodes.test, episodes.first), pair(test, within.clip(0)), "right") - 1
    episode[within < 0] = -1
    judgement = judge(history, episodes, priors)
    judged = judgement.episodes.assign(first=episodes.first, length=episodes.length, fixed=episodes.fixed).reindex(
        episode
    )

    is_flaky = verdicts["is_flaky"].to_numpy()
    opens = ~is_flaky & (judged["first"].to_numpy() == position)
    is_unfixed = judged["fixed"].to_numpy() == len(history.commits)
    culprit = np.where(opens, judged["culprit"], -1).astype(np.int64)
    blamed = np.where(judged["cause"] == "breakage", culprit, -1)
    # A last None stands for position -1.
    commit = np.append(history.commits["commit"].to_numpy(), np.array([None]))
    breakage_id, suspects = named_breakages(history, commit[positions.start], blamed, judgement.suspects)

    cause = judged["cause"].to_numpy(object, copy=True)
    reason = np.where(opens, judged["reason"].to_numpy(), np.array([None]))
    cause[is_apart] = _cause_of_flaky_verdicts(apart, cause[is_apart])
    reason[is_apart] = list(map(_reason_of_flaky_verdict, apart["failed_later_runs"], cause[is_apart]))
    verdicts = verdicts.assign(
        test_id=history.tests["test_id"].array.take(test),
        variant=history.tests["variant"].array.take(test),
        cause=cause,
        length=np.where(is_flaky, 0, judged["length"]).astype(np.int64),
        is_first=is_flaky | opens,
        is_open=np.where(is_flaky, verdicts.index.isin(apart.index[apart["is_open"]]), is_unfixed),
        p_breakage=np.where(opens, judged["p_breakage"], np.nan),
        breakage_id=breakage_id,
        culprit=commit[culprit],
        reason=reason,
        is_from_outside=opens & judged["is_from_outside"].eq(True).to_numpy(),
    )
    return pa.Table.from_pandas(verdicts, JUDGED_VERDICTS.schema, preserve_index=False), suspects, judgement.real


def named_breakages(
    codebase: Codebase, batch_name: str, culprit: Array, suspects: pd.DataFrame
) -> tuple[Array, pa.Table]:
    """Return each culprit's `breakage_id` (None for -1), and those breakages' rows of `judged_suspects`."""
    commit = codebase.commits["commit"].to_numpy()
    ids = np.full(len(commit) + 1, None)
    for each in np.unique(culprit[culprit >= 0]):
        ids[each] = hashlib.sha256(f"{batch_name} {commit[each]}".encode()).hexdigest()[:16]
    rows = suspects[suspects["culprit"].isin(culprit)].round({"blame": 2 * DECIMALS})
    rows = rows.assign(breakage_id=ids[rows["culprit"]], commit=commit[rows["position"]])
    return ids[culprit], pa.Table.from_pandas(rows, JUDGED_SUSPECTS.schema, preserve_index=False)


def _cause_of_flaky_verdicts(verdicts: pd.DataFrame, of_failure: Array) -> Array:
    """Return the cause of each FLAKY verdict: that of the failure next to it, or else what its later runs show."""
    has_failed_on = verdicts["failed_later_runs"].to_numpy() >= FAILURES_OF_OUTSIDE_BREAK
    causes: dict[str, Any] = {
        "infrastructure": verdicts["is_marked_outage"] | ((verdicts["edge_of"] < 0) & (verdicts["symptom"] == MACHINE)),
        "unknown": np.where(verdicts["edge_of"] < 0, ~has_failed_on, has_failed_on & (of_failure == "flake")),
        "breakage": verdicts["edge_of"] < 0,
    }
    return np.select(list(causes.values()), [np.array(name, object) for name in causes], of_failure)


def _reason_of_flaky_verdict(later_runs: int, cause: str) -> str:
    if not later_runs:
        return "It failed as on the commits before, and then passed on a later attempt."
    course = (
        f"It passed, then failed on {counted(later_runs, 'later run')} of the same commit and did not pass there again."
    )
    return f"{course} That points to a break from outside the repository." if cause == "breakage" else course
