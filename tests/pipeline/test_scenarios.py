"""One pipeline run holds all the scenarios; each test looks at its own."""

import pytest

from flakypipe.tables import judged, published
from tests.support.pipeline import results_of, rows_of, run_pipeline, write_csv

HISTORIES = {
    "steady": "PPPPPP",
    "never_ran": "SS??II",
    "born_broken": "FFFFFF",
    "broke_and_mended": "PPFFPP",
    "flips": "PFPFPP",
    "retried": ["P", "FP", "P"],
    "timed_out_then_passed": ["P", "TP"],
    "broke_behind_a_bad_build": "PBIT.F",
    **{f"suite_{number}": "FPFPFF" for number in range(3)},
    "old_name": "PPP",
    "new_name": "...FFF",
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenarios")
    rows = [
        *results_of(HISTORIES),
        *results_of({"disk_full": "PFP"}, message="OSError: No space left on device"),
        *results_of({"steady": "FFFFFF"}, branch="topic/x"),
        *results_of({"matrix": "PP"}, run_id="7", job="linux"),
        *results_of({"matrix": "PF"}, run_id="7", job="windows"),
    ]
    write_csv(folder / "source/results.csv", rows)
    settings = {"judge": "rule", "aliases": {"old_name": "new_name"}, "infrastructure_patterns": ["(?i)no space left"]}
    return run_pipeline(folder / "source", folder / "warehouse", until="attribute", **settings).draft


def about(test_id, tables, table, *columns):
    return {row[1:] for row in rows_of(tables, table, "test_id", *columns) if row[0] == test_id}


@pytest.mark.parametrize(
    ("test_id", "label", "transitions", "cluster_size"),
    [
        ("steady", "stable", 0, 0),
        ("never_ran", "no_verdict", 0, 0),
        ("born_broken", "always_failing", 0, 0),
        ("broke_and_mended", "pure_failure", 2, 1),
        ("flips", "flaky", 4, 1),
        ("retried", "flaky", 0, 0),
        ("timed_out_then_passed", "flaky", 0, 0),
        ("suite_0", "shared_cause", 4, 3),
        ("disk_full", "stable", 0, 0),
    ],
)
def test_label(tables, test_id, label, transitions, cluster_size):
    columns = ("rule_label", "transitions", "cluster_size")
    assert about(test_id, tables, judged.TESTS, *columns) == {(label, transitions, cluster_size)}


def test_commits_without_a_verdict_are_suspects_too(tables):
    [(breakage, culprit)] = about("broke_behind_a_bad_build", tables, judged.FAILURES, "breakage_id", "culprit")
    suspects = {row[1:] for row in rows_of(tables, judged.SUSPECTS) if row[0] == breakage}
    assert (culprit, suspects) == ("c5", {(f"c{number}", 0.2) for number in range(1, 6)})


def test_a_failure_with_no_earlier_pass_blames_no_one(tables):
    assert about("born_broken", tables, judged.FAILURES, "length", "culprit", "breakage_id") == {(6, None, None)}


def test_a_renamed_test_keeps_its_history(tables):
    assert about("new_name", tables, published.EDGES, "previous_commit", "commit", "edge") == {("c2", "c3", "negative")}
    assert about("old_name", tables, judged.TESTS) == set()


def test_two_jobs_that_disagree_are_a_collision_and_no_flake(tables):
    assert about("matrix", tables, judged.TESTS, "has_collision", "rule_label") == {(True, "pure_failure")}


def test_each_outcome_has_its_owner(tables):
    assert rows_of(tables, published.OUTCOMES, "outcome", "owner") == {
        ("PASSED", None),
        ("SKIPPED", None),
        ("FAILED", "development"),
        ("FAILED_TO_BUILD", "development"),
        ("ABORTED_BY_TOOL", "development"),
        ("INTERNAL_ERROR", "infrastructure"),
        ("PENDING", "infrastructure"),
    }
