"""The figures of docs/method.md, and what the model adds to a run's time."""

import subprocess
import sys

import pandas as pd
import pytest

from flakypipe.config import Settings
from flakypipe.exports.ablation import ablation, read_labels, scores_of, with_labels
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.judging.batches import Batch
from flakypipe.pipeline.judging.loading import assemble
from flakypipe.pipeline.judging.scorecard import judged, labelled
from flakypipe.tables.judged import FAILURES, SUSPECTS
from tests.support.environment import BIN, shared
from tests.support.measure import measure
from tests.support.pipeline import run_pipeline
from tests.support.targets import at_least, at_most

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
# These are the F1, the recall and the share of culprits of the simulations that miss their targets.
SO_FAR = {"rare suite flakes": (0.77, 0.63, 0.63)}
SMALL = {"small and flaky": 2000}
# F1 by failure and by commit may fall by no more than 0.02 from those in docs/method.md.
LEAST_F1_OF_REAL = {
    "dask-distributed-first-runs": (0.89, 0.61),
    "dask-distributed-2024-first-runs": (0.96, 0.65),
    "gap-packages-first-runs": (0.94, 0.89),
    "rust-toolstate-every-5": (0.96, 0.96),
}
FAILURE = ["test_id", "variant", "first"]


def simulate(name, folder):
    seed, settings = SIMULATIONS[name]
    flags = [f"--seed={seed}", f"--tests={SMALL.get(name, 10_000)}", *(f"--set={each}" for each in settings.split())]
    subprocess.run([sys.executable, shared("tools/simulate.py"), folder, *flags], check=True, capture_output=True)
    return folder


def judged_until(snapshot, stop):
    history = assemble(snapshot, Batch(range(stop), range(stop), (), ""))
    return history, history.failures.join(history.tests[["test_id", "variant"]], on="test").join(judged(history))


def labelled_failures(snapshot, labels):
    """With `is_real`, and `is_culprit_right` where the labels name one. For a history of one batch."""
    history, failures = judged_until(snapshot, len(Timeline.of(snapshot)))
    failures = failures.join(labelled(with_labels(history, labels))["is_real"], how="inner")
    named = with_labels(history, labels.assign(cause=labels["culprit"])).non_passing.query("label != ''")
    culprit = named.groupby("failure")["label"].first().reindex(failures.index).dropna()
    return failures.assign(
        is_culprit_right=failures["culprit"][culprit.index].map(history.commits["commit"]) == culprit
    )


def on_their_first_night(snapshot, failures):
    """The same failures, each judged from the commits up to the end of the day it began."""
    commits = Timeline.of(snapshot).commits.to_pandas()
    stops = commits.groupby(commits["time"].dt.date)["position"].transform("max") + 1
    nights = failures[[*FAILURE, "is_real"]].groupby(stops[failures["first"]].to_numpy())
    return pd.concat(begun.merge(judged_until(snapshot, stop)[1], on=FAILURE) for stop, begun in nights)


def describe(failures):
    """Prints the scores and the calibration, and returns the former."""
    found = scores_of(failures) | {"unknown": round((failures["cause"] == "unknown").mean(), 3)}
    by_length = scores_of(failures.assign(cause=(failures["length"] > 1).map({True: "breakage", False: "flake"})))
    band = pd.cut(failures["p_breakage"], [0, 0.1, 0.5, 0.95, 1], include_lowest=True)
    print(f"{len(failures):,} failures, {failures['is_real'].sum():,} real: {found}; two in a row {by_length['f1']}")
    print(failures.groupby(band, observed=False)["is_real"].agg(["size", "mean"]).round(2).T.to_string())
    return found


@pytest.mark.parametrize("name", SIMULATIONS)
def test_simulations(tmp_path, name):
    snapshot = run_pipeline(simulate(name, tmp_path) / "source", tmp_path / "warehouse", until="classify").draft
    failures = labelled_failures(snapshot, read_labels(tmp_path / "truth/failures.csv"))
    culprits = failures["is_culprit_right"].dropna().mean()
    print(f"\n{name}: culprits {culprits:.2f}")
    found = describe(failures)
    f1, recall, named = SO_FAR.get(name, [None] * 3)
    at_least("F1", found["f1"], 0.9, f1)
    at_least("recall", found["recall"], 0.9, recall)
    at_least("the share of culprits named", culprits, 0.75, named)


@pytest.mark.parametrize("name", LEAST_F1_OF_REAL)
def test_real_histories(tmp_path, name):
    history = shared(f"histories/{name}")
    snapshot = run_pipeline(history / "source", tmp_path, until="classify").draft
    labels = read_labels(history / "truth/failures.csv")
    failures = labelled_failures(snapshot, labels)
    print(f"\n{name}\n{pd.DataFrame(ablation(snapshot, Settings(), labels)).to_string()}")
    found = describe(failures)
    for score, least in zip(("f1", "f1_by_commit"), LEAST_F1_OF_REAL[name], strict=True):
        at_least(score, found[score], least)
    assert describe(on_their_first_night(snapshot, failures))["sure_and_real"] >= 0.7


def test_culprits_on_rust(tmp_path):
    """Blame was tuned on the older half of the culprits."""
    history = shared("histories/rust-toolstate-every-5")
    snapshot = run_pipeline(history / "source", tmp_path, until="attribute").draft
    truth = pd.read_csv(history / "truth/failures.csv").dropna(subset="culprit")
    truth = truth.rename(columns={"commit": "first_failed_commit", "culprit": "guilty"}).drop(columns="cause")
    failures = snapshot.read(FAILURES).to_pandas().merge(truth).sort_values("first_failed_at")
    named = (failures["culprit"] == failures["guilty"]).groupby(failures["guilty"], sort=False).mean()
    half = len(named) // 2 + 1
    print(
        f"\n{len(named)} culprits: {named[:half].mean():.3f} of the older half, {named[half:].mean():.3f} of the newer"
    )
    suspects = snapshot.read(SUSPECTS).to_pandas().merge(failures[["breakage_id", "guilty"]].drop_duplicates())
    suspects["is_guilty"] = suspects["commit"] == suspects["guilty"]
    bands = suspects.groupby(pd.cut(suspects["blame"], [0, 0.1, 0.2, 0.4, 0.6, 0.8, 1]), observed=True)
    print(table := bands.agg(suspects=("blame", "size"), said=("blame", "mean"), was=("is_guilty", "mean")).round(2))
    at_least("the share of culprits named", named.mean(), 0.55, so_far=0.5)
    at_most("the worst error of stated blame", (table["said"] - table["was"]).abs().max(), 0.1, so_far=0.2)


def test_time_that_the_model_adds(tmp_path, monkeypatch):
    source, costs = simulate("default", tmp_path) / "source", {}
    for name in ("rule", "model"):
        monkeypatch.setenv("FLAKYPIPE_JUDGE", name)
        costs[name] = measure(BIN / "flakypipe", "run", source, "--warehouse", tmp_path / name)
    print(f"\nrule: {costs['rule']}\nmodel: {costs['model']}")
    at_most("the time with the model over that with the rule", costs["model"].wall_s / costs["rule"].wall_s, 1.15, 1.5)
