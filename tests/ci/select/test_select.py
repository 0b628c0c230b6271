import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from flakypipe.ci.select.choosing import _variants_meant
from flakypipe.ci.select.selecting import _paths_in_tables
from flakypipe.errors import ConfigError
from flakypipe.ranking.budget import Budget
from flakypipe.runners import RUNNER_FORMATS
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.selection import SELECTION_ARRAYS
from tests.support.histories import tables_of
from tests.support.pipeline import START, publish_rows
from tests.support.selection import publish_history

DAYS = 30
TODAY = "2026-03-31"
QUIET = {f"tests.test_{name}::test_it": "P" * DAYS for name in ("cart", "login", "mail", "search", "tax", "users")}
CART, LOGIN, MAIL, SEARCH, TAX, USERS = QUIET


@pytest.fixture
def select(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, as_of=TODAY):
        result = cli("select", "--warehouse", tmp_path / "wh", "--as-of", as_of, "--format", "json", *arguments)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def publish(tmp_path):
    return lambda histories, **details: publish_history(tmp_path / "wh", histories, **details)


def picks(selection):
    return {pick["test_id"]: pick["reason"] for pick in selection["picks"]}


def test_only_new_and_edited_tests_go_over_the_budget_and_the_notice_says_by_how_much(publish, select):
    others = {"failing": "P" * 28 + "FF", "unbuilt": "P" * 29 + "B", "overdue": "P" * 9}
    publish(QUIET | others | {"always skipped": "S" * DAYS})
    (listed := Path("all.txt")).write_text("brand new\n")
    selection = select("--budget", "0%", "--changed", "tests/test_tax.py")
    assert picks(selection) == {
        TAX: "its file is edited",
        "always skipped": "has no verdict yet: only skipped or not started",
    }
    assert {skip["test_id"] for skip in selection["skipped"]} == {*QUIET, *others} - {TAX}
    assert selection["notices"][1:] == [
        "This is 1 test over the budget, because 1 new or edited test must run.",
        "The budget has no room for 1 overdue test. Run all tests now and then.",
    ]
    assert picks(select("--budget", "0%", "--candidates", listed)) == {"brand new": "new: never seen"}


def test_a_test_that_has_long_been_failing_gives_way_to_one_that_was_mended(publish, select):
    publish(QUIET | {"failing": "P" * 10 + "F" * 20, "mended": "P" * 10 + "FF" + "P" * 18})
    assert picks(select("--budget", "13%")) == {"mended": "has failed before"}


def test_picks_are_spread_over_what_has_failed_together(publish, select):
    family = {f"wide{number}": "P" * 20 + "FF" + "P" * 8 for number in range(13)}
    publish(QUIET | family | {"apart": "P" * 5 + "FF" + "P" * 23})
    assert sorted(name[:4] for name in picks(select("--budget", "10%"))) == ["apar", "wide"]


def test_a_change_to_rust_code_does_not_edit_the_tests_of_other_runners(publish, select):
    publish(QUIET | {"book": "P" * DAYS})
    assert picks(select("--budget", "0%", "--changed", "src/lib.rs")) == {}


@pytest.mark.parametrize("budget", ["affected", "0%"])
def test_a_change_to_prose_alone_does_not_run_everything(publish, select, budget):
    publish(QUIET)
    assert picks(select("--budget", budget, "--changed", "README.md", ".ci/notes.md", "docs/a.png")) == {}


@pytest.mark.parametrize(
    ("test_id", "path"),
    [
        ("shop cart::tests::adds", "src/cart.rs"),
        ("shop::pay refunds", "tests/pay.rs"),
        ("Sizes/CartTest::Adds/0", "shop/cart_test.cc"),
        ("//shop/cart:cart_test", "shop/cart/cart_test.cc"),
    ],
)
def test_a_test_that_triage_sees_edited_is_picked(publish, select, test_id, path):
    publish(QUIET | {test_id: "P" * DAYS})
    assert picks(select("--budget", "0%", "--changed", path)) == {test_id: "its file is edited"}


@pytest.mark.parametrize("path", ["src/mail.py", "./src/mail.py", "src\\Mail.java", '"src/\\303\\251/mail.py"'])
def test_the_test_named_like_a_changed_file_comes_first(publish, select, path):
    publish(QUIET)
    ((test_id, reason),) = picks(select("--budget", "17%", "--changed", "README.md", path)).items()
    assert (test_id, reason.startswith("near the changed file src/")) == (MAIL, True)


def test_a_test_that_broke_after_a_far_file_changed_runs_when_it_changes_again(publish, select):
    changes = {number: [f"docs{number}/page.md"] for number in range(DAYS)} | {5: ["lib/a.c"], 15: ["core/b.c"]}
    publish(QUIET | {CART: "P" * 5 + "FF" + "P" * 23, TAX: "P" * 15 + "FF" + "P" * 13}, changes=changes)
    reason = "failed after changes to the same files"
    assert picks(select("--budget", "17%", "--changed", "lib/a.c")) == {CART: reason}
    assert picks(select("--budget", "17%", "--changed", "core/b.c")) == {TAX: reason}


def test_a_failure_before_merge_teaches_too(publish, select):
    publish(QUIET | {USERS: "P" * 9 + "F" + "P" * 20}, changes={9: ["lib/a.c"]}, pull_requests={9})
    assert list(picks(select("--budget", "17%", "--changed", "lib/a.c"))) == [USERS]


def test_a_budget_is_of_time_where_durations_are_known(publish, select):
    publish(QUIET, durations=dict(zip(QUIET, (100, 50, 20, 15, 10, 5), strict=True)))
    assert set(picks(select("--budget", "25%"))) == {MAIL, SEARCH, TAX, USERS}
    assert set(picks(select("--budget", "0.5m"))) == {SEARCH, TAX, USERS}
    assert set(picks(select("--budget", "100%"))) == set(QUIET)


def test_a_duration_budget_needs_durations(publish, cli, tmp_path):
    publish(QUIET)
    result = cli("select", "--warehouse", tmp_path / "wh", "--as-of", TODAY, "--budget", "5m")
    assert (result.exit_code, "no recorded durations" in result.stderr) == (1, True)


def test_overdue_tests_take_a_tenth_of_the_budget_and_the_longest_waiting_go_first(publish, select):
    publish(
        QUIET
        | {f"old{number}": "PPP" for number in range(32)}
        | {"oldest": "P"}
        | {f"risky{number}": "PFFP" + "P" * 26 for number in range(11)}
    )
    picked = picks(select("--budget", "20%"))
    assert [name for name in picked if not name.startswith("risky")] == ["oldest"]


def test_a_long_overdue_test_gets_its_turn_in_the_end(publish, select, monkeypatch):
    publish(QUIET | {"long": "P"}, durations=dict.fromkeys(QUIET, 1) | {"long": 3})
    assert "long" not in picks(select("--budget", "50%"))
    monkeypatch.setenv("FLAKYPIPE_MAX_SKIP_DAYS", "3")
    assert "long" in picks(select("--budget", "50%"))


def test_each_variant_is_chosen_apart_and_an_unknown_one_runs_everything(publish, select):
    publish({("a", "linux"): "P" * 29 + "F", ("a", "mac"): "P" * DAYS, ("b", "mac"): "P" * 29 + "F"})
    on_mac = select("--budget", "50%", "--variant", "mac")
    assert list(picks(on_mac)) == ["b"]
    assert on_mac["skipped"] == [{"test_id": "a", "variant": "mac", "runner": "", "file": ""}]
    unknown = select("--variant", "windows")
    assert (unknown["runs_everything"], unknown["skipped"]) == (True, [])
    assert "'linux', 'mac'" in unknown["notices"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_candidates_are_named_by_id_node_id_group_or_file(publish, select, tmp_path, encoding):
    publish(QUIET, files={SEARCH: "web/search.spec.ts"})
    lines = [CART, "", "tests/test_login.py::test_it", " tests.test_mail ", "web/search.spec.ts", "tests/test_tax.py"]
    (tmp_path / "affected").write_bytes("\r\n".join(lines).encode(encoding))
    selection = select("--budget", "100%", "--candidates", "affected")
    assert set(picks(selection)) == set(QUIET) - {USERS}
    assert [skip["test_id"] for skip in selection["skipped"]] == [USERS]


def test_an_empty_list_of_candidates_skips_everything_and_says_so(publish, select, tmp_path):
    publish(QUIET)
    (tmp_path / "affected").touch()
    selection = select("--budget", "100%", "--candidates", "affected")
    assert (selection["picks"], len(selection["skipped"])) == ([], len(QUIET))
    assert "candidates is empty" in selection["notices"][-1]


def test_since_counts_the_commits_of_the_tables_after_it(publish, select):
    publish(QUIET, changes={27: ["tests/test_cart.py"], 28: ["tests/test_mail.py"], 29: ["tests/test_tax.py"]})
    assert set(picks(select("--budget", "0%", "--since", "c27"))) == {MAIL, TAX}
    assert select("--since", "unheard-of")["runs_everything"]


@pytest.mark.parametrize(
    ("stored", "since", "paths"),
    [
        ("9fceb02d" * 5, "9fceb02", ["later.py"]),
        ("9fceb02d" * 5, "9FCEB02", ["later.py"]),
        ("12345678", "12345678", ["later.py"]),
        ("12345678", "1234567", None),
    ],
)
def test_since_may_abbreviate_a_hash_but_no_other_id(tmp_path, stored, since, paths):
    tables = tables_of({CART: "PP"}, commits=[stored, "later"])
    changes = [{"commit": stored, "path": "earlier.py"}, {"commit": "later", "path": "later.py"}]
    snapshot = publish_rows(tmp_path, START.date(), tables | {CHANGES: changes})
    assert _paths_in_tables(since, snapshot) == paths


def test_since_asks_git_for_commits_newer_than_the_tables(publish, select, tmp_path):
    publish(QUIET)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "-q"], check=True)
    (tmp_path / "tests").mkdir()
    for name in ("cart", "mail", "tax"):
        (tmp_path / f"tests/test_{name}.py").write_text(name)
        subprocess.run([*git, "add", "tests"], check=True)
        subprocess.run([*git, "commit", "-qm", name], check=True)
    assert set(picks(select("--budget", "0%", "--since", "HEAD~2"))) == {MAIL, TAX}


def test_an_empty_list_of_changes_swallows_no_option(publish, select):
    publish(QUIET)
    assert select("--changed", "--budget", "0%")["picks"] == []


def test_missing_stale_unscheduled_or_damaged_tables_run_everything(publish, select, tmp_path):
    def why(**options):
        selection = select("--budget", "0%", **options)
        assert (selection["runs_everything"], selection["skipped"]) == (True, [])
        return selection["notices"][0]

    assert "missing" in why()
    publish_rows(tmp_path / "wh", START.date(), {})
    assert "no schedule" in why()
    snapshot = publish(QUIET)
    assert not select(as_of="2026-04-02")["runs_everything"]
    assert "stale" in why(as_of="2026-04-03")
    assert set(picks(select(as_of="2026-04-03"))) == set(QUIET)
    (tmp_path / "wh" / snapshot.files(SELECTION_ARRAYS)[0].key).write_bytes(b"cut short")
    assert "unreadable" in why()


def test_csv_keeps_odd_names_and_every_format_prints(publish, cli, tmp_path):
    odd = 'a, "b"\n=c'
    publish(QUIET | {odd: "P" * 29 + "F"})
    arguments = ("select", "--warehouse", tmp_path / "wh", "--as-of", TODAY, "--budget", "15%", "--format")
    (row,) = csv.DictReader(io.StringIO(cli(*arguments, "csv").stdout))
    assert (row["test_id"], row["variant"], row["reason"]) == (
        odd,
        "",
        "failed at its last run, and may have been fixed since",
    )
    assert CART in cli(*arguments, "pytest").stdout
    assert {cli(*arguments, name).exit_code for name in ("table", *RUNNER_FORMATS)} == {0}


def test_select_imports_nothing_heavy(publish, tmp_path):
    publish(QUIET)
    command = [sys.executable, "-X", "importtime", "-m", "flakypipe", "select", "--warehouse", tmp_path / "wh"]
    done = subprocess.run([*command, "--as-of", TODAY, "--since", "c3"], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"pyspark", "pandas", "sklearn", "scipy"}


@pytest.mark.parametrize(
    ("text", "budget"),
    [("25%", Budget(0.25)), (" 2.5 % ", Budget(0.025)), ("0.1", Budget(0.1)), ("1h 30min", Budget(seconds=5400))],
)
def test_budgets(text, budget):
    assert Budget.parse(text) == budget


@pytest.mark.parametrize("text", ["", "25", "101%", "-5%", "5ms", "nan%", "soon"])
def test_unclear_budgets_are_refused(text):
    with pytest.raises(ConfigError, match="neither a share"):
        Budget.parse(text)


@pytest.mark.parametrize(
    ("asked", "known", "meant"),
    [
        ("linux", ["linux/net48", "linux/net8.0", "linux2"], {"linux/net48", "linux/net8.0"}),
        ("linux/net8.0", ["linux", "mac"], {"linux"}),
        ("linux/net8.0", ["linux", "linux/net8.0"], {"linux/net8.0"}),
        ("mac", ["", "linux"], set()),
    ],
)
def test_a_variant_keeps_its_history_when_reports_name_one_too(asked, known, meant):
    assert _variants_meant(asked, known).intersection(known) == meant
