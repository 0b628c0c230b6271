"""Selection on bugs planted in real projects, and the cost of recording, beside pytest-testmon. Needs PyPI."""

import json
import os
import shutil
import subprocess
import sys
import time
from statistics import median

import pytest

from tests.support.environment import BIN, shared
from tests.support.targets import at_least, at_most

PACKAGES = {
    "toolz-1.0.0": "toolz",
    "sqlparse-0.5.3": "sqlparse",
    "semver-3.0.2": "src/semver",
    "tabulate-0.9.0": "tabulate",
}
# These are the bugs caught at 5% and at 25%, and the tests run beyond testmon's, where the targets are missed.
SO_FAR = {"tabulate-0.9.0": (0.85, 0.95, 0.025)}
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.fixture(scope="module")
def testmon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("testmon")
    subprocess.run([*PIP, "install", "--no-deps", "--target", folder, "pytest-testmon"], check=True)
    return folder


@pytest.fixture(scope="module", params=PACKAGES)
def project(request, tmp_path_factory):
    folder, (name, version) = tmp_path_factory.mktemp("project"), request.param.split("-")
    subprocess.run([*PIP, "download", "--no-deps", "--no-binary", name, "-d", folder, f"{name}=={version}"], check=True)
    shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder, filter="data")
    return folder / request.param


def test_recording_is_no_slower_than_testmon(project, testmon, tmp_path):
    ways = {
        "plain": [],
        "flakypipe": ["-p", "flakypipe.pytest_plugin", f"--flakypipe-record={tmp_path / 'record.csv'}"],
        "testmon": ["-p", "testmon.pytest_testmon", "--testmon"],
    }
    copy, times = shutil.copytree(project, tmp_path / "project"), {name: [] for name in ways}
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": f"src:.:{testmon}"}
    # Both get compiled modules, as they do when pip installs them.
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path / "compiled")}
    for turn in range(7):
        env["TESTMON_DATAFILE"] = str(tmp_path / f"testmon{turn}")
        for name, flags in ways.items():
            command, start = [sys.executable, "-m", "pytest", "-q", "-o", "addopts=", *flags], time.perf_counter()
            assert b" passed" in subprocess.run(command, cwd=copy, env=env, capture_output=True, check=False).stdout
            times[name].append(time.perf_counter() - start)
    seconds = {name: round(median(each), 2) for name, each in times.items()}
    print(f"\n{project.name}: {seconds}")
    at_most("the time of recording over testmon's", seconds["flakypipe"] / seconds["testmon"], 1, so_far=1.35)


def test_planted_bugs(project, testmon):
    command = [sys.executable, shared("tools/mutants.py"), project, PACKAGES[project.name], f"--testmon={testmon}"]
    flags = ["--mutants=20", "--budget=5%", "--budget=25%", "--budget=affected"]
    printed = subprocess.check_output(
        [*command, *flags], env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}, text=True
    )
    print(f"\n{project.name}\n{printed}")
    scores = {name: json.loads(figures) for name, figures in (line.split(maxsplit=1) for line in printed.splitlines())}
    at_5, at_25, excess = SO_FAR.get(project.name, [None] * 3)
    at_least("the share of bugs caught at 5%", scores["5%"]["caught"], 0.9, at_5)
    at_least("the share of bugs caught at 25%", scores["25%"]["caught"], 1, at_25)
    at_least("the share of failing tests run at 25%", scores["25%"]["failing_run"], 0.9)
    at_least("the share of failing tests that are affected", scores["affected"]["failing_run"], 1)
    beyond = scores["affected"]["all_run"] - 1.2 * scores["testmon"]["all_run"]
    at_most("the share of tests affected, less 1.2 times testmon's", beyond, 0.01, excess)
