"""What it costs the judge and selection to see each shard by itself, where libraries break tests in many packages."""

import subprocess
import sys
from datetime import date

import pandas as pd
import pytest

from flakypipe.exports.ablation import scores_of
from flakypipe.tables.judged import FAILURES
from tests.benchmarks.test_selection_quality import later_culprits_caught
from tests.support.environment import shared
from tests.support.pipeline import run_pipeline

TESTS = 10_000


def scores(snapshot, simulation):
    truth = pd.read_csv(simulation / "truth/failures.csv").rename(columns={"commit": "first_failed_commit"})
    failures = snapshot.read(FAILURES).to_pandas()
    failures = failures.merge(truth, on=["test_id", "first_failed_commit"], suffixes=("", "_in_truth"))
    failures["is_real"] = failures["cause_in_truth"] == "breakage"
    failures["first"] = failures.groupby("first_failed_commit").ngroup()
    packages = failures["test_id"].str.partition(".")[0].groupby(failures["culprit_in_truth"]).transform("nunique")
    crossing = failures[packages > 1]
    return scores_of(failures) | {
        "crossing": crossing["culprit_in_truth"].nunique(),
        "published_as": crossing["breakage_id"].nunique(),
        "crossing_found": (crossing["cause"] == "breakage").mean(),
        "crossing_culprits": (crossing["culprit"] == crossing["culprit_in_truth"]).mean(),
        "caught": later_culprits_caught(snapshot, simulation, date(2026, 4, 15)),
    }


@pytest.mark.parametrize("seed", [31, 32])
def test_eight_parts_against_one(tmp_path, seed):
    flags = (f"--tests={TESTS}", "--days=60", f"--seed={seed}", "--set=break_rate=0.15")
    subprocess.run([sys.executable, shared("tools/simulate.py"), tmp_path, *flags], check=True)
    whole, in_shards = (
        scores(
            run_pipeline(tmp_path / "source", tmp_path / str(size), "2026-04-14", tests_per_task=size).draft, tmp_path
        )
        for size in (TESTS, TESTS // 8)
    )
    print(f"\n>> one shard: {whole}\n>> eight shards: {in_shards}")
    assert whole["crossing"] > 0
    assert in_shards["f1"] >= whole["f1"] - 0.02
    assert in_shards["published_as"] <= whole["published_as"]
    assert in_shards["caught"][0] >= whole["caught"][0] - 0.05
