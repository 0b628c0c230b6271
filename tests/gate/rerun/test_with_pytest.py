"""`flakypipe test` around the real pytest."""

import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from flakypipe.ci.upload.runs import uploads_of
from flakypipe.readers.reports.folding import fold_reports
from flakypipe.storage import open_store
from tests.gate.rerun.conftest import BREAK, FLAKE, PROSE, STEADY

SPOILED = """
def test_sets():
    os.environ["MODE"] = "x"
def test_reads():
    if calls() and "MODE" in os.environ:
        raise OSError("boom")
"""
XDIST = ("-p", "xdist.plugin", "-n", "2")
slow = pytest.mark.slow


def verdicts():
    [upload] = uploads_of(open_store("source"), "c9")
    return {test.test_id: (test.verdict, len(test.attempts)) for test in fold_reports(upload.reports)}


def test_a_first_flake_is_confirmed_in_order_and_uploaded_and_its_report_survives(project):
    project.write(test_a=STEADY + FLAKE + "def test_later():\n    calls()\n")
    assert project.passes(flags=("--source", "source", "--commit", "c9", *PROSE))
    assert project.labels == {"test_flake": "new_flake+"}
    assert project.calls == {"test_steady": 2, "test_flake": 3, "test_later": 1}
    assert verdicts()["test_a::test_flake"] == ("FLAKY", 3)
    [report] = Path("reports").iterdir()
    assert "<failure" in report.read_text()
    assert "test_later" in report.read_text()


def test_a_spoiled_test_fails_and_is_no_flake_in_the_history(project, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "2")
    project.write(test_a=SPOILED)
    project.publish({"test_a::test_sets": "PP", "test_a::test_reads": "PP"})
    assert not project.passes(flags=("--source", "source", "--commit", "c9"))
    assert "Another test may spoil it" in project.answer["failures"][0]["evidence"]
    assert verdicts()["test_a::test_reads"][0] == "FAILED"


@slow
def test_a_known_flake_that_now_always_fails_in_order_is_stopped(project, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "1")
    project.write(test_a=SPOILED)
    project.publish(
        {"test_a::test_sets": "PP", "test_a::test_reads": "P~"},
        quarantined={"test_a::test_reads": {"OSError: boom": 1}},
    )
    assert not project.passes()
    assert project.labels == {"test_reads": "new"}


@slow
@pytest.mark.parametrize("arguments", [("-p", "shuffling"), (*XDIST, "--dist", "loadfile")])
def test_the_order_that_counts_is_the_one_that_ran(project, monkeypatch, arguments):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "2")
    shuffling = (
        "def pytest_collection_modifyitems(items):\n    if os.path.exists('reports'):\n        items.reverse()\n"
    )
    project.write(test_a=SPOILED, shuffling=shuffling)
    assert not project.passes(*arguments)
    assert project.labels == {"test_reads": "new"}


@slow
def test_under_xdist_a_flake_passes_and_what_fails_only_there_does_not(project, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "1")
    project.write(test_a=FLAKE + STEADY)
    assert project.passes(*XDIST, flags=PROSE)
    project.write(test_a="def test_x():\n    assert 'PYTEST_XDIST_WORKER' not in os.environ\n")
    assert not project.passes(*XDIST)


def test_odd_ids_are_singled_out_whatever_the_command_selects(project):
    project.write(
        test_a="""
@pytest.mark.parametrize("text", ["a b", "a", "$(touch owned)'\\"", "x::y[1]", "-k", "\\u00e9\\n"])
def test_rows(text):
    assert calls() > 6 or text == "a"
def test_left_out():
    assert not calls()
"""
    )
    assert project.passes("test_a.py", "-k", "not left_out", "--junit-prefix=shop", flags=PROSE)
    assert project.calls == {"test_rows": 6 + 5 + 6}
    assert not Path("owned").exists()


@pytest.mark.parametrize("then", ["pytest.skip()", pytest.param("pytest.xfail()", marks=slow), "os._exit(0)"])
def test_a_rerun_that_does_not_pass_clears_nothing(project, monkeypatch, then):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "1")
    project.write(test_a=f"def test_x():\n    assert calls() > 1\n    {then}\n")
    assert not project.passes()
    assert "<failure" in Path("reports/unit.xml").read_text()


@pytest.mark.parametrize(("later", "passes"), [(BREAK, False), pytest.param(STEADY, True, marks=slow)])
def test_the_tests_after_a_stop_must_run(project, monkeypatch, later, passes):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "1")
    Path("pytest.ini").write_text("[pytest]\naddopts = -x\n")
    project.write(test_a=FLAKE + later)
    assert project.passes(flags=PROSE) == passes
    assert len(project.calls) == 2


@pytest.mark.parametrize(
    "trouble",
    ["import missing\n", "def test_x():\n    os._exit(0)\n", "def test_x():\n    pytest.exit('', 1)\n" + STEADY],
)
def test_a_flake_excuses_no_crash_and_old_reports_vouch_for_nothing(project, trouble):
    Path("reports").mkdir()
    Path("reports/old.xml").write_text('<testsuite name="pytest"><testcase classname="a" name="b"/></testsuite>')
    project.write(test_a=FLAKE, test_b=trouble)
    assert not project.passes()


@slow
def test_a_flake_does_not_hide_a_plugins_own_failure(project):
    threshold = "@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtestloop(session):\n    yield\n"
    project.write(test_a=FLAKE + STEADY, conftest=threshold + "    session.testsfailed += len(session.items) > 1\n")
    assert not project.passes(flags=PROSE)
    assert "exited with 1" in project.evidence


def test_old_reports_fail_nothing(project):
    Path("reports").mkdir()
    Path("reports/old.xml").write_text('<testsuite><testcase name="b"><failure/></testcase></testsuite>')
    Path("reports/empty.xml").touch()
    project.write(test_a=STEADY)
    assert project.passes()
    assert project.calls == {"test_steady": 1}


@slow
@pytest.mark.parametrize(("step", "passes"), [("true", True), ("false", False)])
def test_a_script_must_end_well_once(project, step, passes):
    project.write(test_a=FLAKE)
    assert project.gate("sh", "-c", f"{shlex.join(project.pytest)} && {step}", flags=PROSE) == passes


def test_a_new_test_that_sometimes_ends_the_process_fails(project):
    project.write(test_new="def test_it():\n    if calls() == 2:\n        os._exit(1)\n")
    assert not project.passes(flags=["--changed", "test_new.py"])


@slow
@pytest.mark.parametrize("launcher", [("env",), ("env", "PYTHONPATH=")])
def test_a_stop_is_seen_behind_a_launcher_whether_or_not_the_probe_gets_through(project, monkeypatch, launcher):
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "1")
    Path("pytest.ini").write_text("[pytest]\naddopts = -x\n")
    project.write(test_a=FLAKE + BREAK)
    assert not project.gate(*launcher, *project.pytest)
    assert project.labels["test_break"] == "new"
    assert (" alone: " in project.said) == (launcher == ("env",))


@pytest.mark.parametrize(("check", "passes"), [pytest.param("calls()", True, marks=slow), ("calls() != 3", False)])
def test_a_new_test_is_repeated(project, check, passes):
    project.write(test_a=STEADY, test_new=f"def test_it():\n    assert {check}\n")
    project.publish({"test_a::test_steady": "PP"})
    assert project.passes() == passes
    assert project.calls == {"test_steady": 1, "test_it": 4}


@pytest.mark.parametrize(
    ("former", "changed"),
    [
        ("test_a::test_flake", ["test_a.py"]),
        ("test_old::test_flake", ["test_a.py", "test_old.py"]),
        pytest.param("test_old::test_flake", ["test_a.py"], marks=slow),
        pytest.param("test_a::test_renamed", ["test_a.py"], marks=slow),
    ],
)
def test_a_flaky_test_that_was_edited_or_moved_is_not_new(project, monkeypatch, former, changed):
    monkeypatch.setenv("FLAKYPIPE_RERUN_FLAKE_RISK", "0.05")
    project.write(test_a="def test_flake():\n    if calls() == 1:\n        raise OSError('boom')\n")
    project.publish({former: "P~P"}, quarantined={former: {"OSError: boom": 1}})
    assert project.passes(flags=[f"--changed={path}" for path in changed])
    assert project.labels == {"test_flake": "known_flaky+"}


def test_what_is_muted_or_broken_on_main_is_not_rerun(project, cli):
    project.write(test_a=BREAK + "def test_old():\n    calls()\n    raise OSError('boom')\n")
    project.publish({"test_a::test_break": "PPP", "test_a::test_old": "PFF"}, message="OSError: boom")
    cli("mark", "muted", "test_a::test_break", "--reason", "down", "--to", "source")
    assert project.passes(flags=("--source", "source"))
    assert project.labels == {"test_break": "muted+", "test_old": "already_broken+"}
    assert project.calls == {"test_break": 1, "test_old": 1}


@pytest.mark.parametrize(
    ("check", "most_calls"), [("not calls()", 200), pytest.param("calls() > 60 and n != 7", 200, marks=slow)]
)
def test_of_many_failures_a_sample_goes_first_and_excuses_no_other(project, monkeypatch, check, most_calls):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "2")
    project.write(test_a=f"@pytest.mark.parametrize('n', range(60))\ndef test_x(n):\n    assert {check}\n")
    assert not project.passes(flags=PROSE)
    assert 60 < project.calls["test_x"] <= most_calls


@slow
def test_a_rerun_that_hangs_is_stopped(project, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_SECONDS", "1")
    project.write(test_a=FLAKE + "    time.sleep(600)\n")
    assert not project.passes()
    assert "rerun_max_seconds" in project.answer["problems"][0]


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_output_streams_and_a_signal_reaches_the_runner(project, number):
    handler = f"import signal; signal.signal({int(number)}, lambda *_: (open('heard', 'w'), pytest.exit('', 0)))"
    project.write(test_a=f"def test_x():\n    {handler}\n    print('waiting', flush=True)\n    time.sleep(600)\n")
    words = [sys.executable, "-m", "flakypipe", "test", "--reports", "reports", "--", *project.pytest, "-s"]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as gate:
        assert "waiting" in gate.stdout.readline()
        time.sleep(0.1)
        gate.send_signal(number)
        assert "interrupted by signal" in gate.stdout.read()
    assert gate.returncode == 128 + number
    assert Path("heard").exists()


@pytest.mark.parametrize("workers", [(), pytest.param(XDIST, marks=slow)])
def test_shards_run_each_test_once_with_no_tables_and_an_empty_one_passes(project, workers):
    project.write(test_a=STEADY, test_b=FLAKE)
    ran = []
    for shard in ("1/3", "2/3", "3/3"):
        assert project.passes(*workers, flags=("--split", shard, *PROSE)), project.evidence
        ran.append(set(project.calls))
    assert ran == [{"test_steady"}, {"test_flake"}, set()]
