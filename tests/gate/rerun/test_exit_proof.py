"""An excused failure hides nothing else that went wrong, and no test that did not get its turn."""

import shlex
import sys

import pytest

from tests.gate.rerun.conftest import BREAK, FLAKE, PROSE, PYTEST, STEADY
from tests.support.environment import BIN

pytestmark = pytest.mark.slow
LEAK = "def pytest_sessionfinish(session):\n    if os.environ.get('LEAKED'):\n        session.exitstatus = 1\n"
OLD = "def test_old():\n    raise OSError('down')\n"


@pytest.fixture(autouse=True)
def few_reruns(project, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "2")
    project.flags += PROSE


@pytest.mark.parametrize(("step", "passes"), [("true", True), ("false", False)])
def test_a_muted_failure_hides_no_later_step(project, monkeypatch, step, passes):
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    project.write(test_a=OLD)
    project.mute("test_a::test_old")
    assert project.gate("sh", "-c", f"{shlex.join(PYTEST)} && {step}") == passes


def test_a_flake_passes_under_make(project):
    project.write(test_a=FLAKE)
    project.files({"Makefile": f"test:\n\t{shlex.join(PYTEST)}\n"})
    assert project.gate("make", "test")


@pytest.mark.parametrize(("later", "passes"), [(STEADY, True), (BREAK, False)])
def test_under_tox_the_tests_after_a_stop_must_run(project, later, passes):
    project.write(test_a=OLD + later)
    settings = f"skip_install = true\npass_env = CALLS\nallowlist_externals = *\ncommands = {shlex.join(PYTEST)} -x"
    project.files({"tox.ini": f"[testenv]\n{settings}\n"})
    project.mute("test_a::test_old")
    assert project.gate(BIN / "tox", "-q") == passes
    assert project.calls


@pytest.mark.parametrize("leaks_in", ["test_steady", "test_flake"])
def test_a_flake_hides_no_error_at_the_end_of_the_session(project, leaks_in):
    leak = "    os.environ['LEAKED'] = '1'\n"
    project.write(test_a=FLAKE + leak * (leaks_in == "test_flake") + STEADY + leak * (leaks_in == "test_steady"))
    project.write(conftest=LEAK)
    assert not project.passes()
    assert "exited with 1" in project.evidence


@pytest.mark.parametrize(("threshold", "passes"), [(100, False), (50, True)])
def test_a_flake_hides_no_coverage_threshold(project, threshold, passes):
    project.write(test_a=FLAKE + "def test_pays():\n    import shop\n")
    project.files({"shop.py": "def pay():\n    return 1\n", "pytest.ini": "[pytest]\nfilterwarnings = error\n"})
    cover = ["-p", "pytest_cov.plugin", "--cov=shop", "--no-cov-on-fail", f"--cov-fail-under={threshold}"]
    assert project.passes(*cover) == passes, project.evidence


def test_a_flake_that_cost_the_run_its_coverage_passes(project):
    project.write(test_a=f"{FLAKE}    import shop\n")
    project.files({"shop.py": "PRICE = 1\n"})
    assert project.passes("-p", "pytest_cov.plugin", "--cov=shop", "--cov-fail-under=100"), project.evidence


def test_a_mute_hides_no_error_at_the_end_of_the_session(project):
    project.write(test_a=OLD + STEADY + "    os.environ['LEAKED'] = '1'\n", conftest=LEAK)
    project.mute("test_a::test_old")
    assert not project.passes()
    assert project.calls == {"test_steady": 1}


@pytest.mark.parametrize(("check", "passes"), [("True", True), ("False", False)])
def test_a_test_that_a_flake_made_skip_gets_its_turn(project, check, passes):
    later = f"def test_later():\n    if not DONE:\n        pytest.skip()\n    assert {check}\n"
    project.write(test_a=f"DONE = []\n{FLAKE}    DONE.append(1)\n{later}")
    assert project.passes() == passes


def test_a_test_that_is_always_skipped_holds_up_nothing(project):
    project.write(test_a=FLAKE + "def test_later():\n    pytest.skip()\n")
    assert project.passes()


def test_a_test_that_depends_on_a_muted_one_must_be_muted_too(project):
    project.write(test_a=OLD + "def test_later():\n    pytest.skip('depends on test_old')\n")
    project.mute("test_a::test_old")
    assert not project.passes()
    project.mute("test_a::test_later")
    assert project.passes()


@pytest.mark.parametrize(
    "arguments",
    [("--sw",), ("-p", "xdist.plugin", "-x", "-n2"), ("-p", "xdist.plugin", "-n2", "--dist=loadgroup")],
)
def test_a_plain_flake_passes(project, arguments):
    project.write(test_a=f"@pytest.mark.xdist_group('db')\n{FLAKE}{STEADY}")
    words = [word for word in PYTEST if word not in ("-p", "no:cacheprovider")]
    assert project.gate(*words, *arguments), project.evidence
    assert project.labels.keys() <= {"test_flake", "test_flake@db"}


def test_a_flake_that_needs_an_earlier_test_passes(project):
    project.write(test_a=f"USERS = []\ndef test_signs_up():\n    USERS.append(1)\n{FLAKE}    assert USERS\n")
    assert project.passes()


UNKNOWN_RUNNER = """import os, sys
open(os.environ["CALLS"], "a").write("flake\\n")
fails = {}
case = f'<testcase classname="a" name="b">{{"<failure/>" * fails}}</testcase>'
open("out.xml", "w").write(f"<testsuite>{{case}}</testsuite>")
sys.exit({} * fails)
"""


def test_any_exit_code_is_explained_by_a_run_that_ends_with_0(project):
    project.files({"run.py": UNKNOWN_RUNNER.format('os.path.getsize(os.environ["CALLS"]) < 7', 3)})
    assert project.gate(sys.executable, "run.py", reports="out.xml")
    assert "original order" not in project.evidence


def test_a_mute_under_an_unknown_runner_needs_the_users_word(project, monkeypatch):
    project.files({"run.py": UNKNOWN_RUNNER.format(True, 1)})
    project.mute("a::b")
    assert not project.gate(sys.executable, "run.py", reports="out.xml")
    monkeypatch.setenv("FLAKYPIPE_TRUSTED_RUNNERS", '["junit"]')
    assert project.gate(sys.executable, "run.py", reports="out.xml")
    assert not project.gate("sh", "-c", f"{sys.executable} run.py && false", reports="out.xml")
