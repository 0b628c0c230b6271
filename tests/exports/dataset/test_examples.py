"""Features and labels, read from the internal profile, whose ids and figures are real."""

from datetime import datetime, timedelta
from itertools import pairwise, takewhile

import numpy as np
import pytest

from flakypipe.exports.dataset import labels as sampling
from flakypipe.tables.dataset import TASKS
from flakypipe.warehouse import Warehouse


@pytest.fixture(scope="module")
def early(nights, export_of):
    return export_of(nights.early, "internal")


@pytest.fixture(scope="module")
def later(nights, export_of):
    return export_of(nights.later, "internal")


def pick(row, *names):
    return tuple(row[name] for name in names)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_no_feature_changes_when_later_data_is_added(task, early, later, rows_by_key):
    before, after = rows_by_key(early, task.name), rows_by_key(later, task.name)
    known = [field.name for field in task.fields("internal") if field.role in ("id", "feature")]
    known.remove("repository")
    in_both = before.keys() & after.keys()
    assert {key: pick(before[key], *known) for key in in_both} == {key: pick(after[key], *known) for key in in_both}
    # Only commits that fall into a gap between the new splits may be missing.
    assert len(in_both) > 0.9 * len(before)


def test_a_late_rerun_changes_a_label(early, later, rows_by_key):
    before, after = rows_by_key(early, "failures"), rows_by_key(later, "failures")
    changes = {(before[key]["label_source"], after[key]["label_source"]) for key in before.keys() & after.keys()}
    assert ("computed", "reruns") in changes


def plain_results(nights):
    for row in nights.results:
        if not (row["outcome"] == "FAILED" and row["message"] == "runner lost"):
            test = (row["test_id"].replace("old_name", "renamed"), row["variant"])
            yield {**row, "test": test, "time": datetime.fromisoformat(row["timestamp"])}


def first_times(results, outcome):
    matching = sorted((row for row in results if row["outcome"] in (outcome, "FLAKY")), key=lambda row: row["time"])
    return {row["commit"]: row["time"] for row in reversed(matching)}


def features_by_hand(results, now):
    """The slow and plain way, from one test's results."""
    past, since = [row for row in results if row["time"] < now], now - timedelta(days=30)
    main = [row for row in past if row["branch"] == "main"]
    passes = [(row["time"], "P") for row in main if row["outcome"] in ("PASSED", "FLAKY")]
    events = sorted([*passes, *((time, "F") for time in first_times(main, "FAILED").values())])
    marks, recent = ("".join(mark for time, mark in events if not start or time >= start) for start in (None, since))
    failed, passed = first_times(past, "FAILED"), first_times(past, "PASSED")
    return {
        "passes": len(passes),
        "recent_failures": recent.count("F"),
        "recent_failure_share": recent.count("F") / max(len(recent), 1),
        "recent_flakes": sum(max(failed[each], passed[each]) >= since for each in failed.keys() & passed.keys()),
        "recent_transitions": sum(left != right for left, right in pairwise(recent)),
        "failed_in_a_row": len(list(takewhile("F".__eq__, reversed(marks)))),
        "passes_since_failure": len(marks.rpartition("F")[2]) if "F" in recent else None,
    }


@pytest.mark.parametrize("task", ["failures", "test_breaks"])
def test_features_equal_a_plain_count_of_what_came_before_the_moment(task, nights, later, rows_by_key):
    by_test = {}
    for result in plain_results(nights):
        by_test.setdefault(result["test"], []).append(result)
    rows = rows_by_key(later, task)
    for (test_id, variant, commit), row in rows.items():
        results = by_test[test_id, variant]
        now = first_times(results, "FAILED")[commit] if task == "failures" else row["committed_at"]
        expected = features_by_hand(results, now)
        others = (each for test, each in by_test.items() if test[0] == test_id and test[1] != variant)
        expected["recent_variant_failures"] = sum(features_by_hand(each, now)["recent_failures"] for each in others)
        if task == "failures":
            began = (first_times(each, "FAILED").get(commit) for each in by_test.values())
            expected["tests_failing"] = sum(time <= now for time in began if time) - 1
            others = (each for test, each in by_test.items() if test[0] == test_id and test[1] != variant)
            passed = (first_times(each, "PASSED").get(commit) for each in others)
            expected["variants_passing"] = sum(time <= now for time in passed if time)
        assert {name: row[name] for name in expected} == expected, (test_id, variant, commit)
    assert len(rows) > 100


def test_failures_are_labelled_by_reruns_or_by_the_judge(early, rows_by_key):
    rows = rows_by_key(early, "failures")
    found = {
        (test_id, commit): pick(row, "label", "label_source", "failed_in_a_row", "flakes_with_message")
        for (test_id, _, commit), row in rows.items()
        if test_id in ("app.cart.total", "retried")
    }
    assert found == {
        ("app.cart.total", "c20"): (True, "reruns", 0, 0),
        **{("app.cart.total", f"c{20 + later}"): (True, "computed", later, 0) for later in range(1, 5)},
        ("retried", "c5"): (False, "reruns", 0, 0),
        ("retried", "c9"): (False, "reruns", 0, 1),
    }


def test_a_message_is_new_only_the_first_time(early, rows_by_key):
    rows = rows_by_key(early, "failures")
    assert [rows["retried", "", commit]["is_new_message"] for commit in ("c5", "c9")] == [True, False]


def test_only_the_commit_and_run_where_a_breakage_began_are_positive(early, rows_by_key):
    runs, commits = rows_by_key(early, "test_breaks"), rows_by_key(early, "commit_breaks")
    positives = [key for key, row in runs.items() if row["label"] and key[0] in ("app.cart.total", "retried")]
    assert positives == [("app.cart.total", "", "c20")]
    assert [runs["app.cart.total", "", commit]["is_touched"] for commit in ("c19", "c20")] == [False, True]
    assert pick(commits["c20"], "label", "label_source", "files", "extensions") == (True, "reruns", 1, "py")
    assert pick(commits["c18"], "files", "folders", "extensions") == (2, 2, "eve,py")


def test_the_rule_judge_claims_no_confidence(early, later, rows_by_key):
    key = ("app.cart.total", "", "c21")
    assert rows_by_key(early, "failures")[key]["label_confidence"] >= 0.5
    assert rows_by_key(later, "failures")[key]["label_confidence"] is None


def test_weights_of_a_sample_add_up_to_all_verdicts(demo, monkeypatch):
    snapshot = Warehouse(str(demo.warehouse)).published()
    monkeypatch.setattr(sampling, "_FEWEST_SAMPLED", 1)
    whole, part = (sampling.sample_verdicts(snapshot, n, np.random.default_rng(1)) for n in (10**6, 2000))
    assert set(whole["weight"]) == {1}
    assert 1000 < len(part) < 2100
    assert part["weight"].sum() == pytest.approx(len(whole), rel=0.08)
