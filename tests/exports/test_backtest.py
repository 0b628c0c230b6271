import json
from datetime import timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from flakypipe.ci.select.choosing import Request, choose
from flakypipe.cli.backtest_table import describe
from flakypipe.config import Settings
from flakypipe.exports.backtest.replay import backtest, forced_tests, replay
from flakypipe.exports.backtest.result import BACKTEST_KEY, Backtest
from flakypipe.exports.backtest.scoring import apfd
from flakypipe.exports.backtest.strategies import MostOftenFailed, MostRecentlyFailed, Production, Random
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.runs import recent_history
from flakypipe.ranking.state import State
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.retention import clean
from tests.support.pipeline import START
from tests.support.selection import eventful_history, publish_history

STRATEGIES = [lambda history: Production(history, Settings()), Random, MostRecentlyFailed, MostOftenFailed]


def replayed(folder, strategy_of, histories, share=0.3, **details):
    """For each commit, the picks in their order; and the strategy."""
    history = recent_history(publish_history(folder, histories, **details), 1000)
    ids, strategy = np.array(history.tests["test_id"].to_pylist()), strategy_of(history)
    decided = replay(history, forced_tests(history, Settings()), strategy, Budget(share))
    return [ids[run.tests[each.order[each.is_picked[each.order]]]].tolist() for run, each in decided], strategy


@pytest.mark.parametrize("strategy_of", STRATEGIES)
def test_changing_the_future_changes_no_past_pick(tmp_path, strategy_of):
    now = 130
    (histories, changes), (other_histories, other_changes) = (eventful_history(seed, 160) for seed in (1, 2))
    # The results of the commit being chosen for are the future too. So are later changes, and later tests.
    altered = {test_id: past[:now] + other_histories[test_id][now:] for test_id, past in histories.items()}
    altered |= {f"aaa.test_part{number}::test_later": "." * (now + 1) + "F" * 20 for number in range(5)}
    altered_changes = {at: (changes if at <= now else other_changes)[at] for at in changes}
    durations = {test_id: 1 + number % 3 for number, test_id in enumerate(altered)}
    one, _ = replayed(tmp_path / "one", strategy_of, histories, changes=changes, durations=durations)
    other, _ = replayed(tmp_path / "other", strategy_of, altered, changes=altered_changes, durations=durations)
    assert one[: now + 1] == other[: now + 1]
    assert one[now + 1 :] != other[now + 1 :]


@pytest.mark.parametrize("strategy_of", STRATEGIES)
def test_results_that_were_not_scheduled_are_never_seen(tmp_path, strategy_of):
    histories, changes = eventful_history(1, 160)
    picks, _ = replayed(tmp_path / "one", strategy_of, histories, changes=changes)
    all_skips_fail = {
        test_id: "".join(mark if test_id in picked else "F" for mark, picked in zip(marks, picks, strict=True))
        for test_id, marks in histories.items()
    }
    assert all_skips_fail != histories
    assert replayed(tmp_path / "other", strategy_of, all_skips_fail, changes=changes)[0] == picks


def test_the_replay_picks_what_select_would(tmp_path):
    histories, changes = eventful_history(3, 12)
    picks, _ = replayed(tmp_path / "whole", STRATEGIES[0], histories, changes=changes)
    seen = {
        test_id: "".join(mark if test_id in picked else "." for mark, picked in zip(marks, picks[:-1], strict=False))
        for test_id, marks in histories.items()
    }
    state = State.stored(publish_history(tmp_path / "seen", seen, changes=changes))
    selection = choose(state, Request(Budget(0.3), (START + timedelta(days=11)).date(), 21, changes[11]))
    assert [pick.test_id for pick in selection.picks] == picks[-1]


def test_the_figures_of_a_history_worked_by_hand(tmp_path):
    # With no budget, only the first day's tests and edited tests run.
    histories = {"tests.test_a::t": "PFFPP", "tests.test_b::t": "PPFFF", "tests.test_c::t": "PFFPP", "flake": "PPFPP"}
    snapshot = publish_history(tmp_path, histories, changes={1: ["tests/test_a.py"], 4: ["tests/test_b.py"]})
    result = backtest(snapshot, Settings(backtest_budgets=[0, 1]))
    assert (result.commits, result.breaking_commits, result.transitions, result.recommended_budget) == (5, 2, 5, 1)
    ours = result.scores[0]
    assert (ours.breaking_commits_caught, ours.transitions_caught, ours.never_detected) == (1, 1, 0)
    assert (ours.commit_recall.value, ours.transition_recall.value) == (1 / 2, 1 / 5)
    assert (ours.time_saved.value, ours.safe_skips.value) == (14 / 20, 10 / 14)
    assert (ours.delay_hours.value, ours.commits_over_budget) == ((0 + 48) / 2, 3)
    assert ours.missed_commits == ["c2"]
    assert describe(result).startswith("A budget of 100% saves 0% of the tests and misses none of 2 breaking")
    assert ours.commit_recall.low < 0.5 < ours.commit_recall.high
    assert {(score.commit_recall.value, score.time_saved.value) for score in result.scores[4:]} == {(1, 0)}


def test_every_strategy_keeps_to_the_budget_but_for_new_tests(tmp_path):
    histories, changes = eventful_history(1, 60, modules=199)
    snapshot = publish_history(tmp_path, histories, changes=changes)
    scores = backtest(snapshot, Settings(backtest_budgets=[0.1], max_skip_days=5)).scores
    assert [1 - score.time_saved.value for score in scores] == pytest.approx([(1 + 59 * 0.1) / 60] * 4)


def test_apfd_follows_its_definition():
    assert apfd(np.array([True, False, True, False, False])) == pytest.approx(1 - (1 + 3) / (5 * 2) + 1 / (2 * 5))


def test_the_command_recommends_a_budget_and_keeps_its_result(tmp_path, cli):
    histories, changes = eventful_history(1)
    snapshot = publish_history(tmp_path, histories, changes=changes)
    arguments = ("backtest", "--warehouse", tmp_path, "--budget", "0%,30%", "--budget", "100%", "--recall", "80%")
    assert "Recommended for 80% of breaking commits: --budget 30%" in cli(*arguments, "--no-save").stdout
    assert snapshot.store.read(BACKTEST_KEY) is None
    printed = json.loads(cli(*arguments, "--format", "json").stdout)
    ours, *baselines = (score["breaking_commits_caught"] for score in printed["scores"] if score["budget"] == 0.3)
    assert ours > max(baselines)
    clean(Warehouse(str(tmp_path)), 1, timedelta(0))
    assert json.loads(snapshot.store.read(BACKTEST_KEY)) == printed
    assert "not a share" in cli("backtest", "--warehouse", tmp_path, "--budget", "5m").stderr


def test_the_job_stores_a_result(tmp_path):
    from jobs.backtest import job

    snapshot = publish_history(tmp_path, {"a": "PFFP", "b": "PPPP"})
    assert CliRunner().invoke(job, env={"FLAKYPIPE_WAREHOUSE": str(tmp_path)}).exit_code == 0
    assert Backtest.model_validate_json(snapshot.store.read(BACKTEST_KEY)).breaking_commits == 1
