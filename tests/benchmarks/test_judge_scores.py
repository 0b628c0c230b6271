"""The figures of docs/judge.md, and what the model adds to a run's time."""

import subprocess
import sys

import pandas as pd
import pytest

from tests.support.environment import BIN, shared
from tests.support.measure import measure
from tests.support.pipeline import run_pipeline
from tests.support.scoring import calibration, labelled_failures, model_scores, on_their_first_night, scores

NOISY = "median_flake_rate=0.01 flake_stickiness=0.3 mean_commits_to_fix=5 flaky_suite_share=0.04"
# Seed and settings. The last five played no part in choosing the model's priors.
SIMULATIONS = {
    "default": (1, ""),
    "retries": (5, "retry_share=0.5"),
    "noisy": (6, NOISY),
    "default, new seed": (21, ""),
    "sparse runs, many outages": (22, "commits_per_run=6 run_share=0.6 outages_per_month=8 outage_share=0.02"),
    "noisy, new seed": (23, NOISY),
    "small and flaky": (24, "flaky_share=0.4 median_flake_rate=0.005 flake_stickiness=0.15 retry_share=0.2"),
    "rare suite flakes": (25, "suite_flake_rate=0.004 flaky_suite_share=0.1 mean_commits_to_fix=4 break_rate=0.03"),
}
SMALL = {"small and flaky": 2000}
LEAST_F1_OF_REAL = {"dask-distributed-first-runs": 0.85, "gap-packages-first-runs": 0.90}


def simulate(name, folder):
    seed, settings = SIMULATIONS[name]
    flags = [f"--seed={seed}", f"--tests={SMALL.get(name, 10_000)}", *(f"--set={each}" for each in settings.split())]
    subprocess.run([sys.executable, shared("tools/simulate.py"), folder, *flags], check=True, capture_output=True)
    return folder


def judge(name, history, warehouse):
    """Prints the scores, and returns the failures as judged at the end and on their first night."""
    snapshot = run_pipeline(history / "source", warehouse, until="attribute").draft
    failures = labelled_failures(snapshot, history / "truth/failures.csv")
    first_night = on_their_first_night(snapshot, failures)
    table = {
        "transition rule": scores(failures["is_real"], failures["rule_cause"] == "breakage"),
        "two in a row": scores(failures["is_real"], failures["length"] >= 2),
        "model": model_scores(failures),
        "two in a row, first night": scores(first_night["is_real"], first_night["length"] >= 2),
        "model, first night": model_scores(first_night),
    }
    print(f"\n{name}: {len(failures):,} failures, {failures['is_real'].sum():,} real")
    print(pd.DataFrame(table).T.round(3).to_string(na_rep=""))
    return failures, first_night


def print_calibration(failures, first_night):
    both = {"at the end": calibration(failures), "first night": calibration(first_night)}
    print(pd.concat(both, axis=1).round(2).to_string())


def test_simulations(spark, tmp_path):
    judged = [judge(name, simulate(name, tmp_path / name), tmp_path / name / "warehouse") for name in SIMULATIONS]
    print_calibration(*(pd.concat(each) for each in zip(*judged, strict=True)))
    worst = pd.DataFrame(model_scores(failures) for failures, _ in judged).min()
    assert worst["f1"] >= 0.9
    assert worst["recall"] >= 0.9
    assert worst["culprit"] >= 0.75


@pytest.mark.parametrize("name", LEAST_F1_OF_REAL)
def test_real_histories(spark, tmp_path, name):
    failures, first_night = judge(name, shared(f"histories/{name}"), tmp_path)
    print_calibration(failures, first_night)
    assert model_scores(failures)["f1"] >= LEAST_F1_OF_REAL[name]


def test_time_that_the_model_adds(tmp_path, monkeypatch):
    source, costs = simulate("default", tmp_path) / "source", {}
    for name in ("rule", "model"):
        monkeypatch.setenv("FLAKYPIPE_JUDGE", name)
        costs[name] = measure(BIN / "flakypipe", "run", source, "--warehouse", tmp_path / name)
    print(f"\nrule: {costs['rule']}\nmodel: {costs['model']}")
    assert costs["model"].wall_s <= 1.5 * costs["rule"].wall_s
