"""Whether `p_green` means what it says: hide most results, and compare with what all of them show in hindsight."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from flakypipe.history.timeline import Timeline
from flakypipe.tables.declaration import TEST
from flakypipe.tables.judged import FAILURES, PROJECT_STATUS
from flakypipe.tables.store import RULE_FAILURES
from tests.support.environment import shared
from tests.support.pipeline import run_pipeline
from tests.support.targets import above, at_most

# The tests are divided into this many projects, in several ways at once.
DIVISIONS, NIGHTS, SHARE_RUN = (30, 5, 1), 12, 0.25
GREEN_WHEN_RED_SO_FAR = {"dask-distributed": 0.83}


def whole_source(history, folder):
    if history != "simulation":
        return shared(f"histories/{history}/source")
    flags = ["--tests=1500", "--days=60", "--set=break_rate=0.2", "--set=no_verdict_share=0"]
    subprocess.run([sys.executable, shared("tools/simulate.py"), folder, *flags], check=True)
    return folder / "source"


def thinned(source, folder):
    """Each test runs on a random share of the commits. Returns the ids."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("results*", "*.parquet"))
    tables = [pd.read_csv(file, dtype=str, keep_default_na=False) for file in source.glob("results*.csv.gz")]
    results = pd.concat([*tables, *map(pd.read_parquet, sorted(source.glob("*.parquet")))])
    run = results.groupby(["test_id", "commit"], observed=True).ngroup().to_numpy()
    results[np.random.default_rng(1).random(run.max() + 1)[run] < SHARE_RUN].to_parquet(folder / "results.parquet")
    return np.array(sorted(set(results["test_id"])))


def forecasts(source, folder):
    """A row for each night and project, with `is_green` by the judge that saw all results and all later ones."""
    hindsight = run_pipeline(source, folder / "whole").draft
    commits = Timeline.of(hindsight).commits.to_pandas().set_index("commit")
    breaks = hindsight.read(FAILURES, cause="breakage").select([*TEST, "first_failed_commit"]).to_pandas()
    breaks = breaks.merge(hindsight.read(RULE_FAILURES).to_pandas())
    # A break that was never fixed counts for as long as its test was seen to fail.
    began, ended = breaks["first_failed_position"], breaks["fixed_position"].fillna(breaks["last_failed_position"] + 1)
    ids = thinned(source, folder / "thin")
    projects = {f"{at}-of-{n}": part.tolist() for n in DIVISIONS for at, part in enumerate(np.array_split(ids, n))}
    days = commits.loc[commits["is_tested"], "time"].quantile(np.linspace(0.25, 0.95, NIGHTS)).dt.strftime("%F")
    for day in days.unique():
        night = run_pipeline(folder / "thin", folder / "warehouse", day, projects=projects).draft
        for row in night.read(PROJECT_STATUS).to_pylist():
            at = commits["position"][row["commit"]]
            broken = breaks.loc[(began <= at) & (at < ended), "test_id"]
            yield row | {"day": day, "is_green": not broken.isin(projects[row["project"]]).any()}


@pytest.mark.parametrize("history", ["simulation", "gap-packages", "dask-distributed"])
def test_p_green(tmp_path, history):
    rows = pd.DataFrame(forecasts(whole_source(history, tmp_path), tmp_path)).dropna(subset="p_green")
    rows.to_csv(tmp_path / "forecasts.csv")
    print(f"\n{history}\n{rows.groupby('state')['is_green'].agg(['size', 'mean']).round(3)}")
    red = rows.query("state == 'red'")["is_green"]
    at_most(
        "the share of red rows that were green", red.sum() / max(len(red), 1), 0.2, GREEN_WHEN_RED_SO_FAR.get(history)
    )
    rows = rows.query("state == 'uncertain'")
    print(rows.groupby(rows["project"].str.split("-").str[-1])[["p_green", "is_green"]].agg(["size", "mean"]).round(3))
    said, was = rows["p_green"], rows["is_green"]
    bands = rows.groupby(pd.cut(said, [0, 0.5, 0.8, 0.95, 1], include_lowest=True), observed=True)
    print(bands.agg(rows=("p_green", "size"), said=("p_green", "mean"), was=("is_green", "mean")).round(3))
    print(f"said {said.mean():.3f}, was {was.mean():.3f}; Brier {((said - was) ** 2).mean():.4f}", end=", ")
    print(f"by always saying what it was on average {was.var(ddof=0):.4f}")
    at_most("the error of the mean", abs(said.mean() - was.mean()), 0.05)
    gain = was.var(ddof=0) - ((said - was) ** 2).mean()
    above("the gain in Brier score over the best constant", gain, 0)
