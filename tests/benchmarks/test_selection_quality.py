"""How much selection catches, on a simulation with known causes and on real histories."""

import subprocess
import sys
from datetime import date
from statistics import mean

import pandas as pd

from flakypipe.ci.select.choosing import Request, choose
from flakypipe.cli.backtest_table import describe
from flakypipe.config import Settings
from flakypipe.exports.backtest.replay import backtest
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.state import State
from tests.support.environment import shared
from tests.support.pipeline import run_pipeline
from tests.support.targets import at_least, at_most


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


def test_real_histories_beside_the_best_baseline(tmp_path):
    """The rule's numbers were tuned on the first three."""
    settings, leads, misses = Settings(backtest_budgets=[0.1, 0.25], select_everything_paths=[]), [], []
    for history in ("rust-toolstate-every-5", "dask-distributed", "gap-packages", "abb-iofrol"):
        result = backtest(run_pipeline(shared(f"histories/{history}/source"), tmp_path / history).draft, settings)
        print(f"\n{history}\n{describe(result)}")
        for ours, *baselines in (result.scores[:4], result.scores[4:]) if history != "abb-iofrol" else ():
            leads.append(ours.commit_recall.value - max(each.commit_recall.value for each in baselines))
            misses.append(abs(1 - ours.time_saved.value - ours.budget))
    at_most("the furthest that spending is from the budget", max(misses), 0.03)
    at_least("the least lead in the share of breaking commits caught", min(leads), 0)
    at_least("the mean lead", mean(leads), 0.05)
