import pytest
from scipy.stats import binomtest

from flakypipe.tables.flakes import FLAKE_SIGNATURES, MESSAGE_GROUPS
from flakypipe.tables.judged import TESTS
from flakypipe.tables.selection import SCHEDULE, SELECTION_TESTS
from tests.support.pipeline import rows_of


@pytest.mark.parametrize(
    ("test", "status", "reason"),
    [
        ("joins_late", "healthy", "It flaked in none of 187 verdicts"),
        ("job0.py::test_outage", "healthy", "It flaked in none of 193 verdicts"),
        ("builds_again", "healthy", "It flaked in none of 192 verdicts"),
        ("socket.py::test_flaky", "flaky", "It flaked in 8 of 194 verdicts"),
        ("flaky_with_a_real_break", "flaky", "It flaked in 4 of 180 verdicts"),
        ("flaky_and_broken", "broken", "It has failed on 6 commits in a row so far."),
        ("first_failure", "broken", "It has failed once so far."),
        ("test_removed", "healthy", "It is no longer reported"),
        ("switched_off", "broken", "It has failed on 7 commits"),
        ("does_not_build", "blocked", "Its latest run did not build."),
    ],
)
def test_status(rows, test, status, reason):
    [(found, why)] = rows(TESTS, test, "status", "reason")
    assert (found, why[: len(reason)]) == (status, reason)


def test_passing_and_then_failing_every_later_run_is_a_break_from_outside_and_no_flake(rows):
    assert rows(TESTS, "from_outside", "rule_label", "status", "flakes") == [("flaky", "broken", 0)]
    assert rows(FLAKE_SIGNATURES, "from_outside", "flakes") == []


def test_the_flake_rate_has_a_wilson_interval(rows):
    [found] = rows(TESTS, "net/", "flake_rate", "flake_rate_low", "flake_rate_high")
    assert found == pytest.approx((8 / 194, *binomtest(8, 194).proportion_ci(method="wilson")))


def test_a_retried_flake_costs_time_and_an_unretried_one_a_red_run(rows):
    assert rows(TESTS, "test_retried", "rerun_s", "red_runs") == [(8, 0)]
    assert rows(TESTS, "net/", "rerun_s", "red_runs") == [(0, 8)]


def test_a_template_masks_the_number_that_varied(rows):
    assert rows(FLAKE_SIGNATURES, "net/", "template") == [("ConnectionResetError: port # reset",)]


def test_a_test_that_is_gone_comes_last_and_is_unknown_to_select(story, rows):
    assert rows(SCHEDULE, "test_removed", "rank", "p_transition") == [(story.count(TESTS), 0)]
    assert story.count(SELECTION_TESTS) == story.count(TESTS) - 1


def test_messages_that_differ_in_numbers_form_one_group_with_a_hint(story, rows):
    assert rows_of(story, MESSAGE_GROUPS, "signature", "hint", "tests", "flakes", "red_runs") == {
        ("ConnectionResetError: port # reset", "network", 1, 8, 8),
        ("TimeoutError: waited # ms", "waiting and sleeping", 2, 4, 0),
    }
    assert rows(FLAKE_SIGNATURES, "test_retried", "flakes", "longest_failed_attempts") == [(3, 2)]
