import shutil
import subprocess
import sys
from datetime import timedelta

import pytest

from flakypipe.tables.flakes import FLAKE_SIGNATURES, QUARANTINE
from flakypipe.tables.judged import FAILURES
from tests.support.git import Repo
from tests.support.histories import DAY

FLAKY = "tests.test_cart::test_flaky"
TIMEOUT = "TimeoutError: waited 30 s"


@pytest.fixture
def flaky(gate):
    gate.publish({FLAKY: "P~P~P"}, quarantined={FLAKY: {"TimeoutError: waited 5 s": 2, "Reset": 1}})
    return gate


def test_each_failure_gets_a_label(gate):
    histories = {"m::steady": "PPP", "m::broken": "PFF", "m::fixed": "FFP", "m::held": "P~P", "m::flaked": "P~P"}
    gate.publish(histories, quarantined={"m::held": {"boom": 1}}, test_rows={"m::flaked": {"status": "flaky"}})
    assert gate.labels(dict.fromkeys([*histories, "m::unseen"], "boom") | {"m::retried": ["boom", None]}) == {
        "m::steady": "new",
        "m::fixed": "new",
        "m::flaked": "unknown",
        "m::unseen": "unknown",
        "m::broken": "already_broken+",
        "m::held": "known_flaky+",
    }
    assert gate.run(gate.report({"m::broken": "boom", "m::held": "boom"})).exit_code == 0
    assert gate.run(gate.report({"m::held": "boom", "m::steady": "boom"})).exit_code == 1


@pytest.mark.parametrize(
    ("messages", "label"),
    [
        (TIMEOUT, "known_flaky+"),
        ([TIMEOUT] * 2, "known_flaky+"),
        ([None, TIMEOUT], "known_flaky+"),
        ([TIMEOUT] * 3, "new"),
        (["Reset"] * 2, "new"),
        ("assert 1 == 2", "new"),
        ([TIMEOUT, "assert 1 == 2"], "new"),
        ("", "new"),
    ],
)
def test_only_a_failure_like_the_known_flakes_is_excused(flaky, messages, label):
    assert flaky.labels({FLAKY: messages}) == {FLAKY: label}


@pytest.mark.parametrize(
    ("commits", "said"),
    [
        ([digit * 40 for digit in "abc"], "at cccccccccccc, and had been since bbbbbbbbbbbb."),
        ([f"nightly-2026-03-0{day}" for day in "123"], "at nightly-2026-03-03, and had been since nightly-2026-03-02."),
    ],
)
def test_only_a_hash_is_shortened_in_the_evidence(gate, commits, said):
    gate.publish({"m::broken": "PFF"}, commits=commits)
    assert said in gate.json(gate.report({"m::broken": "boom"}))["failures"][0]["evidence"]


def test_where_no_flake_left_a_message_the_attempts_decide(gate):
    gate.publish({"m::a": "P~P", "m::b": "P~P"}, quarantined={"m::a": {"": 1}, "m::b": {"": 1}})
    assert gate.labels({"m::a": "x", "m::b": ["x", "x"]}) == {"m::a": "known_flaky+", "m::b": "new"}


def test_the_manual_lists(gate, monkeypatch):
    gate.publish({"m::forced": "PP", "m::never[1]": "P~"}, quarantined={"m::forced": {}, "m::never[1]": {"x": 1}})
    monkeypatch.setenv("FLAKYPIPE_QUARANTINE_FORBID", '["*never[1]"]')
    assert gate.labels({"m::forced": "x", "m::never[1]": "x"}) == {"m::forced": "known_flaky+", "m::never[1]": "new"}


def test_an_edited_test_is_not_excused(flaky):
    assert flaky.labels({FLAKY: TIMEOUT}, "--changed", "shop/cart.py") == {FLAKY: "known_flaky+"}
    assert flaky.labels({FLAKY: TIMEOUT}, "--changed", "tests/test_cart.py") == {FLAKY: "unknown"}


def test_variants_are_judged_apart(gate):
    gate.publish({"m::a": "PFF"}, variant="mac")
    assert gate.labels({"m::a": "boom"}, "--variant", "mac") == {"m::a": "already_broken+"}
    answer = gate.json("report.xml", "--variant", "linux")
    assert not answer["is_passed"]
    assert "only in other variants ('mac')" in answer["notices"][-1]


def test_aliases_and_infrastructure_patterns_apply(flaky):
    (flaky.folder / "flakypipe.toml").write_text(
        f'infrastructure_patterns = ["Reset"]\n[aliases]\n"m::old" = "{FLAKY}"'
    )
    assert flaky.labels({"m::old": TIMEOUT}) == {FLAKY: "known_flaky+"}
    assert flaky.labels({FLAKY: "Reset"}) == {FLAKY: "unknown"}


@pytest.mark.parametrize(
    ("marks", "base", "label"),
    [
        ("PFFPP", "c0", "new"),
        ("PFFPP", "c1", "already_broken+"),
        ("PFFPP", "c2", "already_broken+"),
        ("PFFPP", "c3", "new"),
        ("PF.FP", "c2", "already_broken+"),
        ("PF..P", "c2", "new"),
        ("PFI..", "c4", "already_broken+"),
        ("PFPPF", "c3", "new"),
        (".F...", "c3", "new"),
        ("PPPFF", "elsewhere", "new"),
    ],
)
def test_already_broken_means_failing_at_the_merge_base(gate, marks, base, label):
    gate.publish({"m::a": marks, "m::steady": "PPPPP"})
    assert gate.labels({"m::a": "boom"}, "--base", base) == {"m::a": label}


def test_a_broken_test_that_fails_in_another_way_is_not_excused(gate):
    gate.publish({"m::a": "PFF"})
    assert gate.labels({"m::a": "something else"}) == {"m::a": "unknown"}


def test_a_module_that_does_not_load_is_never_excused(gate):
    gate.publish({"m": "..B", "n": ".B.", "m::a": "PP."}, message="collection failure")
    assert gate.labels({"m": "collection failure", "n": "collection failure"}) == {"m": "already_broken", "n": "new"}


class TestInARepository:
    @pytest.fixture
    def repo(self, gate, monkeypatch):
        repo = Repo(gate.folder / "repo")
        commits = [repo.commit("shop.py") for _ in range(3)]
        histories = {"m::mended": "PFF", "m::broke": "PPP", "m::flaked": "PPP", "m::still": "PFF", FLAKY: "P~P"}
        gate.publish(histories, commits=commits, quarantined={FLAKY: {TIMEOUT: 1}})
        monkeypatch.chdir(repo.path)
        monkeypatch.setenv("FLAKYPIPE_SOURCE", str(gate.folder / "source"))
        return repo

    def upload(self, gate, tests, *arguments):
        assert gate.cli("upload", gate.report(tests, "main.xml"), *arguments).exit_code == 0

    def test_todays_uploads_outrank_the_tables(self, gate, repo):
        repo.commit("shop.py")
        self.upload(gate, {"m::mended": None, "m::broke": "boom", "m::flaked": "boom"}, "--run-id", "1")
        self.upload(gate, {"m::flaked": None}, "--run-id", "2")
        self.upload(gate, {"m::still": None}, "--variant", "mac")
        repo.commit("untested.py")
        repo.git("checkout", "-qb", "feature")
        repo.commit("feature.py")
        assert gate.labels(dict.fromkeys(["m::mended", "m::broke", "m::flaked", "m::still"], "boom")) == {
            "m::mended": "new",
            "m::flaked": "new",
            "m::broke": "already_broken+",
            "m::still": "already_broken+",
        }

    @pytest.mark.parametrize("arguments", [(), ("--base", "main")])
    def test_a_run_on_main_is_not_excused_by_its_own_upload(self, gate, repo, arguments):
        repo.commit("shop.py")
        self.upload(gate, {"m::broke": "boom"})
        assert gate.labels({"m::broke": "boom"}, *arguments) == {"m::broke": "new"}

    def test_a_branch_from_before_the_break_has_no_excuse(self, gate, repo):
        repo.git("checkout", "-qb", "feature", "HEAD~2")
        repo.commit("feature.py")
        assert gate.labels({"m::still": "boom"}) == {"m::still": "new"}

    def test_git_shows_the_edits(self, gate, repo):
        repo.git("checkout", "-qb", "feature")
        repo.commit("feature.py")
        assert gate.labels({FLAKY: TIMEOUT}) == {FLAKY: "known_flaky+"}
        repo.commit("tests/test_cart.py")
        repo.commit("feature.py")
        assert gate.labels({FLAKY: TIMEOUT}) == {FLAKY: "unknown"}

    def test_a_pull_request_whose_base_was_not_fetched_has_no_excuse(self, gate, repo, monkeypatch):
        repo.git("checkout", "-qb", "feature")
        repo.commit("feature.py")
        monkeypatch.chdir(Repo(gate.folder / "shallow", clone_of=repo, depth=1).path)
        for name, value in {"GITHUB_ACTIONS": "true", "GITHUB_HEAD_REF": "feature", "GITHUB_BASE_REF": "main"}.items():
            monkeypatch.setenv(name, value)
        assert gate.labels({FLAKY: TIMEOUT}) == {FLAKY: "unknown"}
        assert gate.labels({FLAKY: TIMEOUT}, "--changed", "feature.py") == {FLAKY: "known_flaky+"}


def test_stale_damaged_or_missing_tables_excuse_nothing(flaky):
    assert flaky.labels({FLAKY: TIMEOUT}, as_of=DAY + timedelta(days=3)) == {FLAKY: "known_flaky+"}
    assert flaky.labels({FLAKY: TIMEOUT}, as_of=DAY + timedelta(days=4)) == {FLAKY: "unknown"}
    next(flaky.warehouse.glob("tables/quarantine/*")).write_text("damaged")
    assert flaky.labels({FLAKY: TIMEOUT}) == {FLAKY: "unknown"}
    shutil.rmtree(flaky.warehouse)
    assert flaky.labels({FLAKY: TIMEOUT}) == {FLAKY: "unknown"}
    assert flaky.run(flaky.report({FLAKY: None})).exit_code == 0


@pytest.mark.parametrize(
    ("tests", "arguments", "problem"),
    [
        ({FLAKY: TIMEOUT}, "--exit-code 1 --expect-reports 1", None),
        ({FLAKY: TIMEOUT}, "--exit-code 0 --exit-code 1", None),
        ({FLAKY: TIMEOUT}, "--exit-code 2", "exited with 2, which says more"),
        ({FLAKY: TIMEOUT}, "--exit-code 1 --exit-code 137", "exited with 137"),
        ({FLAKY: None}, "--exit-code 1", "no failure to explain it"),
        ({FLAKY: TIMEOUT}, "--expect-reports 2", "1 report of the 2 expected"),
        ({FLAKY: None}, "report.xml --expect-reports 2", "1 report of the 2 expected"),
        ({FLAKY: None}, "absent.xml", "There is no file absent.xml"),
        ({}, "", "hold no test"),
        ({}, "--exit-code 0", None),
    ],
)
def test_the_reports_must_account_for_the_run(flaky, tests, arguments, problem):
    answer = flaky.json(flaky.report(tests), *arguments.split())
    assert answer["is_passed"] == (problem is None)
    assert [problem in text for text in answer["problems"]] == ([True] if problem else [])


@pytest.mark.parametrize("kept", [0, -12])
def test_a_report_that_is_cut_short_fails(flaky, kept):
    report = flaky.report({FLAKY: None, "m::b": None})
    report.write_text(report.read_text()[:kept])
    assert not flaky.json(report)["is_passed"]


def test_no_report_at_all_fails(flaky):
    assert flaky.json()["problems"] == ["There is no test report."]


def test_names_and_messages_stay_text(flaky):
    report = flaky.report({"m::a[`<img src=x>` @ann \u202e]": "``**bold** ann@example.org\nmore", FLAKY: TIMEOUT})
    markdown = flaky.run(report, "--format", "markdown").stdout
    assert "### Failed: 2 failures in 2 tests (1 unknown, 1 known flaky)." in markdown
    assert "- **Unknown:** `` m::a[`<img src=x>` @ann \\u202e] ``  \n  ``` ``**bold** <address> ```" in markdown
    assert "UNKNOWN  m::a[`<img src=x>` @ann \\u202e]\n" in flaky.run(report).stdout


def test_markdown_fits_in_a_comment(flaky):
    markdown = flaky.run(flaky.report({f"m::t{n}": "x" * 300 for n in range(500)}), "--format", "markdown").stdout
    assert len(markdown) < 65_536
    assert markdown.endswith(" more.\n")


def test_it_loads_neither_spark_nor_pandas(flaky):
    arguments = ["triage", flaky.report({FLAKY: TIMEOUT}), "--warehouse", flaky.warehouse, "--as-of", str(DAY)]
    command = [sys.executable, "-X", "importtime", "-m", "flakypipe", *arguments]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert {"pyarrow", "pyspark", "pandas"}.intersection(loaded) == {"pyarrow"}


def test_on_tables_that_the_nightly_run_made(gate, demo):
    held = demo.snapshot.read(QUARANTINE).to_pylist()[0]
    flake = demo.snapshot.read(FLAKE_SIGNATURES, test_id=held["test_id"], variant=held["variant"]).to_pylist()[0]
    failures = demo.snapshot.read(FAILURES, cause="breakage", variant=held["variant"]).to_pylist()
    broken = next(row for row in failures if row["fixed_commit"] is None)
    gate.warehouse = demo.warehouse
    tests = {row["test_id"]: row["signature"] for row in (flake, broken)}
    assert gate.labels(tests, "--variant", held["variant"], as_of=demo.snapshot.release.as_of) == {
        flake["test_id"]: "known_flaky+",
        broken["test_id"]: "already_broken+",
    }


def test_a_panic_in_go_is_not_excused_since_the_tests_after_it_never_ran(gate):
    names = {"TestWaits": "waited too long", "TestCrashes": "panic: nil map"}
    ids = {f"example.com/shop::{name}": {message: 1} for name, message in names.items()}
    gate.publish(dict.fromkeys(ids, "P~P"), quarantined=ids)
    cases = "".join(
        f'<testcase classname="example.com/shop" name="{name}"><failure>{message}</failure></testcase>'
        for name, message in names.items()
    )
    (gate.folder / "go.xml").write_text(f'<testsuite name="example.com/shop">{cases}</testsuite>')
    crashes, waits = gate.json("go.xml", "--exit-code", 0)["failures"]
    assert (crashes["is_excused"], waits["is_excused"]) == (False, True)
    assert crashes["evidence"].endswith("But it stopped the rest of its package.")


def test_a_wrapper_may_have_its_own_code_for_failed_tests(flaky, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_FAILURE_EXIT_CODES", "[2]")
    assert flaky.run(flaky.report({FLAKY: TIMEOUT}), "--exit-code", 2).exit_code == 0
