import csv
from functools import cache

import pytest

from tests.support.git import Repo
from tests.support.shop import FILES, record

MORE = """
import subprocess, sys


def test_child():
    subprocess.run([sys.executable, "-c", "import shop.cart"], check=True)


def test_fails():
    assert False
"""
XDIST, COV = "-p xdist.plugin -n 2", "-p pytest_cov --cov=shop --cov-report=term-missing"


def rows_of(shop):
    with (shop / "out/record.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def users(shop, path, symbol):
    found = (row["test_id"] for row in rows_of(shop) if (row["path"], row["symbol"]) == (path, symbol))
    return {test_id.rpartition("::")[2] for test_id in found}


def run_shop(folder, arguments):
    Repo(shop := folder / "shop").commit(FILES | {"tests/test_more.py": MORE})
    return shop, record(shop, *arguments.split())


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Tests that give the same arguments share one run, so they only read its folder."""
    return cache(lambda arguments: run_shop(tmp_path_factory.mktemp("recorded"), arguments))


@pytest.mark.parametrize("arguments", ["", XDIST, COV, f"{XDIST} {COV}"])
def test_calls_fixtures_imports_caches_and_data_files_count(recorded, arguments):
    shop, printed = recorded(arguments)
    assert users(shop, "shop/cart.py", "total") == {"test_total"}
    assert users(shop, "shop/cart.py", "unused") == set()
    assert users(shop, "shop/stock.py", "fill") == {"test_total", "test_stock"}
    assert users(shop, "shop/tax.py", "table") == {"test_exempt"}
    assert users(shop, "shop/tax.py", "parse") == users(shop, "shop/rates.txt", "") == {"test_rate", "test_rate_again"}
    assert "tests.test_cart" in users(shop, "shop/cart.py", "<module>")
    assert "tests.test_tax" not in users(shop, "shop/cart.py", "<module>")
    lines = {row["test_id"].rpartition("::")[2]: row["lines"] for row in rows_of(shop) if row["symbol"] == "discount"}
    assert lines == {"test_member": "4", "test_guest": "2"}
    # What cannot be seen whole is left out, and so counts as reached by any change.
    assert not [row for row in rows_of(shop) if "test_more" in row["test_id"]]
    assert "dependencies of 7 tests" in printed
    assert "2 more did not pass, or ran code where it cannot be seen" in printed


@pytest.mark.parametrize("arguments", [COV, f"{COV} --cov-branch", f"{XDIST} {COV}"])
def test_pytest_cov_measures_what_it_would_alone(recorded, arguments):
    def table(arguments):
        return [line for line in recorded(arguments)[1].splitlines() if line.startswith(("shop/", "TOTAL"))]

    alone = table(f"{arguments} --flakypipe-record=")
    assert len(alone) == 5
    assert table(arguments) == alone


def test_a_file_that_cannot_be_written_fails_no_test(tmp_path):
    _, printed = run_shop(tmp_path, "tests/test_cart.py --flakypipe-record=README.md/record.csv")
    assert "4 passed" in printed
    assert "could not be written" in printed


def test_a_recording_replaces_only_a_recording(tmp_path):
    shop, _ = run_shop(tmp_path, "-k test_fails")
    record(shop, "-k", "test_fails")
    with pytest.raises(AssertionError, match=r"would overwrite .*test_more\.py"):
        record(shop, "--flakypipe-record", "tests/test_more.py")
    assert (shop / "tests/test_more.py").read_text() == MORE
