import json

import pytest

from flakypipe.ranking.state import State
from flakypipe.tables.judged import TESTS
from flakypipe.tables.selection import SCHEDULE, SELECTION_ARRAYS
from tests.support.pipeline import results_of, rows_of, run_pipeline, write_csv
from tests.support.selection import eventful_history, publish_history


def failures_in(snapshot):
    state = State.stored(snapshot)
    failures, ids = state.learned.knowledge.memory.failures, state.names["test_id"].to_pylist()
    return sorted((ids[test], length) for test, length in zip(failures.test, failures.length, strict=True))


def test_each_failure_is_remembered_with_its_length(tmp_path):
    histories = {"once": "PFP", "across a gap": "PPPF.FP", "retried": "P~PFFP", "unbuilt": "PBBB"}
    expected = [("across a gap", 2), ("once", 1), ("retried", 1), ("retried", 2), ("unbuilt", 3)]
    assert failures_in(publish_history(tmp_path, histories)) == expected


def test_the_likeliest_to_fail_rank_first(tmp_path):
    histories = {"steady": "PPPPPP", "mended": "PFFPPP", "failing": "PPPPFF", "flaked": "PFPPPP"}
    ranks = rows_of(publish_history(tmp_path, histories), SCHEDULE, "rank", "test_id")
    assert ranks == {(1, "failing"), (2, "mended"), (3, "flaked"), (4, "steady")}


def test_the_order_of_stored_rows_changes_nothing(tmp_path):
    histories, changes = eventful_history(1)
    one = publish_history(tmp_path / "one", histories, changes=changes)
    other = publish_history(tmp_path / "other", dict(reversed(histories.items())), changes=changes)
    for table in (SCHEDULE, SELECTION_ARRAYS):
        assert json.dumps(one.read(table).to_pylist()) == json.dumps(other.read(table).to_pylist())


def test_runs_before_the_newest_are_not_read_but_their_tests_stay(tmp_path):
    histories = {"broke long ago": "PFF" + "P" * 70, "ran long ago": "P", "broke lately": "P" * 70 + "FFP"}
    snapshot = publish_history(tmp_path, histories, {"selection_history_runs": 5})
    assert failures_in(snapshot) == [("broke lately", 2)]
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
