"""How much selection catches, on a simulation with known causes and on real histories."""

import subprocess
import sys
from collections import defaultdict
from datetime import date
from statistics import mean

import numpy as np
import pandas as pd
import pytest

from flakypipe.ci.select.choosing import Request, choose
from flakypipe.cli.backtest_table import describe
from flakypipe.config import Settings
from flakypipe.exports.backtest import strategies
from flakypipe.exports.backtest.replay import backtest
from flakypipe.ranking import picking
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.state import State
from tests.support.environment import shared
from tests.support.pipeline import run_pipeline
from tests.support.targets import above


def later_culprits_caught(snapshot, simulation, day):
    """Select for each culprit after the tables' day, given only its changed paths."""
    state = State.stored(snapshot)
    commits = pd.read_csv(simulation / "source/commits.csv")
    paths = pd.read_csv(simulation / "source/changes.csv").groupby("commit")["path"].agg(list)
    results = pd.concat(pd.read_parquet(file) for file in sorted(simulation.glob("source/*.parquet"))[-3:])
    durations = results.groupby("test_id")["duration_s"].mean()
    failures = pd.read_csv(simulation / "truth/failures.csv")
    later = failures[failures["culprit"].isin(commits.loc[commits["timestamp"] >= day.isoformat(), "commit"])]
    caught, broken, spent = [], [], []
    for culprit, tests in later.groupby("culprit")["test_id"].agg(set).items():
        selection = choose(state, Request(Budget(0.1), day, Settings().max_skip_days, paths[culprit]))
        picked = {pick.test_id for pick in selection.picks}
        caught.append(len(tests & picked))
        broken.append(len(tests))
        spent.append(durations[list(picked)].sum() / durations.sum())
    print(
        f"\n{sum(map(bool, caught))} of {len(caught)} culprits and {sum(caught)} of {sum(broken)} broken tests, "
        f"for {mean(spent):.2%} of the test time (at most {max(spent):.2%})"
    )
    return mean(map(bool, caught)), sum(caught) / sum(broken)


def test_a_tenth_of_the_time_catches_the_later_culprits_of_a_simulation(tmp_path):
    subprocess.run([sys.executable, shared("tools/simulate.py"), tmp_path, "--days", "60"], check=True)
    snapshot = run_pipeline(tmp_path / "source", tmp_path / "warehouse", "2026-04-14").draft
    culprits, tests = later_culprits_caught(snapshot, tmp_path, date(2026, 4, 15))
    assert culprits >= 0.95
    assert tests >= 0.85


@pytest.mark.parametrize(
    ("history", "budget", "figure"), [("gap-packages", 0.25, "commit_recall"), ("abb-iofrol", 1, "apfd")]
)
def test_the_backtest_of_a_real_history_beats_the_baselines(tmp_path, history, budget, figure):
    snapshot = run_pipeline(shared(f"histories/{history}/source"), tmp_path).draft
    for breaks in ("judged", "repeated"):
        result = backtest(snapshot, Settings(backtest_budgets=[budget], backtest_breaks=breaks))
        print(f"\n{history}\n{describe(result)}")
        ours, *baselines = (getattr(score, figure).value for score in result.scores)
        above(f"our lead in {figure}, on {breaks} breaks", ours - max(baselines), 0, so_far=0)


def test_gap_when_no_path_runs_everything(tmp_path):
    snapshot = run_pipeline(shared("histories/gap-packages/source"), tmp_path).draft
    for breaks in ("judged", "repeated"):
        settings = Settings(backtest_budgets=[0.25], backtest_breaks=breaks, select_everything_paths=[])
        result = backtest(snapshot, settings)
        print(f"\n{describe(result)}")
        ours, *baselines = (score.breaking_commits_caught for score in result.scores)
        above(f"our lead in commits caught, on {breaks} breaks", ours - max(baselines), 0)


def test_how_much_of_the_lead_on_gap_is_luck(tmp_path, monkeypatch):
    """Ties are broken at random, and the last few catches depend on how."""
    snapshot = run_pipeline(shared("histories/gap-packages/source"), tmp_path).draft
    caught = defaultdict(list)
    for seed in range(0, 1_000_000, 100_000):

        def shuffled(size, change, seed=seed):
            return np.random.default_rng(seed + change.known_commits).permutation(size)

        for module in (picking, strategies):
            monkeypatch.setattr(module, "shuffled", shuffled)
        for score in backtest(snapshot, Settings(backtest_budgets=[0.25])).scores:
            caught[score.strategy].append(score.breaking_commits_caught)
    for name, counts in caught.items():
        print(f"\n{name}: mean {mean(counts)}, from {min(counts)} to {max(counts)}", end="")
    assert mean(caught["flakypipe"]) > mean(caught["most_often_failed"])
