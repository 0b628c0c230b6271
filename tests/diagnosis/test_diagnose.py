import os
from pathlib import Path

import pytest

from tests.diagnosis.conftest import shows_failure
from tests.gate.rerun.conftest import PYTEST

slow = pytest.mark.slow
STEADY = "@pytest.mark.parametrize('n', range(30))\ndef test_steady(n):\n    pass\n"
VICTIM = "import shop\ndef test_it():\n    assert shop.PRICES == {} and 'MODE' not in os.environ\n"
SHOP = {"shop.py": "PRICES = {}\n"}
POLLUTES = "import shop\ndef test_sale():\n    shop.PRICES['a'] = 1\n"


@pytest.mark.parametrize("name", ["test_a", pytest.param("test_z", marks=slow)])
def test_a_polluter_before_or_after_is_found_with_what_it_leaves(project, answer_of, name):
    project.files(SHOP)
    project.write(**{name: POLLUTES}, test_b=STEADY, test_m=VICTIM)
    answer = answer_of("diagnose", "test_m.py::test_it")
    assert (answer["kind"], answer["tests"]) == ("polluted", [f"{name}.py::test_sale"])
    assert answer["leaves_changed"] == ["shop.PRICES"]
    assert answer["runs"] <= 8
    assert not Path(".git/flakypipe").exists()
    assert shows_failure(answer)


@slow
def test_a_polluter_is_found_behind_a_test_that_cleans_up(project, answer_of):
    project.files(SHOP)
    sets, cleans = (
        "def test_sets():\n    os.environ['MODE'] = 'x'\n",
        "def test_cleans():\n    os.environ.pop('MODE', 0)\n",
    )
    project.write(test_a=cleans + sets + cleans.replace("cleans", "cleans_too"), test_m=VICTIM)
    answer = answer_of("diagnose", "test_m::test_it")
    assert (answer["tests"], answer["leaves_changed"]) == (["test_a.py::test_sets"], ["the environment variable MODE"])


@slow
def test_two_tests_that_pollute_only_together_are_both_named(project, answer_of):
    project.files(SHOP)
    adds = "def test_{0}():\n    shop.PRICES['{0}'] = 1\n"
    victim = "def test_it():\n    assert len(shop.PRICES) < 2\n"
    project.write(test_a="import shop\n" + adds.format("one") + STEADY.replace("30", "4") + adds.format("two") + victim)
    assert answer_of("diagnose", "test_a.py::test_it")["tests"] == ["test_a.py::test_one", "test_a.py::test_two"]


@slow
def test_a_file_that_a_polluter_writes_is_named_and_not_left_behind(project, answer_of):
    writes = "def test_writes():\n    open('lock', 'w').close()\n"
    project.write(test_a=writes + "def test_it():\n    assert not os.path.exists('lock')\n")
    project.commit()
    before = set(Path().iterdir())
    assert answer_of("diagnose", "test_a.py::test_it")["leaves_changed"] == ["the file lock"]
    assert set(Path().iterdir()) == before


@slow
@pytest.mark.parametrize(
    ("code", "kind", "factor"),
    [
        ("A = []\ndef test_a():\n    A.append(1)\ndef test_it():\n    assert A", "needs_other", None),
        ("A = []\ndef test_it(tmp_path):\n    A.append(1)\n    assert A == [1]", "not_repeatable", None),
        ("def test_it():\n    os.mkdir('made')", "not_repeatable", None),
        ("def test_it():\n    assert 1 == 2", "broken", None),
        ("def test_it():\n    assert list({'new', 'sale'}) == ['new', 'sale']", "random", "hash_seed"),
        ("import random\ndef test_it():\n    assert random.random() > 0.1", "random", "random_seed"),
        ("import numpy\ndef test_it():\n    assert numpy.random.random() > 0.1", "random", "random_seed"),
        ("def test_it():\n    assert time.timezone >= 0", "random", "time_zone"),
        ("def test_it():\n    assert calls() % 3", "random", None),
    ],
)
def test_each_kind_gets_a_line_that_shows_it(project, answer_of, monkeypatch, code, kind, factor):
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setattr("flakypipe.diagnosis.chance._MOST_RUNS", 8)
    project.write(test_a=code)
    answer = answer_of("diagnose", "test_a.py::test_it")
    assert (answer["kind"], answer["factor"], answer["is_complete"]) == (kind, factor, True)
    assert shows_failure(answer)


@slow
def test_a_test_that_fails_only_on_busy_processors_depends_on_load(project, answer_of, monkeypatch):
    monkeypatch.setattr("flakypipe.diagnosis.chance._MOST_RUNS", 1)
    # Unlike `cmdline()`, this does not raise for a process that has just ended.
    siblings = "(it.info for it in psutil.process_iter(['ppid', 'cmdline']) if it.info['ppid'] == os.getppid())"
    busy = f"any('while True' in ' '.join(it['cmdline'] or ()) for it in {siblings})"
    project.write(test_a=f"import psutil\ndef test_it():\n    assert not {busy}")
    assert answer_of("diagnose", "test_a.py::test_it")["factor"] == "load"


@slow
def test_a_steady_test_is_not_reproduced_and_the_rate_ruled_out_is_given(project, answer_of, monkeypatch):
    monkeypatch.setattr("flakypipe.diagnosis.chance._MOST_RUNS", 2)
    monkeypatch.setattr("flakypipe.diagnosis.chance._RUNS_UNDER_LOAD", 0)
    project.write(test_a="class TestIt:\n    def test_it(self):\n        assert not vars(self)\n        self.used = 1")
    answer = answer_of("diagnose", "test_a.py::TestIt::test_it")
    assert (answer["kind"], answer["reproduce"]) == ("not_reproduced", None)
    assert answer["rate_ruled_out"] == pytest.approx(1 - 0.05 ** (1 / 30), abs=1e-4)


def test_an_unknown_test_gets_the_nearest_names(project):
    project.write(test_a="def test_total():\n    pass")
    result = project.cli("diagnose", "test_a.py::test_totl", "--reports", "reports", "--", *PYTEST)
    assert (result.exit_code, "The nearest are: test_a::test_total" in result.stderr) == (1, True)


def test_at_the_time_limit_the_answer_so_far_is_given(project, answer_of):
    project.write(test_a="def test_it():\n    time.sleep(60 * (calls() > 1))\n    assert 0")
    Path(os.environ["CALLS"]).touch()
    answer = answer_of("diagnose", "test_a.py::test_it", "--time-limit", "4s")
    assert answer["is_complete"] is False
