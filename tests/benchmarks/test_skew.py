"""Lopsided inputs, each through a whole `flakypipe run`, each with the answer it must give."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from flakypipe import read_table
from tests.support.environment import BIN
from tests.support.measure import measure
from tests.support.pipeline import START

MANY = 100_000


def results(tests, commits, fails):
    return pd.DataFrame(
        {
            "test_id": "t" + pd.Series(tests).astype(str),
            "commit": "c" + pd.Series(commits).astype(str),
            "timestamp": START + pd.to_timedelta(commits, "min") + pd.to_timedelta(np.arange(len(tests)), "us"),
            "outcome": np.where(fails, "FAILED", "PASSED"),
        }
    )


def grid(tests, commits):
    return np.tile(np.arange(tests), commits), np.repeat(np.arange(commits), tests)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def run(source, tmp_path, request):
    def tables():
        cost = measure(BIN / "flakypipe", "run", source, "--warehouse", tmp_path / "warehouse")
        print(f"\n>> {request.node.name}: {cost}")
        return lambda name: read_table(name, str(tmp_path / "warehouse")).to_pandas()

    return tables


@pytest.mark.parametrize("commits", [1, 10_000])
def test_one_test_with_a_million_results(source, run, commits):
    number = np.arange(1_000_000)
    results(number * 0, number * commits // len(number), number % 1000 == 7).to_parquet(source / "results")
    table = run()
    assert table("outcomes")["results"].sum() == len(number)
    assert table("tests")["rule_label"].tolist() == ["flaky"]


def test_100_000_tests_fail_on_one_commit(source, run):
    tests, commits = grid(MANY, 10)
    results(tests, commits, commits == 5).to_parquet(source / "results")
    table = run()
    assert table("pattern_clusters")["size"].tolist() == [MANY]
    assert len(table("failures")) == MANY
    assert "flake" not in set(table("failures")["cause"])


def test_a_commit_touches_100_000_files(source, run):
    tests, commits = grid(1000, 100)
    results(tests, commits, (tests < 5) & (commits >= 50) & (commits < 60)).to_parquet(source / "results")
    listed = [{"commit": f"c{n}", "timestamp": START + timedelta(minutes=n), "author": "a"} for n in range(100)]
    pd.DataFrame(listed).to_csv(source / "commits", index=False)
    changes = [("c50", f"d{n % 500}/f{n}.x{n % 20}") for n in range(MANY)] + [(f"c{n}", "a.py") for n in range(100)]
    pd.DataFrame(changes, columns=["commit", "path"]).to_csv(source / "changes", index=False)
    rates = run()("extension_attribution").set_index("extension")
    assert rates.loc["x7", ["commits", "blame"]].tolist() == pytest.approx([1, 1])


def test_100_000_small_objects(source, run):
    for commit in range(100):
        (source / str(commit)).mkdir()
        time = START + timedelta(hours=commit)
        for test in range(MANY // 100):
            row = f"t{test},c{commit},{time.isoformat()},{'FAILED' if test == commit else 'PASSED'}"
            (source / f"{commit}/{test}.csv").write_text(f"test_id,commit,timestamp,outcome\n{row}\n")
    assert run()("outcomes")["results"].sum() == MANY
