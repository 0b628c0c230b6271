"""The judgement of a batch as rows to store."""

import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.core.outcomes import FAILURES_OF_OUTSIDE_BREAK
from flakypipe.core.signatures import hint, signature
from flakypipe.core.text import counted
from flakypipe.history.arrays import Array, pair
from flakypipe.pipeline.judge.episodes import find_episodes
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.judgement import judge
from flakypipe.tables.flakes import JUDGED_SUSPECTS, JUDGED_VERDICTS


def judge_verdicts(history: History, positions: range) -> tuple[pa.Table, pa.Table]:
    """The rows of `judged_verdicts` and `judged_suspects` for these positions of an assembled history."""
    verdicts = history.incidents[history.incidents["position"].between(positions.start, positions.stop - 1)]
    if verdicts.empty:
        return JUDGED_VERDICTS.schema.empty_table(), JUDGED_SUSPECTS.schema.empty_table()
    episodes, from_outside = find_episodes(history)
    test, position = verdicts["test"].to_numpy(), verdicts["position"].to_numpy()
    is_outside = verdicts.index.isin(from_outside.index)
    episode = np.searchsorted(pair(episodes.test, episodes.first), pair(test, position), "right") - 1
    episode[is_outside] = -1
    judgement = judge(history, episodes)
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
    breakage_id = np.full(len(commit), None)
    for each in np.unique(blamed[blamed >= 0]):
        breakage_id[each] = hashlib.sha256(f"{commit[positions.start]} {commit[each]}".encode()).hexdigest()[:16]

    cause = judged["cause"].to_numpy(object, copy=True)
    reason = np.where(opens, judged["reason"].to_numpy(), np.array([None]))
    later_runs = verdicts["failed_later_runs"].to_numpy()[is_outside]
    cause[is_outside] = np.where(later_runs >= FAILURES_OF_OUTSIDE_BREAK, "breakage", "unknown")
    reason[is_outside] = [_outside_reason(runs) for runs in later_runs]
    signatures, hints = _read_messages(verdicts["message"])
    verdicts = verdicts.assign(
        test_id=history.tests["test_id"].array.take(test),
        variant=history.tests["variant"].array.take(test),
        cause=cause,
        length=np.where(is_flaky, 0, judged["length"]).astype(np.int64),
        is_first=is_flaky | opens,
        is_open=np.where(is_flaky, verdicts.index.isin(from_outside.index[from_outside["is_open"]]), is_unfixed),
        p_breakage=np.where(opens, judged["p_breakage"], np.nan),
        breakage_id=breakage_id[blamed],
        culprit=commit[culprit],
        reason=reason,
        signature=signatures,
        hint=hints,
    )
    suspects = judgement.suspects[judgement.suspects["culprit"].isin(blamed)]
    suspects = suspects.assign(breakage_id=breakage_id[suspects["culprit"]], commit=commit[suspects["position"]])
    return (
        pa.Table.from_pandas(verdicts, JUDGED_VERDICTS.schema, preserve_index=False),
        pa.Table.from_pandas(suspects, JUDGED_SUSPECTS.schema, preserve_index=False),
    )


def _outside_reason(runs: int) -> str:
    course = f"It passed, then failed on {counted(runs, 'later run')} of the same commit and did not pass there again."
    return (
        f"{course} That points to a break from outside the repository." if runs >= FAILURES_OF_OUTSIDE_BREAK else course
    )


def _read_messages(messages: "pd.Series[str]") -> tuple[Array, Array]:
    message, distinct = pd.factorize(messages)
    number, signatures = pd.factorize(np.array([signature(text) for text in distinct], object))
    hints = np.array([hint(text) or None for text in signatures], object)
    return signatures[number[message]], hints[number[message]]
