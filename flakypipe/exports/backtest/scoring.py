"""Measure what a replay caught, missed and saved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.stats import binomtest

from flakypipe.core.arrow import Flags, Ints
from flakypipe.exports.backtest.result import Estimate, Score, StrategyName
from flakypipe.exports.backtest.strategies import Decision
from flakypipe.ranking.picking import costs
from flakypipe.ranking.runs import Run, RunHistory

_FEWEST_TESTS_FOR_APFD = 6
_RESAMPLES = 500
_NO_TESTS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Truth:
    """For each commit, the tests that broke there and the tests that were fixed there."""

    broken: dict[int, Ints]
    fixed: dict[int, Ints]


def truth_of(history: RunHistory, breaks: pa.Table) -> Truth:
    """Group the tests by the commits that broke and fixed them. `breaks` has rows of `failures`."""
    number_of = {commit["commit"]: number for number, commit in enumerate(history.commits) if commit["is_history"]}
    breaks = history.numbered(breaks)

    def by_commit(column: str) -> dict[int, Ints]:
        groups = breaks.group_by(column).aggregate([("test", "list")]).to_pylist()
        return {number_of[row[column]]: np.sort(row["test_list"]) for row in groups if row[column] in number_of}

    return Truth(by_commit("first_failed_commit"), by_commit("fixed_commit"))


def score_replay(
    strategy: StrategyName, budget: float, truth: Truth, history: RunHistory, replayed: Iterable[tuple[Run, Decision]]
) -> Score:
    missed_commits, commits_caught, commits_over_budget = [], 0, 0
    # Each of these lists holds a numerator and a denominator for each commit.
    transitions, safe_skips, time_saved, apfds, delays_hours = [], [], [], [], []
    # These hold the commit that broke each broken test, and the time of each break that is not yet detected.
    broken_at, undetected = np.full(len(history.tests), -1), dict[int, float]()

    for run, decision in replayed:
        if not run.is_history:
            continue
        is_picked, cost = decision.is_picked, costs(run.duration_s)
        broken, fixed = (tests.get(run.commit, _NO_TESTS) for tests in (truth.broken, truth.fixed))
        is_broken_picked, is_fixed_picked = (is_picked[run.tests.searchsorted(tests)] for tests in (broken, fixed))
        caught, real = is_broken_picked.sum() + is_fixed_picked.sum(), len(broken) + len(fixed)
        skips = int(np.count_nonzero(~is_picked))

        commits_over_budget += decision.is_over_budget
        if is_broken_picked.any():
            commits_caught += 1
        elif len(broken):
            missed_commits.append(history.commits[run.commit]["commit"])
        transitions.append((caught, real))
        safe_skips.append((skips - (real - caught), skips))
        time_saved.append((cost[~is_picked].sum(), cost.sum()))
        if counts_for_apfd(run):
            apfds.append((apfd(run.failed[decision.order]), 1))

        broken_at[fixed], broken_at[broken] = -1, run.commit
        if len(broken):
            undetected[run.commit] = run.change.time
        for commit in np.unique(broken_at[run.tests[is_picked & run.failed]]).tolist():
            if commit in undetected:
                delays_hours.append(((run.change.time - undetected.pop(commit)) / 3600, 1))

    return Score(
        strategy=strategy,
        budget=budget,
        breaking_commits_caught=commits_caught,
        missed_commits=missed_commits,
        commit_recall=_proportion(commits_caught, len(truth.broken)),
        transitions_caught=int(sum(caught for caught, _ in transitions)),
        transition_recall=_ratio(transitions),
        safe_skips=_ratio(safe_skips),
        delay_hours=_ratio(delays_hours),
        never_detected=len(undetected),
        time_saved=_ratio(time_saved),
        commits_over_budget=commits_over_budget,
        apfd=_ratio(apfds),
    )


def counts_for_apfd(run: Run) -> bool:
    return len(run.tests) >= _FEWEST_TESTS_FOR_APFD and bool(run.failed.any())


def apfd(fails_in_order: Flags) -> float:
    """Return the average percentage of faults detected, counting each failing test as one fault."""
    return float(1 - (np.flatnonzero(fails_in_order).mean() + 0.5) / len(fails_in_order))


def _proportion(successes: int, trials: int) -> Estimate | None:
    if not trials:
        return None
    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return Estimate(value=successes / trials, low=low, high=high)


def _ratio(parts_and_wholes: Sequence[tuple[float, float]]) -> Estimate | None:
    """Estimate the ratio of the sums. Tests break together, so the interval comes from resampling whole commits."""
    counted = np.array([pair for pair in parts_and_wholes if pair[1] > 0], float)
    if not len(counted):
        return None
    parts, wholes = counted.T
    draws = np.random.default_rng(0).integers(len(counted), size=(_RESAMPLES, len(counted)))
    low, high = np.quantile(parts[draws].sum(axis=1) / wholes[draws].sum(axis=1), [0.025, 0.975])
    value = parts.sum() / wholes.sum()
    return Estimate(value=value, low=min(low, value), high=max(high, value))
