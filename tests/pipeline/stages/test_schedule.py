import json

import pytest

from flakypipe.ranking.memory import Cause
from flakypipe.ranking.regression import HEURISTIC
from flakypipe.ranking.state import State
from flakypipe.tables.judged import TESTS
from flakypipe.tables.selection import SCHEDULE, SELECTION_ARRAYS, SELECTION_WEIGHTS
from tests.support.pipeline import results_of, rows_of, run_pipeline, write_csv
from tests.support.selection import eventful_history, publish_history


def causes_in(snapshot):
    state = State.stored(snapshot)
    failures = state.learned.knowledge.memory.failures
    ids = state.names["test_id"].to_pylist()
    return [(ids[test], Cause(cause).name) for test, cause in zip(failures.test, failures.cause, strict=True)]


def test_flakes_are_taken_out_of_what_the_model_learns(tmp_path):
    histories = {
        "once": "PFP",
        "twice": "PPFFP",
        "across a gap": "PPPF.FP",
        "often": "P~P~P~PFFP",
        "open": "P" * 9 + "F",
    }
    assert causes_in(publish_history(tmp_path, histories)) == [
        ("once", "FLAKE"),
        ("twice", "BREAK"),
        ("across a gap", "BREAK"),
        ("often", "FLAKE"),
        ("open", "UNDECIDED"),
    ]


def test_a_short_history_uses_the_heuristic(tmp_path):
    snapshot = publish_history(tmp_path, {"steady": "PPPPPP", "mended": "PFFPPP", "failing": "PPPPFF"})
    assert State.stored(snapshot).model == HEURISTIC
    assert rows_of(snapshot, SCHEDULE, "rank", "test_id") == {(1, "failing"), (2, "mended"), (3, "steady")}


def test_a_test_that_did_not_run_is_no_example_of_a_pass(tmp_path):
    histories, changes = eventful_history(1)
    absent = {f"absent{number}": "P" for number in range(50)}
    once = dict.fromkeys(absent, "P" + "S" * 89)
    passing = dict.fromkeys(absent, "P" * 90)
    absent_model, skipped_model, passing_model = (
        State.stored(publish_history(tmp_path / str(at), histories | others, changes=changes)).model
        for at, others in enumerate((absent, once, passing))
    )
    assert absent_model == skipped_model
    assert passing_model.breaking["intercept"] < absent_model.breaking["intercept"] - 0.5


def test_the_model_learns_whether_nearness_matters(tmp_path):
    histories, changes = eventful_history(1)
    misleading = eventful_history(2)[1]
    true, false = (
        State.stored(publish_history(tmp_path / str(at), histories, changes=each)).model.breaking_by_change
        for at, each in enumerate((changes, misleading))
    )
    assert true["name_nearness"] > 2 > false["name_nearness"]


def test_the_order_of_stored_rows_changes_nothing(tmp_path):
    histories, changes = eventful_history(1)
    one = publish_history(tmp_path / "one", histories, changes=changes)
    other = publish_history(tmp_path / "other", dict(reversed(histories.items())), changes=changes)
    for table in (SCHEDULE, SELECTION_WEIGHTS, SELECTION_ARRAYS):
        assert json.dumps(one.read(table).to_pylist()) == json.dumps(other.read(table).to_pylist())


def test_runs_before_the_newest_are_not_read_but_their_tests_stay(tmp_path):
    histories = {"broke long ago": "PFF" + "P" * 70, "ran long ago": "P", "broke lately": "P" * 70 + "FFP"}
    snapshot = publish_history(tmp_path, histories, {"selection_history_runs": 5})
    assert causes_in(snapshot) == [("broke lately", "BREAK")]
    assert rows_of(snapshot, SCHEDULE, "test_id") == {(test_id,) for test_id in histories}


@pytest.mark.parametrize("histories", [{}, {"a": "P"}, {"a": "F"}, {"a": "S"}, {"a": "I?"}])
def test_empty_and_tiny_histories(tmp_path, histories, cli):
    snapshot = publish_history(tmp_path, histories)
    assert rows_of(snapshot, SCHEDULE, "test_id", "rank") == {(test_id, 1) for test_id in histories}
    selection = cli("select", "--warehouse", tmp_path, "--as-of", "2026-03-02", "--budget", "100%", "--format", "json")
    assert [pick["test_id"] for pick in json.loads(selection.stdout)["picks"]] == list(histories)
    assert "no break" in cli("backtest", "--warehouse", tmp_path).stdout


def test_the_pipeline_schedules_every_test(demo):
    assert rows_of(demo.snapshot, SCHEDULE, "test_id", "variant") == rows_of(demo.snapshot, TESTS, "test_id", "variant")
    assert rows_of(demo.snapshot, SCHEDULE, "rank") == {(rank + 1,) for rank in range(demo.snapshot.count(TESTS))}


def test_the_rule_judge_gives_the_schedule_that_the_same_verdicts_give_directly(tmp_path):
    histories = {"steady": "PPPPPP", "mended": "PFFPPP", "failing": "PP~PFF", "unbuilt": "PP.PPB", "skipped": "SS"}
    write_csv(tmp_path / "source/results.csv", results_of(histories, hours_apart=24))
    piped = run_pipeline(tmp_path / "source", tmp_path / "piped", until="schedule", judge="rule").draft
    assert rows_of(piped, SCHEDULE) == rows_of(publish_history(tmp_path / "direct", histories), SCHEDULE)
