"""The rules against an independent SQL statement of them, on public histories; the readers against known counts."""

import subprocess
import sys

import pytest

from tests.support.environment import BIN, shared


def check(*arguments):
    return subprocess.run([sys.executable, shared("tools/check.py"), *arguments]).returncode


def assert_the_rules_agree(history, as_of, warehouse):
    subprocess.run(
        [BIN / "flakypipe", "run", history / "source", "--warehouse", warehouse, "--as-of", as_of], check=True
    )
    assert check("rules", history, warehouse, as_of) == 0


@pytest.mark.parametrize(
    ("name", "as_of"),
    [
        ("corner-cases", "2026-03-30"),
        ("dask-distributed", "2023-02-28"),
        ("gap-packages", "2026-08-22"),
        ("abb-iofrol", "2016-10-25"),
    ],
)
def test_rules_on_a_public_history(name, as_of, tmp_path):
    assert_the_rules_agree(shared(f"histories/{name}"), as_of, tmp_path)


def test_rules_on_a_simulation(tmp_path):
    subprocess.run([sys.executable, shared("tools/simulate.py"), tmp_path], check=True)
    assert_the_rules_agree(tmp_path, "2026-03-30", tmp_path / "warehouse")


def test_reports():
    assert check("reports", shared("reports")) == 0
