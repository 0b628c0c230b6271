import pytest

from flakypipe.pipeline.judging.loading import attempt_facts
from flakypipe.tables.flakes import NEXT_RUNS
from flakypipe.tables.judged import FAILURES, SUSPECTS
from tests.support.judging import Project, lasting
from tests.support.pipeline import rows_of


def test_the_real_break_of_a_flaky_test_is_not_hidden(rows):
    assert set(rows(FAILURES, "mail/", "first_failed_commit", "rule_cause", "cause")) == {
        ("c10", "flake", "flake"),
        ("c44", "flake", "flake"),
        ("c77", "flake", "flake"),
        ("c126", "flake", "breakage"),
        ("c175", "flake", "flake"),
    }


def test_a_suite_that_habitually_fails_for_one_run_is_flaky(rows):
    assert rows(FAILURES, "web/", "rule_cause", "cause") == [("breakage", "flake")] * 30
    assert all("Such groups flake together" in reason for (reason,) in rows(FAILURES, "web/", "reason"))


def test_strangers_that_fail_in_one_run_are_an_outage_and_blame_nobody(rows):
    reason = "It failed once, then passed. So did 11 other tests in the same run, which points to an outage."
    assert rows(FAILURES, "outage", "cause", "breakage_id", "reason") == [("infrastructure", None, reason)] * 12


def test_the_first_failure_of_a_steady_test_is_not_excused_while_it_lasts(rows):
    assert rows(FAILURES, "first_failure", "cause") in ([("breakage",)], [("unknown",)])


def test_a_test_that_never_passed_has_no_suspects(rows):
    assert rows(FAILURES, "never_passed", "cause", "culprit", "breakage_id") == [("breakage", None, None)]


def test_relatives_form_one_breakage_although_one_ran_later(rows):
    assert rows(FAILURES, "shop/", "first_failed_commit") == [("c63",)] * 3 + [("c65",)]
    assert len(set(rows(FAILURES, "shop/", "breakage_id"))) == 1


def test_blame_goes_to_the_suspect_that_changed_the_code_under_test(story, rows):
    [(breakage, culprit)] = set(rows(FAILURES, "shop/", "breakage_id", "culprit"))
    blame = dict(tuple(row.values())[1:] for row in story.read(SUSPECTS, breakage_id=breakage).to_pylist())
    assert culprit == "c61"
    assert set(blame) == {"c60", "c61", "c62", "c63"}
    assert blame["c61"] > 0.9
    assert sum(blame.values()) == pytest.approx(1)


def test_only_an_open_breakage_with_several_suspects_asks_for_a_run_of_its_steadiest_test(story):
    assert rows_of(story, NEXT_RUNS, "test_id", "commit", "suspects") == {("bank/test_ledger.py::test_0", "c192", 4)}


@pytest.mark.parametrize(
    ("marks", "runs", "failed", "in_a_row", "later_runs", "red_runs"),
    [
        ("FFP", "aaa", 2, 2, 0, 0),
        ("FP", "ab", 1, 1, 0, 1),
        ("PFF", "abc", 2, 2, 2, 2),
        ("PFF", "abb", 2, 2, 1, 1),
        ("PFF", "aaa", 2, 2, 0, 0),
        ("PFFP", "abcd", 2, 2, 0, 2),
        ("PFF", ["", "", ""], 2, 2, 2, 0),
        ("T~", "aa", 2, 2, 0, 0),
    ],
)
def test_the_order_of_attempts_tells_a_retry_from_a_later_break(marks, runs, failed, in_a_row, later_runs, red_runs):
    *counts, red = attempt_facts(marks, list(runs))
    assert (*counts, len(red)) == (failed, in_a_row, later_runs, red_runs)


@pytest.mark.parametrize("dead", [[14, 31, 32, 48], [10, *range(20, 28), 40], [14, 31, 58, 59]])
def test_a_dead_device_that_spares_some_tests_and_lists_others_is_an_outage(tmp_path, dead):
    project = Project(tmp_path, 60)
    project.add_many(300, lambda test: {at: "Failed" for at in dead if test % 10 and (test + at) % 23}, "a", suites=20)
    project.add_many(300, variant="b", suites=20)
    for number in range(100):
        project.add(f"tests.group0.test_unit0::optional{number}", dict.fromkeys(dead, "Failed"), "a", on=dead)
    assert set(project.judge().verdicts["cause"]) == {"infrastructure"}


def test_code_that_twice_breaks_all_of_one_platform_is_no_outage(tmp_path):
    project, said = Project(tmp_path, 60), "ImportError: cannot import name 'fork'"
    project.add_many(100, lambda _: lasting(10, 4, said) | lasting(40, 5, said), "windows")
    project.add_many(100, variant="linux")
    assert set(project.judge().verdicts["cause"]) == {"breakage"}
