"""`flakypipe test` against `triage` alone and pytest-rerunfailures, on a real pytest project with planted faults.

Every gate meets the same luck: the nth execution of a test in a run has one outcome, whoever asks for it.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import pytest

from tests.support.environment import BIN
from tests.support.git import leave_ci
from tests.support.pipeline import run_pipeline

SEED = os.environ.get("BENCHMARK_SEED", "1")
CLEAN_RUNS, RUNS_OF_EACH_BUG, COMMITS, STEADY_TESTS = 168, 6, 300, 40
# The share of executions that fail and, for a streaky flake, the chance that a failure is followed by another.
FLAKES = {f"test_flaky{rate}": (rate / 100, rate / 100) for rate in (1, 2, 3, 5, 10, 20, 30)} | {
    "test_streaky5": (0.05, 0.5),
    "test_streaky10": (0.1, 0.7),
    "test_streaky20": (0.2, 0.6),
}
STEADY = [f"test_steady{number}" for number in range(STEADY_TESTS)]
TESTS = random.Random(0).sample([*FLAKES, *STEADY], len(FLAKES) + STEADY_TESTS)
FLAKE, BUG = "TimeoutError: no reply", "ValueError: wrong total"
# The tests that a bug may be in, its message, and whether it shows only after another test has run.
BUGS = {
    "steady test": (STEADY, BUG, False),
    "steady test, a flake's message": (STEADY, FLAKE, False),
    "flaky test": (list(FLAKES), BUG, False),
    "flaky test, its own message": (list(FLAKES), FLAKE, False),
    "steady test, spoiled by another": (STEADY, BUG, True),
    "flaky test, spoiled by another": (list(FLAKES), BUG, True),
}
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", "--junitxml=reports/unit.xml"]
PROJECT = """
import builtins, json, pathlib

PLAN = json.loads(pathlib.Path("plan.json").read_text())
RAN = set()


def check(name):
    with open(f"executions/{name}", "a") as file:
        number = file.tell()
        file.write(".")
    RAN.add(name)
    is_bug = name == PLAN["broken"] and (not PLAN["spoiler"] or PLAN["spoiler"] in RAN)
    if is_bug or name in PLAN["luck"] and PLAN["luck"][name][number]:
        kind, text = (PLAN["message"] if is_bug else PLAN["flake"]).split(": ")
        raise getattr(builtins, kind)(text)
"""


def luck(chance, rate, persistence, length):
    """Whether each execution in a row fails."""
    onset, fails = rate * (1 - persistence) / (1 - rate), [chance.random() < rate]
    while len(fails) < length:
        fails.append(chance.random() < (persistence if fails[-1] else onset))
    return fails


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory, request):
    """The real night on a month of this project's flakes, with one execution for each commit and no retries.

    BENCHMARK_WAREHOUSE names a folder in which to keep it for the next run with the same seed.
    """
    folder = Path(os.environ.get("BENCHMARK_WAREHOUSE") or tmp_path_factory.mktemp("tables"))
    if not (folder / "warehouse/release.json").exists():
        request.getfixturevalue("spark")
        (folder / "source").mkdir(parents=True)
        chance, end = random.Random(f"history {SEED}"), datetime.now(UTC) - timedelta(hours=1)
        with (folder / "source/results.csv").open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["test_id", "commit", "timestamp", "outcome", "message"])
            for name in TESTS:
                for number, fails in enumerate(luck(chance, *FLAKES.get(name, (0, 0)), COMMITS)):
                    at = end - timedelta(hours=2 * (COMMITS - number))
                    rows.writerow([f"test_shop::{name}", f"c{number}", at, *(("PASSED", ""), ("FAILED", FLAKE))[fails]])
        run_pipeline(folder / "source", folder / "warehouse")
    return folder / "warehouse"


@pytest.fixture
def project(tmp_path, monkeypatch):
    leave_ci(monkeypatch)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    monkeypatch.chdir(tmp_path)
    Path("test_shop.py").write_text(PROJECT + "".join(f"\ndef {name}():\n    check({name!r})\n" for name in TESTS))


def begin(plan):
    shutil.rmtree("executions", ignore_errors=True)
    Path("executions").mkdir()
    Path("plan.json").write_text(json.dumps({"broken": "", "spoiler": "", "luck": {}, "flake": FLAKE} | plan))


def extra_executions():
    return sum(file.stat().st_size for file in Path("executions").iterdir()) - len(TESTS)


def plan_of(kind, number):
    chance = random.Random(f"{SEED} {kind} {number}")
    plan = {"luck": {name: luck(chance, *odds, 200) for name, odds in FLAKES.items()}}
    if kind in BUGS:
        among, message, is_spoiled = BUGS[kind]
        broken = chance.choice([name for name in among if name != TESTS[0]])
        spoiler = chance.choice(TESTS[: TESTS.index(broken)]) if is_spoiled else ""
        plan |= {"broken": broken, "message": message, "spoiler": spoiler}
    return plan


def test_a_green_run_takes_at_most_3_seconds_longer(project, warehouse, tmp_path):
    def seconds(*words):
        begin({})
        started = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return time.perf_counter() - started

    gate = [BIN / "flakypipe", "test", "--reports=reports", f"--warehouse={warehouse}", f"--source={tmp_path}/source"]
    gate += ["--commit=c300", "--branch=change", "--changed=shop.py", "--"]
    added = median(seconds(*gate, *PYTEST) - seconds(*PYTEST) for _ in range(7))
    print(f"\nA green run, with tables and an upload: {added:.2f} s more (median of 7)")
    assert added <= 3


def test_no_bug_passes_and_nearly_every_other_run_does(project, warehouse, cli):
    runs = [("clean", number) for number in range(CLEAN_RUNS)]
    runs += [(kind, number) for kind in BUGS for number in range(RUNS_OF_EACH_BUG)]
    random.Random(SEED).shuffle(runs)
    passed, spent = defaultdict(Counter), defaultdict(Counter)
    flags = ("--warehouse", warehouse, "--changed", "shop.py")

    def score(gate, kind, code, executions):
        passed[gate][kind] += code == 0
        spent[gate][kind in BUGS] += executions

    for kind, number in runs:
        begin(plan := plan_of(kind, number))
        result = cli("test", "--reports", "reports", *flags, "--", *PYTEST, "-qq", "--no-summary")
        score("flakypipe test", kind, result.exit_code, extra_executions())
        if (result.exit_code == 0) == (kind in BUGS):
            print(f"\nWrong on {kind} {number}:\n{result.output}", flush=True)
        # The reports of the first run are still there.
        code = int("<failure" in Path("reports/unit.xml").read_text())
        score("no gate", kind, code, 0)
        score("flakypipe triage", kind, cli("triage", "reports", *flags, "--exit-code", code).exit_code, 0)
        executions = 0
        for retries in (2, 5):
            # With the same luck, a run that passed with fewer retries would go just the same.
            if code:
                begin(plan)
                words = [*PYTEST, "-p", "pytest_rerunfailures", f"--reruns={retries}"]
                code, executions = subprocess.run(words, capture_output=True).returncode, extra_executions()
            score(f"rerunfailures {retries}", kind, code, executions)

    with_bugs = len(runs) - CLEAN_RUNS
    print("\n| Gate | Runs with a bug that pass | Other runs that pass | Reruns in a clean run | In one with a bug |")
    for gate, of_kind in passed.items():
        slipped = {kind: count for kind, count in of_kind.items() if kind in BUGS and count}
        print(
            f"| {gate} | {sum(slipped.values())} of {with_bugs} | {of_kind['clean']} of {CLEAN_RUNS} | "
            f"{spent[gate][False] / CLEAN_RUNS:.1f} | {spent[gate][True] / with_bugs:.1f} | {slipped or ''}"
        )
    assert not any(passed["flakypipe test"][kind] for kind in BUGS)
    assert passed["flakypipe test"]["clean"] >= 0.99 * CLEAN_RUNS
