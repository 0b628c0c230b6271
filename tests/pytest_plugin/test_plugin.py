"""Real pytest. It has a process of its own under xdist, and where a test asks for a fresh one."""

import json
import shlex
import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest

from flakypipe.pytest_plugin import excusing
from flakypipe.readers.reports import read_reports
from flakypipe.readers.reports.folding import fold_reports
from tests.support.git import leave_ci
from tests.support.histories import DAY, tables_of
from tests.support.pipeline import publish_rows

TESTS = """
import pytest

@pytest.fixture
def server():
    raise ConnectionError("port 8123")

def test_flaky():
    raise TimeoutError("waited 30 s")

def test_flaky_setup(server):
    pass

def test_flaky_but_broken():
    assert 1 == 2

def test_broken():
    raise TimeoutError("waited 30 s")

def test_steady():
    pass
"""
FLAKES = {
    "test_shop::test_flaky": {"TimeoutError: waited 5 s": 2},
    "test_shop::test_flaky_setup": {'failed on setup with "ConnectionError: port 1"': 2},
    "test_shop::test_flaky_but_broken": {"TimeoutError: waited 5 s": 2},
}
QUARANTINE = f"--flakypipe-warehouse=warehouse --flakypipe-as-of={DAY}"
EXCUSABLE = "-k 'not broken'"
XDIST = "-p xdist.plugin -n 1"
RERUNS = "-p pytest_rerunfailures --reruns"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    leave_ci(monkeypatch)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    (tmp_path / "test_shop.py").write_text(TESTS)
    publish_rows(tmp_path / "warehouse", DAY, tables_of(dict.fromkeys(FLAKES, "P~P"), quarantined=FLAKES))

    def run(arguments, fresh=False):
        words = shlex.split(f"-p flakypipe.pytest_plugin -p no:unraisableexception --junitxml=out.xml {arguments}")
        is_apart = fresh or "xdist.plugin" in words
        code = subprocess.call([sys.executable, "-m", "pytest", *words]) if is_apart else pytest.main(words)
        tests = fold_reports(read_reports(tmp_path / "out.xml", "out.xml"))
        verdicts = {test.test_id.removeprefix("test_shop::test_"): test.verdict for test in tests}
        return SimpleNamespace(returncode=code, stdout=capfd.readouterr().out, verdicts=verdicts)

    yield run
    for file in tmp_path.glob("test_*.py"):
        sys.modules.pop(file.stem, None)


def test_it_is_inert_and_loads_nothing_until_configured(run, tmp_path, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_WAREHOUSE", "warehouse")
    (tmp_path / "test_light.py").write_text(
        "import sys\n"
        "def test_light():\n"
        "    loaded = {name for name in sys.modules if name.startswith(('flakypipe', 'pyarrow', 'pydantic'))}\n"
        "    assert loaded == {'flakypipe', 'flakypipe.errors', 'flakypipe.pytest_plugin'}\n"
    )
    done = run(EXCUSABLE, fresh=True)
    assert (done.returncode, done.verdicts["test_light::test_light"]) == (1, "PASSED")
    assert "flakypipe:" not in done.stdout


@pytest.mark.parametrize("more", ["", f"{RERUNS} 1 -x", f"{XDIST} {RERUNS} 1 -x"])
def test_known_flakes_pass_the_build_and_still_fail_in_the_report(run, more):
    done = run(f"{QUARANTINE} {EXCUSABLE} {more}", fresh=True)
    assert done.returncode == 0, done.stdout
    assert done.verdicts == {"flaky": "FAILED", "flaky_setup": "FAILED", "steady": "PASSED"}
    assert "\nEXCUSED test_shop.py::test_flaky: It has been in quarantine" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("-k 'flaky_but'", "none of its flakes had this message"),
        ("-k 'not flaky_but'", "EXCUSED test_shop.py::test_flaky:"),
        (f"{EXCUSABLE} {RERUNS} 2", "it failed 3 attempts"),
        (f"{EXCUSABLE} -p xdist.plugin --dist each --tx '3*popen'", "it failed 3 attempts"),
        (f"{EXCUSABLE} --flakypipe-changed=test_shop.py", "the change edits test_shop.py"),
        (f"{EXCUSABLE} --flakypipe-variant=mac", "only in other variants"),
        (f"{EXCUSABLE} --flakypipe-as-of={DAY + timedelta(days=4)}", "The tables are stale"),
    ],
)
def test_anything_else_fails_the_build(run, arguments, said):
    done = run(f"{QUARANTINE} {arguments}")
    assert done.returncode == 1
    assert said in done.stdout


def test_exitfirst_stops_at_the_first_failure_with_no_excuse(run):
    done = run(f"{QUARANTINE} -x")
    assert (done.returncode, list(done.verdicts)) == (1, ["flaky", "flaky_setup", "flaky_but_broken"])


def test_exitfirst_still_stops_xdist(run):
    done = run(f"{QUARANTINE} {XDIST} -x")
    assert done.returncode == pytest.ExitCode.INTERRUPTED
    assert "stopping after" in done.stdout


def test_a_module_that_does_not_load_still_fails_the_build(run, tmp_path):
    (tmp_path / "test_other.py").write_text("import absent\n")
    assert run(f"{QUARANTINE} {EXCUSABLE} --continue-on-collection-errors").returncode == 1


def selection(skipped, picks=()):
    lists = {"skipped": skipped, "picks": picks}
    tests = {name: [{"test_id": test_id} for test_id in ids] for name, ids in lists.items()}
    return json.dumps(tests | {"runs_everything": False, "notices": []})


def test_a_selection_skips_exact_ids_unless_another_variant_picks_them(run, tmp_path):
    skipped = ["test_shop::test_flaky", "test_shop.py::test_broken", "test_shop::test_steady", "test_shop::test_gone"]
    # As PowerShell's redirection saves it.
    (tmp_path / "picks.json").write_text(selection(skipped, ["test_shop::test_steady"]), "utf-16")
    assert list(run("--flakypipe-selection=picks.json").verdicts) == ["flaky_setup", "flaky_but_broken", "steady"]


def test_a_selection_that_cannot_be_read_runs_everything(run, tmp_path):
    (tmp_path / "picks.json").write_text(selection(["test_shop::test_flaky"])[:-5])
    done = run("--flakypipe-selection=picks.json")
    assert len(done.verdicts) == 5
    assert "Everything runs" in done.stdout


def test_under_xdist_skipping_everything_is_no_failure(run, tmp_path):
    (tmp_path / "picks.json").write_text(selection(["test_shop::test_steady"]))
    done = run(f"--flakypipe-selection=picks.json -k steady {XDIST}")
    assert (done.returncode, done.verdicts) == (0, {})


def test_workers_that_report_before_any_finishes_each_count_as_a_run(monkeypatch):
    counted_runs = []
    triage = SimpleNamespace(notices=[], finding_for=lambda _reports, runs: counted_runs.append(runs))
    monkeypatch.setattr(excusing, "FailureTriage", lambda _config: triage)
    plugin = excusing.Excusing(None, None)
    for worker in "abc":
        plugin.pytest_runtest_logreport(SimpleNamespace(nodeid="test", failed=True, node=worker))
    for _ in "abc":
        plugin.pytest_runtest_logfinish("test")
    assert counted_runs == [3]


def test_an_excused_failure_hides_no_test_that_depends_on_it(run, tmp_path):
    (tmp_path / "test_z.py").write_text("import pytest\ndef test_later():\n    pytest.skip('depends on test_flaky')\n")
    done = run(f"{QUARANTINE} {EXCUSABLE}")
    assert done.returncode == 1
    assert "test_later did not run because an excused test failed" in done.stdout
