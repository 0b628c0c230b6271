import subprocess
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from flakypipe.ci.marking import current_marks
from flakypipe.config import Settings
from flakypipe.diagnosis.bisection import Beliefs
from flakypipe.diagnosis.verify import MOST_CHANCE, chance_if_unfixed
from tests.diagnosis.test_diagnose import POLLUTES, SHOP, VICTIM

slow = pytest.mark.slow
TEST = "test_m.py::test_it"


def git(*words):
    return subprocess.check_output(["git", *words], text=True).strip()


def test_the_chance_if_unfixed_is_fishers():
    assert chance_if_unfixed(6, 6, 5) == pytest.approx(1 / 462)
    assert chance_if_unfixed(1, 3, 1) == pytest.approx(3 / 4)


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.9])
def test_at_most_one_in_a_hundred_fixes_that_fix_nothing_would_pass(rate):
    """The base is run until it has failed six times, and the change until it fails or has passed enough."""
    runs = 6 + np.random.default_rng(1).negative_binomial(6, rate, 500)
    needed = [next(m for m in count(1) if chance_if_unfixed(6, int(n), m) <= MOST_CHANCE) for n in runs]
    assert np.mean((1 - rate) ** np.array(needed)) <= 0.01


@pytest.mark.parametrize("rate", [1, 0.2])
def test_beliefs_find_the_culprit_among_32(rate):
    random, right = np.random.default_rng(1), 0
    for culprit in range(1, 33):
        beliefs = Beliefs(np.ones(33))
        beliefs.search(lambda position, culprit=culprit: bool(position >= culprit and random.random() < rate))
        right += beliefs.blame.argmax() == culprit
    assert right >= 31


def test_commits_that_cannot_run_share_the_blame_with_the_next():
    beliefs = Beliefs(np.ones(9))
    beliefs.search(lambda position: None if position in (3, 4) else position >= 4)
    assert beliefs.blame[3:6] == pytest.approx([1 / 3] * 3, abs=0.01)


@slow
def test_only_a_fix_is_verified_and_recorded(project, answer_of):
    project.write(test_m=VICTIM, test_z=POLLUTES)
    project.commit(SHOP)
    flags = ("--base", "main", "--record", "--source", "../source")
    project.write(test_z=POLLUTES.replace("test_sale", "test_offer"))
    assert answer_of("verify", TEST, *flags)["exit_code"] == 1
    project.write(test_z=POLLUTES + "    shop.PRICES.clear()\n")
    answer = answer_of("verify", TEST, *flags)
    assert (answer["is_fixed"], answer["exit_code"], answer["chance_if_unfixed"] < 0.01) == (True, 0, True)
    assert [mark.kind for mark in current_marks(Settings(source="../source"), None)] == ["fixed"]


@slow
def test_a_flake_that_the_base_does_not_show_is_not_verified(project, answer_of, monkeypatch):
    monkeypatch.setattr("flakypipe.diagnosis.chance._MOST_RUNS", 1)
    monkeypatch.setattr("flakypipe.diagnosis.chance._RUNS_UNDER_LOAD", 0)
    project.write(test_m=VICTIM)
    project.commit(SHOP)
    answer = answer_of("verify", TEST, "--base", "main")
    assert (answer["exit_code"], "could not be reproduced" in answer["summary"]) == (1, True)


@slow
def test_bisect_finds_what_makes_a_test_raise_only_in_another_time_zone(project, answer_of, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setattr("flakypipe.diagnosis.chance._MOST_RUNS", 1)
    project.write(test_m="import shop\ndef test_it():\n    if shop.IS_LOCAL and time.timezone < 0:\n        {}[1]")
    commits = []
    for text in ("IS_LOCAL = False", "IS_LOCAL = True", "IS_LOCAL = True  # Still."):
        project.commit({"shop.py": text})
        commits.append(git("rev-parse", "HEAD"))
    assert answer_of("bisect", TEST, "--good", commits[0])["culprit"] == commits[1]


@slow
def test_bisect_steps_over_what_does_not_build_and_runs_each_commits_own_code(project, answer_of, monkeypatch):
    project.write(test_m=VICTIM)
    commits = []
    for text in ["PRICES = {}", "PRICES = {}", "PRICES = (", "PRICES = (", "PRICES = {}", *["PRICES = {1: 2}"] * 3]:
        project.commit({"src/shop.py": text})
        commits.append(git("rev-parse", "HEAD"))
    project.files({"src/shop.py": "PRICES = {}  # Not yet committed."})
    # As after `pip install -e`, the package is found by a path into the work tree that no variable holds.
    (site := Path("../site").resolve()).mkdir()
    (site / "sitecustomize.py").write_text(f"import sys; sys.path.append({str(Path('src').resolve())!r})")
    monkeypatch.setenv("PYTHONPATH", str(site))
    answer = answer_of("bisect", TEST, "--good", commits[0], "--record", "--source", "../source")
    assert (answer["culprit"], answer["suspects"][0]["commit"], answer["exit_code"]) == (commits[5], commits[5], 0)
    assert [mark.commit for mark in current_marks(Settings(source="../source"), None)] == [commits[5]]
    assert (git("branch", "--show-current"), git("status", "--short")) == ("main", "M src/shop.py")
