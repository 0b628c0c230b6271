"""From a real pytest's record, through an upload and a night, to `select` and `test --budget`."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from flakypipe.cli.main import main
from tests.support.git import START, Repo, leave_ci
from tests.support.pipeline import run_pipeline
from tests.support.shop import FILES, PYTEST, QUIET, record

CART = {"test_total", "test_stock", "test_member", "test_guest"}
TAX = {"test_exempt", "test_rate", "test_rate_again"}
DAY = str(START.date())


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    root = tmp_path_factory.mktemp("reach")
    with pytest.MonkeyPatch.context() as patch:
        leave_ci(patch)
        repo = Repo(root / "shop")
        repo.commit(FILES)
        record(repo.path)
        patch.chdir(repo.path)
        for words in (["upload", "out", "--time", f"{DAY}T11:00:00Z", "--strict"], ["upload-git", "."]):
            result = CliRunner().invoke(main, [*words, "--to", str(root / "source")], catch_exceptions=False)
            assert result.exit_code == 0, result.output
    run_pipeline(root / "source", root / "warehouse")
    return SimpleNamespace(repo=repo, flags=["--warehouse", root / "warehouse", "--as-of", DAY])


@pytest.fixture
def repo(night, tmp_path, monkeypatch):
    leave_ci(monkeypatch)
    clone = Repo(tmp_path / "clone", clone_of=night.repo)
    clone.hour = 3
    monkeypatch.chdir(clone.path)
    return clone


@pytest.fixture
def select(night, repo, cli):
    def run(*arguments, budget="affected"):
        result = cli("select", *night.flags, "--budget", budget, "--format", "json", *arguments or ("--since", "HEAD"))
        assert result.exit_code == 0, result.output
        run.notices = result.stderr
        return {pick["test_id"].rpartition("::")[2]: pick["reason"] for pick in json.loads(result.stdout)["picks"]}

    return run


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("path", "old", "new", "reached"),
    [
        ("shop/cart.py", "sum(prices)", "0", {"test_total"}),
        ("shop/cart.py", "return 0", "return 1", set()),
        ("shop/cart.py", "sum(prices)", "sum(prices)  # All of them.", set()),
        ("shop/cart.py", "def unused", "import os\ndef unused", CART),
        ("shop/cart.py", "sum(prices)", "sum(", CART),
        ("shop/stock.py", "[1, 2]", "[]", {"test_total", "test_stock"}),
        ("shop/tax.py", '"book": 0', '"book": 1', {"test_exempt"}),
        ("shop/rates.txt", "20", "21", {"test_rate", "test_rate_again"}),
        ("tests/test_tax.py", "> 0", "> 1", TAX),
        ("README.md", "shop", "store", set()),
        ("tests/conftest.py", "import pytest", "import pytest  # Needed.", CART | TAX),
    ],
)
def test_affected_is_all_that_an_edit_can_reach_committed_or_not(select, repo, path, old, new, reached):
    edit(path, old, new)
    assert set(select()) == reached
    repo.commit({})
    assert set(select("--since", "HEAD~1")) == reached


def test_a_path_alone_reaches_all_that_use_the_file(select):
    assert select("--changed", "shop/tax.py") == dict.fromkeys(TAX, "uses the changed file shop/tax.py")


def test_a_deleted_file_reaches_its_users(select):
    Path("shop/tax.py").unlink()
    assert set(select()) == TAX


def test_an_unknown_file_widens_the_choice_unless_a_setting_names_it(select, monkeypatch):
    Path("shop/new.py").write_text("x = 1\n")
    assert set(select()) == CART | TAX
    assert "No test is known to use shop/new.py" in select.notices
    monkeypatch.setenv("FLAKYPIPE_SELECT_NOTHING_PATHS", '["new.py"]')
    assert select() == {}


@pytest.mark.parametrize("path", ["poetry.lock", "web/package-lock.json", ".github/workflows/ci.yml", "a/conftest.py"])
def test_some_paths_run_everything_whatever_the_budget(select, path):
    assert set(select("--changed", path, budget="0%")) == CART | TAX


def test_an_old_record_widens_the_choice(select, monkeypatch):
    edit("shop/cart.py", "sum(prices)", "0")
    monkeypatch.setenv("FLAKYPIPE_DEPENDENCIES_MAX_AGE_DAYS", "0.1")
    assert set(select("--since", "HEAD", "--as-of", "2026-03-04")) == CART | TAX
    assert "no recent record" in select.notices


def test_a_test_whose_code_has_changed_since_its_record_may_reach_anything(select, repo):
    edit("shop/cart.py", "sum(prices)", "sum(prices) + unused()")
    repo.commit({})
    edit("shop/cart.py", "return 0", "return 1")
    assert set(select()) == {"test_total"}


def test_the_test_that_ran_most_of_the_changed_function_comes_first(select):
    edit("shop/cart.py", "price -= 1", "price -= 2")
    assert list(select(budget="100%"))[:2] == ["test_member", "test_guest"]


def test_with_no_change_given_everything_is_affected(select):
    assert set(select("--variant", "")) == CART | TAX
    assert "no change was given" in select.notices


@pytest.mark.parametrize("arguments", ["", "-p xdist.plugin -n 1"])
def test_one_command_selects_runs_and_gates(night, repo, cli, monkeypatch, arguments):
    for name, value in (QUIET | {"FLAKYPIPE_NEW_TEST_RUNS": "2", "FLAKYPIPE_RERUN_MAX_ATTEMPTS": "1"}).items():
        monkeypatch.setenv(name, value)

    def gate():
        shutil.rmtree("out", ignore_errors=True)
        flags = ["--reports", "out", "--base", "HEAD", "--budget", "affected"]
        return cli("test", *night.flags, *flags, "--", *PYTEST, *arguments.split()).exit_code

    edit("shop/cart.py", "sum(prices)", "sum(list(prices))")
    assert gate() == 0
    assert Path("out/report.xml").read_text().count("<testcase") == 1
    edit("shop/cart.py", "sum(list(prices))", "0")
    assert gate() == 1
