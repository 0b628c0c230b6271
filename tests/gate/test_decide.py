"""The statistics of the gate, on tests that are only chance."""

import random

import pytest

from flakypipe.experiments.runs import Scope
from flakypipe.gate.findings import Label
from flakypipe.gate.messages import are_among
from flakypipe.gate.rates import Tally, odds_of_worse
from tests.support.luck import gate, with_rates


def share_passed(before, after, trials, **known):
    chance = random.Random(0)
    shows = not known.get("is_reached")
    return (
        sum(gate(with_rates(chance, before, after, shows=shows), **known)[0].is_passed for _ in range(trials)) / trials
    )


@pytest.mark.parametrize(("rate", "on_record"), [(0.005, 0), (0.02, None), (0.1, 0.1), (0.3, 0.3)])
def test_an_innocent_flake_passes(rate, on_record):
    assert share_passed(rate, rate, 200, flake_rate=on_record) >= 0.99


@pytest.mark.parametrize("known", [{}, {"flake_rate": 0}, {"flake_rate": 0, "is_reached": True}])
def test_a_steady_test_that_now_fails_three_times_in_ten_is_stopped(known):
    assert share_passed(0, 0.3, 100, **known) <= 0.05


def test_a_known_flake_that_became_much_worse_is_stopped():
    assert share_passed(0.05, 0.6, 40, flake_rate=0.05) <= 0.05


def test_a_flake_that_the_tables_lack_passes_because_the_base_flakes_too():
    assert share_passed(0.3, 0.3, 40) >= 0.95


def test_a_plain_break_is_mostly_rerun_alone():
    answer, runs = gate(lambda experiment: not experiment.at_base, flake_rate=0)
    assert [finding.label for finding in answer.findings] == ["new"]
    assert runs == {Scope.ALONE: 4, Scope.IN_ORDER: 3}


def test_a_long_streak_of_a_test_that_has_passed_in_order_is_no_break():
    fails = iter([True] * 6 + [False] * 3 + [True] * 8 + [False] * 99)
    assert gate(lambda it: not it.at_base and next(fails), flake_rate=0)[0].is_passed


def test_a_race_that_shows_only_in_order_is_measured_in_order():
    in_order = iter([True, True, False] * 100)
    answer, _ = gate(lambda it: not it.at_base and it.scope is not Scope.ALONE and next(in_order), flake_rate=0)
    assert "The change makes it flaky" in answer.findings[0].evidence


def test_each_pass_of_a_steady_test_multiplies_the_odds_by_about_0_7():
    assert odds_of_worse(Tally(0, 1e4), Tally(0, 10), None) == pytest.approx(0.7**10, rel=0.01)


def test_only_a_number_that_varies_at_the_base_may_differ():
    at_base = ["waited 31 s for 2 replies", "waited 33 s for 2 replies"]
    assert are_among(["waited 35 s for 2 replies"], at_base)
    assert not are_among(["waited 31 s for 3 replies"], at_base)


@pytest.mark.parametrize(("flake_rate", "most_runs"), [(0, 6), (None, 8), (0.3, 22)])
def test_a_break_is_soon_stopped_where_only_the_whole_command_can_run(flake_rate, most_runs):
    answer, runs = gate(lambda experiment: not experiment.at_base, flake_rate=flake_rate, can_run_alone=False)
    assert [finding.label for finding in answer.findings] == [Label.NEW]
    assert runs.total() <= most_runs
