"""A table of dependencies in the source, and what the judge, the backtest and the data set make of it."""

from datetime import timedelta

import pytest

from flakypipe.config import Settings
from flakypipe.exports.backtest.replay import backtest
from flakypipe.exports.dataset.export import build_export
from flakypipe.tables.judged import FAILURES
from flakypipe.tables.published import REJECTED_INPUTS
from tests.support.pipeline import START, results_of, rows_of, run_pipeline, write_csv

COMMITS, MODULES = 120, 6
# Names tell nothing: test n uses the file of the n-th letter. Tests run on every third commit.
FILES = [f"src/{letter}.c" for letter in "uvwxyz"]
CULPRITS = {13: 1, 32: 2, 52: 4, 71: 5, 85: 1, 104: 2}


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    root = tmp_path_factory.mktemp("reach")
    marks = {f"t{n}": ["." if at % 3 else "P" for at in range(COMMITS + 1)] for n in range(MODULES)}
    for culprit, module in CULPRITS.items():
        for at in range(culprit, culprit + 9):
            marks[f"t{module}"][at] = "." if at % 3 else "F"
    write_csv(root / "source/results.csv", results_of(marks, hours_apart=2))
    times = [(START + timedelta(hours=2 * at)).isoformat() for at in range(COMMITS + 1)]
    commits = [{"commit": f"c{at}", "timestamp": time, "author": "a@example.org"} for at, time in enumerate(times)]
    write_csv(root / "source/commits.csv", commits)
    paths = ((at, path) for at in range(COMMITS + 1) for path in (FILES[at % MODULES], "README.md"))
    write_csv(root / "source/changes.csv", [{"commit": f"c{at}", "path": path} for at, path in paths])
    without = run_pipeline(root / "source", root / "warehouse", until="schedule")
    without.warehouse.publish(without.draft.release)
    uses = [{"Test ID": f"t{n}", "Path": f"./{path}", "commit": "c0"} for n, path in enumerate(FILES)]
    write_csv(root / "source/uses.csv", [*uses, {"Test ID": "t0", "Path": "", "commit": "c0"}])
    return without.draft, run_pipeline(root / "source", root / "warehouse").draft


def test_a_commit_that_a_test_cannot_reach_is_a_poor_suspect(nights):
    without, known = (rows_of(night, FAILURES, "test_id", "culprit") for night in nights)
    assert known == {(f"t{module}", f"c{culprit}") for culprit, module in CULPRITS.items()}
    assert without != known


def test_a_row_with_no_path_is_rejected(nights):
    assert rows_of(nights[1], REJECTED_INPUTS, "path", "reason") == {("uses.csv", "Its path is empty.")}


def test_the_backtest_ranks_by_reach(nights):
    settings = Settings(backtest_budgets=[0.5], max_skip_days=100)
    without, known = (backtest(night, settings).scores[0] for night in nights)
    assert without.missed_commits
    assert not known.missed_commits


def test_the_internal_data_set_tells_what_a_commit_reaches(nights):
    def told(night):
        tables = build_export(night, Settings(dataset_profile="internal")).tables["test_breaks"].values()
        return {(row["test_id"], row["commit"]): row["is_reached"] for table in tables for row in table.to_pylist()}

    without, known = map(told, nights)
    assert set(without.values()) == {None}
    # Every commit also changes the README, of which no record tells.
    reached = {(test_id, commit) for test_id, commit in known if test_id == f"t{int(commit[1:]) % MODULES}"}
    assert {pair for pair, is_reached in known.items() if is_reached} == reached
