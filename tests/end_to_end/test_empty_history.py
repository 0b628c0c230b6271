"""Results exist, yet the history has none. Every command still answers."""

import pytest

from tests.support.pipeline import results_of, write_csv


@pytest.mark.parametrize(
    ("columns", "as_of"),
    [
        pytest.param({"branch": "master"}, "2026-03-01", id="the main branch has another name"),
        pytest.param({}, "2026-02-01", id="the day is before the first result"),
    ],
)
def test_empty_history(cli, tmp_path, columns, as_of):
    write_csv(tmp_path / "source/results.csv", results_of({"a": "PFP"}, **columns))
    warehouse = ("--warehouse", tmp_path / "warehouse")
    run = cli("run", tmp_path / "source", "--as-of", as_of, *warehouse)
    assert run.exit_code == 0, run.output
    assert ("set main_branch" in run.output) == bool(columns)
    assert cli("table", "tests", "--format", "json", *warehouse).stdout.split() == ["[", "]"]
    assert cli("select", "--budget", "10%", "--as-of", as_of, *warehouse).exit_code == 0
    assert cli("report", "--out", tmp_path / "report", *warehouse).exit_code == 0
    for command in (("explain", "a"), ("backtest",), ("dataset", "--out", tmp_path / "dataset")):
        assert cli(*command, *warehouse).output.strip()
