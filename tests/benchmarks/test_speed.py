"""Whole `flakypipe run` processes on simulated histories, beside DuckDB computing the rules alone."""

import json
import os
import sys
import tempfile
from datetime import date, timedelta

import pytest

from tests.support.environment import BIN, shared
from tests.support.measure import measure
from tests.support.targets import at_most

pytestmark = pytest.mark.timeout(0)

FIRST_DAY = date(2026, 3, 1)
# Unbounded, DuckDB may exhaust the machine. It spills the rest under TMPDIR.
BOUNDED = """
import duckdb, runpy, sys
connect, sys.argv = duckdb.connect, sys.argv[1:]
duckdb.connect = lambda config: connect(config=config | {"memory_limit": "12GB"})
runpy.run_path(sys.argv[0], run_name="__main__")
"""
# Two executors of one core. What their heaps leave of 3 GiB is for Python.
CLUSTER = {"spark.master": "local-cluster[2,1,1024]", "spark.driver.memory": "1g", "spark.master.rest.enabled": False}


def day(number):
    return FIRST_DAY + timedelta(days=number - 1)


class Simulation:
    def __init__(self, folder, tests, days=30):
        self.folder, self.tests, self.days = folder, tests, days
        measure(sys.executable, shared("tools/simulate.py"), folder, "--tests", tests, "--days", days)

    def run(self, label, warehouse, last_day):
        """Results of later days have not arrived yet."""
        arrived = self.folder / f"{warehouse}-source"
        arrived.mkdir(exist_ok=True)
        for file in (self.folder / "source").iterdir():
            is_due = not file.stem.startswith("results-") or file.stem <= f"results-{day(last_day)}"
            if is_due and not (arrived / file.name).exists():
                (arrived / file.name).symlink_to(file)
        command = ("run", arrived, "--warehouse", self.folder / warehouse, "--as-of", day(last_day))
        cost = measure(BIN / "flakypipe", *command, env=os.environ | {"FLAKYPIPE_ANONYMIZATION_KEY": "benchmark"})
        print(f"\n>> {self.tests:,} tests, {label}: {cost}")
        return cost

    def first_load(self):
        return self.run(f"first load of {self.days} days", "whole", self.days)

    def night(self):
        before = self.run(f"first load of {self.days - 1} days", "nightly", self.days - 1)
        return before, self.run(f"the night that adds day {self.days}", "nightly", self.days)

    def duckdb(self, limit_s=None):
        command = (sys.executable, "-c", BOUNDED, shared("tools/check.py"), "peer", self.folder, day(30))
        # What DuckDB spills outlives it if it is stopped.
        with tempfile.TemporaryDirectory() as spill:
            cost = measure(*command, limit_s=limit_s, check=limit_s is None, env=os.environ | {"TMPDIR": spill})
        print(f"\n>> {self.tests:,} tests, DuckDB: {cost}{', did not finish' * bool(cost.exit_code)}")
        return cost


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    simulation = Simulation(tmp_path_factory.mktemp("small"), 10_000)
    return simulation, simulation.first_load()


@pytest.fixture(scope="module")
def medium(tmp_path_factory):
    simulation = Simulation(tmp_path_factory.mktemp("medium"), 100_000)
    return simulation, simulation.first_load(), simulation.duckdb()


def test_demo(tmp_path):
    cost = measure(BIN / "flakypipe", "demo", cwd=tmp_path)
    print(f"\n>> demo: {cost}")
    at_most("the demo's seconds", cost.wall_s, 12, so_far=20)


def test_3_million_results(small):
    _, cost = small
    assert cost.wall_s <= 120
    assert cost.peak_gib <= 4


def test_35_million_results_first_load(medium):
    _, first_load, duckdb = medium
    at_most("the first load over DuckDB", first_load.wall_s / duckdb.wall_s, 0.7)


@pytest.fixture(scope="module")
def night_after_a_month(medium):
    return medium[0].night()[1]


def test_35_million_results_night(medium, night_after_a_month):
    at_most("a night over DuckDB", night_after_a_month.wall_s / medium[2].wall_s, 0.25)


def test_ten_times_the_results_cost_at_most_ten_times_the_time(small, medium):
    assert medium[1].wall_s <= 10 * small[1].wall_s


@pytest.mark.skipif(
    not os.environ.get("BENCHMARK_HUGE"), reason="takes an hour and 30 GB of disk; set BENCHMARK_HUGE=1"
)
class TestFiveHundredMillionResults:
    def test_a_night_after_a_year(self, night_after_a_month, tmp_path):
        _, night = Simulation(tmp_path, 100_000, days=365).night()
        at_most("a year's night over a month's", night.wall_s / night_after_a_month.wall_s, 1.3, so_far=1.6)

    def test_on_two_executors(self, tmp_path, monkeypatch):
        monkeypatch.setenv("FLAKYPIPE_SPARK_CONF", json.dumps(CLUSTER))
        first_load, night = Simulation(tmp_path, 1_430_000, days=31).night()
        at_most("a night over the first load", night.wall_s / first_load.wall_s, 0.15, so_far=0.4)
        for cost in (first_load, night):
            assert len(cost.gib_by_role) == 3
            at_most("the largest process in GiB", max(cost.gib_by_role.values()), 3)
