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

PACKAGES = {
    "toolz-1.0.0": "toolz",
    "sqlparse-0.5.3": "sqlparse",
    "semver-3.0.2": "src/semver",
    "tabulate-0.9.0": "tabulate",
}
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
    assert seconds["flakypipe"] <= seconds["testmon"]


def test_planted_bugs(project, testmon):
    command = [sys.executable, shared("tools/mutants.py"), project, PACKAGES[project.name], f"--testmon={testmon}"]
    flags = ["--mutants=20", "--budget=5%", "--budget=25%", "--budget=affected"]
    printed = subprocess.check_output(
        [*command, *flags], env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}, text=True
    )
    print(f"\n{project.name}\n{printed}")
    scores = {name: json.loads(figures) for name, figures in (line.split(maxsplit=1) for line in printed.splitlines())}
    assert scores["5%"]["caught"] >= 0.9
    assert scores["25%"]["caught"] == scores["affected"]["failing_run"] == 1
    assert scores["25%"]["failing_run"] >= 0.9
    assert scores["affected"]["all_run"] <= 1.2 * scores["testmon"]["all_run"] + 0.01
