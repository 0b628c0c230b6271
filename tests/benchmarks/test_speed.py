"""Whole `flakypipe run` processes on simulated histories, beside DuckDB computing the rules alone."""

import os
import sys
import tempfile
from datetime import date, timedelta

import pytest

from tests.support.environment import BIN, shared
from tests.support.measure import measure

pytestmark = pytest.mark.timeout(0)

FIRST_DAY = date(2026, 3, 1)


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
        command = (sys.executable, shared("tools/check.py"), "peer", self.folder, day(30))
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
    assert cost.wall_s <= 60


def test_3_million_results(small):
    _, cost = small
    assert cost.wall_s <= 120
    assert cost.peak_gib <= 4


def test_the_model_adds_at_most_half(small, monkeypatch):
    simulation, by_model = small
    monkeypatch.setenv("FLAKYPIPE_JUDGE", "rule")
    assert by_model.wall_s <= 1.5 * simulation.run("first load with the rule judge", "by-rule", 30).wall_s


def test_35_million_results_first_load(medium):
    _, first_load, duckdb = medium
    assert first_load.wall_s <= 3 * duckdb.wall_s


def test_35_million_results_night(medium):
    simulation, _, duckdb = medium
    assert simulation.night()[1].wall_s <= duckdb.wall_s


def test_ten_times_the_results_cost_at_most_ten_times_the_time(small, medium):
    assert medium[1].wall_s <= 10 * small[1].wall_s


def test_a_night_after_a_year_costs_at_most_twice_one_after_a_month(small, tmp_path):
    assert Simulation(tmp_path, 10_000, days=365).night()[1].wall_s <= 2 * small[0].night()[1].wall_s


@pytest.mark.skipif(
    not os.environ.get("BENCHMARK_HUGE"), reason="takes an hour and 30 GB of disk; set BENCHMARK_HUGE=1"
)
class TestFiveHundredMillionResults:
    def test_first_load_and_night(self, tmp_path):
        first_load, night = Simulation(tmp_path, 1_430_000, days=31).night()
        assert first_load.wall_s <= 40 * 60
        assert first_load.peak_gib <= 16
        assert night.wall_s <= 5 * 60

    def test_duckdb_within_the_same_time(self, tmp_path):
        if Simulation(tmp_path, 1_430_000).duckdb(limit_s=40 * 60).exit_code:
            pytest.xfail("DuckDB did not finish.")
