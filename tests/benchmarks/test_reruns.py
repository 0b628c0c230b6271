"""`flakypipe test` beside five plain retries, with real pytest, Jest and Go, on planted flakes and faults.

Both meet the same luck: the nth execution of a test in a run has one outcome, whoever asks for it.
BENCHMARK_RUNS scales the number of runs.
"""

import csv
import os
import random
import shutil
import subprocess
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice
from statistics import median

import pytest

from tests.benchmarks.rerun_projects import PROJECTS
from tests.gate.rerun.test_other_runners import OFFLINE
from tests.support.environment import BIN
from tests.support.git import leave_ci
from tests.support.luck import gate, luck, with_rates
from tests.support.pipeline import run_pipeline
from tests.support.targets import at_least, at_most

SEED, SCALE = os.environ.get("BENCHMARK_SEED", "1"), float(os.environ.get("BENCHMARK_RUNS", "1"))
COMMITS, EXECUTIONS = 300, 1000
# The share of executions that fail and, for a streaky flake, the chance that a failure is followed by another.
FLAKES = {f"flaky{rate}": (rate / 100, None) for rate in (1, 2, 3, 5, 10, 20, 30)} | {
    "streaky5": (0.05, 0.5),
    "streaky10": (0.1, 0.7),
    "streaky20": (0.2, 0.6),
}
STEADY = [f"steady{number}" for number in range(190)]
TESTS = random.Random(0).sample([*FLAKES, *STEADY], len(FLAKES) + len(STEADY))
# These run the file that the change edits.
REACHED = [name for name in TESTS[1:-1] if name in STEADY][::40]
BREAKS = ("steady test", "flaky test", "spoiled by another", "only on a fresh checkout", "a leak behind a flake")
INNOCENT, FIRST_FLAKE, BROKEN = "innocent", "innocent, with a first flake", "a steady break"
SHOWN, RECORDED = "30% flake that shows", "30% flake, dependencies recorded"
RUNS = {INNOCENT: 30, FIRST_FLAKE: 5, BROKEN: 10, SHOWN: 12, RECORDED: 12}


@pytest.fixture(scope="module")
def warehouses(tmp_path_factory):
    """The real night on a month of these flakes, with no retries: without recorded dependencies, and with them."""
    folder = tmp_path_factory.mktemp("tables")
    (source := folder / "source").mkdir()
    chance, end = random.Random(f"history {SEED}"), datetime.now(UTC) - timedelta(hours=1)
    with (source / "results.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["test_id", "variant", "commit", "timestamp", "outcome", "message"])
        for runner, project in PROJECTS.items():
            for name in TESTS:
                for number, fails in enumerate(islice(luck(chance, *FLAKES.get(name, [0])), COMMITS)):
                    result = ("FAILED", project.message) if fails else ("PASSED", "")
                    at = end - timedelta(hours=2 * (COMMITS - number))
                    rows.writerow([project.test_id.format(name), runner, f"c{number}", at, *result])
    run_pipeline(source, folder / "plain")
    with (source / "dependencies.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["test_id", "path"])
        for project in PROJECTS.values():
            rows.writerows([project.test_id.format(it), project.source[0] if it in REACHED else "lib"] for it in TESTS)
    run_pipeline(source, folder / "recorded")
    return folder


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    leave_ci(monkeypatch)
    for name, value in (OFFLINE | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).items():
        monkeypatch.setenv(name, value)


def repository(project, folder):
    def git(*words):
        subprocess.run(
            ["git", "-c", "user.name=Dev", "-c", "user.email=dev@example.org", *words], cwd=folder, check=True
        )

    folder.mkdir(parents=True)
    tests = {project.test_file: project.files[project.test_file] + "".join(map(project.test.format, TESTS))}
    for name, text in (project.files | tests | {".gitignore": "reports\n__pycache__\nmarker\n"}).items():
        (folder / name).write_text(text)
    for side, start in (("base", ["init", "-qb", "main"]), ("change", ["checkout", "-qb", "change"])):
        (folder / project.source[0]).write_text(project.source[1].format(side))
        for words in (start, ["add", "-A"], ["commit", "-qm", "Work"]):
            git(*words)
    return folder


def plan_of(kind, number, runner):
    """The files of $LUCK."""
    chance = random.Random(f"{SEED} {runner} {kind} {number}")

    def fates(*odds):
        return "".join("01"[fails] for fails in islice(luck(chance, *odds), EXECUTIONS))

    plan = {f"{side}/{name}": fates(*odds) for side in ("base", "change") for name, odds in FLAKES.items()}
    victim = chance.choice(REACHED)
    at, always = TESTS.index(victim), lambda fate: fate * EXECUTIONS
    breaks = (
        {f"change/{victim}": always("2")},
        {f"change/{chance.choice(list(FLAKES))}": always("1")},
        {f"change/{victim}": always("v"), f"change/{chance.choice(TESTS[:at])}": always("m")},
        {f"change/{victim}": always("w"), f"change/{chance.choice(TESTS[at + 1 :])}": always("m")},
        {"change/flaky30": "1" + fates(0.3), "leak": ""},
    )
    return (
        plan
        | {
            INNOCENT: {},
            FIRST_FLAKE: {f"change/{victim}": "1" + fates(0.003), f"base/{victim}": fates(0.003)},
            BROKEN: breaks[number % len(BREAKS)],
            SHOWN: {f"change/{victim}": "1" + fates(0.3)},
            RECORDED: {f"change/{victim}": fates(0.3)},
        }[kind]
    )


def run(words, plan, folder):
    """Returns the finished command and how many extra executions it took."""
    shutil.rmtree(files := folder.parent / "luck", ignore_errors=True)
    (folder / "marker").unlink(missing_ok=True)
    for name in ("base", "change", "executions"):
        (files / name).mkdir(parents=True)
    for name, text in plan.items():
        (files / name).write_text(text)
    done = subprocess.run(words, cwd=folder, env=os.environ | {"LUCK": str(files)}, capture_output=True, text=True)
    return done, sum(file.stat().st_size for file in (files / "executions").iterdir()) - len(TESTS)


def gated(runner, warehouse, *flags):
    words = [BIN / "flakypipe", "test", "--reports=reports", f"--warehouse={warehouse}", f"--variant={runner}"]
    return [*words, "--base=main", *flags, "--", *PROJECTS[runner].command]


def test_a_green_run_takes_at_most_3_seconds_longer(warehouses, tmp_path):
    def seconds(words):
        started = time.perf_counter()
        assert run(words, {}, folder)[0].returncode == 0
        return time.perf_counter() - started

    folder = repository(PROJECTS["pytest"], tmp_path / "shop")
    words = gated("pytest", warehouses / "plain", f"--source={tmp_path}/source")
    added = median(seconds(words) - seconds(PROJECTS["pytest"].command) for _ in range(7))
    print(f"\nA green run, with tables and an upload: {added:.2f} s more (median of 7)")
    assert added <= 3


@pytest.mark.parametrize("runner", PROJECTS)
def test_breaks_and_new_flakes_are_stopped_and_innocent_runs_pass(runner, warehouses, tmp_path):
    def measure(kind, number):
        folder, plan = (
            repository(PROJECTS[runner], tmp_path / f"{len(kind)}-{number}/shop"),
            plan_of(kind, number, runner),
        )
        ours, executions = run(gated(runner, warehouses / ("recorded" if kind == RECORDED else "plain")), plan, folder)
        if (ours.returncode == 0) != kind.startswith(INNOCENT):
            print(f"\nWrong on {kind} {number}:\n{ours.stdout[-1500:]}\n{ours.stderr[-1500:]}", flush=True)
        theirs, retries = run(PROJECTS[runner].with_retries, plan, folder)
        counts = Counter(runs=1, ours=ours.returncode == 0, theirs=theirs.returncode == 0, retries=retries)
        return kind, counts + Counter(executions=executions, starts=ours.stderr.count("flakypipe: Ran "))

    scale, totals = SCALE * (2 if runner == "pytest" else 1), defaultdict(Counter)
    runs = [(kind, number) for kind, count in RUNS.items() for number in range(round(scale * count))]
    with ThreadPoolExecutor(2) as pool:
        for kind, counts in pool.map(measure, *zip(*runs, strict=True)):
            totals[kind].update(counts)
    print(f"\n| {runner} | Runs | Pass | With 5 retries | Extra executions, in full runs | With 5 retries | Reruns |")
    for kind, of in totals.items():
        extra = (f"{of[name] / of['runs'] / len(TESTS):.2f}" for name in ("executions", "retries"))
        print("", kind, of["runs"], of["ours"], of["theirs"], *extra, round(of["starts"] / of["runs"]), sep=" | ")
    innocent, flaky = totals[INNOCENT] + totals[FIRST_FLAKE], totals[SHOWN] + totals[RECORDED]
    assert totals[BROKEN]["ours"] == 0
    # So few runs leave much to chance. `test_the_chance_of_passing_with_no_runner` holds these targets strictly.
    at_least("the share of innocent runs that pass", innocent["ours"] / innocent["runs"], 0.99, so_far=0.97)
    at_most("the share of new flakes that pass", flaky["ours"] / flaky["runs"], 0.05, so_far=0.09)
    if runner == "pytest":
        at_most(
            "an innocent run's extra runs", innocent["executions"] / innocent["runs"] / len(TESTS), 0.75, so_far=1.2
        )


# Each has the rate at the base, the rate at the change, what the tables say, and the least and most that may pass.
CHANCES = {
    "a steady test's first flake": (0.003, 0.003, {"flake_rate": 0}, 0.99, 1),
    "a known 10% flake": (0.1, 0.1, {"flake_rate": 0.1}, 0.99, 1),
    "a known 30% flake": (0.3, 0.3, {"flake_rate": 0.3}, 0.99, 1),
    "a 10% flake, no tables": (0.1, 0.1, {}, 0.98, 1),
    "a 30% flake, no tables": (0.3, 0.3, {}, 0.98, 1),
    "steady to 30%": (0, 0.3, {"flake_rate": 0}, 0, 0.05),
    "steady to 30%, no tables": (0, 0.3, {}, 0, 0.05),
    "steady to 30%, dependencies recorded": (0, 0.3, {"flake_rate": 0, "is_reached": True}, 0, 0.05),
    "steady to 10%": (0, 0.1, {"flake_rate": 0}, 0, 1),
    "10% to 60%": (0.1, 0.6, {"flake_rate": 0.1}, 0, 0.05),
}


@pytest.mark.parametrize("kind", CHANCES)
def test_the_chance_of_passing_with_no_runner(kind):
    """Real runners are too slow for enough runs to tell 99% from 98%."""
    before, after, known, least, most = CHANCES[kind]
    chance, trials = random.Random(f"{SEED} {kind}"), round(1000 * SCALE)
    answers = [gate(with_rates(chance, before, after, shows="is_reached" not in known), **known) for _ in range(trials)]
    share, reruns = sum(it.is_passed for it, _ in answers) / trials, sum(runs.total() for _, runs in answers) / trials
    print(f"\n| {kind} | {share:.1%} | {reruns:.0f} |")
    assert least <= share <= most
