"""A small Python project whose tests reach its code in each of the ways that a record must catch."""

import os
import subprocess
import sys

FILES = {
    "pytest.ini": "[pytest]\npythonpath = .\n",
    ".gitignore": "/out/\n.coverage*\n",
    "README.md": "A shop.\n",
    "shop/__init__.py": "",
    "shop/rates.txt": "20\n",
    "shop/cart.py": """
def total(prices):
    return sum(prices)


def discount(price, is_member):
    if is_member:
        price -= 1
        price = max(price, 0)
    return price


def unused():
    return 0
""",
    "shop/tax.py": """
from functools import cache
from pathlib import Path


def table():
    return {"book": 0}


EXEMPT = table()


def parse(text):
    return int(text)


@cache
def rate():
    return parse(Path(__file__).with_name("rates.txt").read_text())
""",
    "shop/stock.py": "def fill():\n    return [1, 2]\n",
    "tests/conftest.py": """
import pytest


@pytest.fixture(scope="session")
def stock():
    from shop.stock import fill

    return fill()
""",
    "tests/test_cart.py": """
from shop import cart


def test_total(stock):
    assert cart.total(stock) == 3


def test_stock(stock):
    assert stock


def test_member():
    assert cart.discount(5, True) == 4


def test_guest():
    assert cart.discount(5, False) == 5
""",
    "tests/test_tax.py": """
from shop import tax


def test_exempt():
    assert tax.EXEMPT["book"] == 0


def test_rate():
    assert tax.rate() == 20


def test_rate_again():
    assert tax.rate() > 0
""",
}
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--junitxml=out/report.xml")
QUIET = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def record(folder, *arguments):
    """Writes out/report.xml and out/record.csv, and returns what pytest printed."""
    command = [*PYTEST, "-p", "flakypipe.pytest_plugin", "--flakypipe-record=out/record.csv", *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | QUIET, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout
