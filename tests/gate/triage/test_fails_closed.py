"""Nothing that went wrong hides behind a pass or an excuse."""

import json
import os
import random
from datetime import UTC, datetime, time, timedelta

import pytest

from flakypipe.core.signatures import withheld
from flakypipe.tables.flakes import FLAKE_SIGNATURES
from tests.readers.reports.test_event_streams import go
from tests.readers.reports.test_retries import trx
from tests.support import reports
from tests.support.git import Repo
from tests.support.histories import DAY, tables_of
from tests.support.pipeline import publish_rows
from tests.support.reports import bazel_build, bazel_result, bazel_summary, case, suite, zipped

GRADLE = reports.GRADLE.replace("2026-03-01", str(DAY))
KNOWN, OTHER = '<failure message="reset"/>', '<failure message="wrong total"/>'
HELD = ("a.B::t", "a.B::u", "a.B t", "p::A", "a.B::initializationError")


@pytest.fixture
def held(gate, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_TRUSTED_RUNNERS", '["junit"]')
    gate.publish(dict.fromkeys(HELD, "P~P"), quarantined={test: {"reset": 2} for test in HELD})
    return gate


def triage(gate, content, *arguments):
    (gate.folder / "report").write_bytes(content if isinstance(content, bytes) else content.encode())
    return gate.json("report", *arguments)


def summed_up(summary, outcome="Passed"):
    return trx(outcome).replace("</TestRun>", f"{summary}</TestRun>")


def run_info(text):
    return f'<ResultSummary><RunInfos><RunInfo outcome="Error"><Text>{text}</Text></RunInfo></RunInfos></ResultSummary>'


NUNIT = '<test-run {}><test-suite name="S" {}><test-case name="t" result="Passed"/></test-suite></test-run>'
WENT_WRONG = {
    "pool leaked": suite(case("t"), '<error message="pool leaked"/>'),
    "counts 2 failures, and its cases show 1": suite(case("t", KNOWN), header='name="s" failures="2"'),
    "counts 1 failure, and": suite(case("t"), root='errors="1"'),
    "@setup-script:db failed": suite(case("db", OTHER), header='name="@setup-script:db"', root='name="nextest-run"'),
    "host process crashed": summed_up(run_info("Test host process crashed")),
    "run is Aborted": summed_up('<ResultSummary outcome="Aborted"/>'),
    "The summary counts 1": summed_up('<ResultSummary><Counters failed="1"/></ResultSummary>'),
    "S failed": NUNIT.format("", 'result="Failed" site="TearDown"'),
    "The header counts 3": NUNIT.format('failed="3"', ""),
    "outside any test": '<assembly total="1"><errors><error/></errors><test name="t" result="Pass"/></assembly>',
    "no worker": json.dumps({"config": {"rootDir": "."}, "suites": [], "errors": [{"message": "no worker"}]}),
    "summary counts 2": json.dumps({"results": {"tool": {}, "summary": {"failed": 2}, "tests": []}}),
    "plan of 1": "1..1\nok 1 a\nok 2 b\n",
    "ended with BUILD_FAILURE": bazel_build(bazel_result("PASSED"), bazel_summary("PASSED")).replace(
        '{"buildFinished": {}}', '{"buildFinished": {}}, "finished": {"exitCode": {"name": "BUILD_FAILURE"}}'
    ),
    "is empty": zipped({"a.xml": suite(case("t")), "b.xml": '<?xml version="1.0"?>\n'}),
}


@pytest.mark.parametrize("said", WENT_WRONG)
def test_whatever_a_report_says_went_wrong_fails_the_run(held, said):
    assert said in " ".join(triage(held, WENT_WRONG[said], "--exit-code", 0)["problems"])


def test_xunits_echo_of_a_failed_test_is_no_error_of_the_run(held):
    assert not triage(held, summed_up(run_info("[xUnit.net 00:00:00.74]     N.C.M [FAIL]"), "Failed"))["problems"]


def test_a_folder_hides_neither_an_empty_report_nor_a_linked_one(held):
    for name in ("out", "logs"):
        (held.folder / name).mkdir()
    held.report({"m::a": None}, "out/a.xml")
    (held.folder / "out/logs").symlink_to(held.folder / "logs")
    assert held.json("out")["is_passed"]
    held.report({"m::b": "boom"}, "logs/b.xml")
    assert not held.json("out")["is_passed"]
    (held.folder / "logs/b.xml").write_text("")
    assert not held.json("out")["is_passed"]


TEARDOWN = '<error message="failed on teardown with &quot;OSError&quot;"/>'


@pytest.mark.parametrize(
    ("cases", "is_passed"),
    [
        (case("t", KNOWN * 2), True),
        (case("t", KNOWN + OTHER), False),
        (case("t", KNOWN + "<error/>"), False),
        (case("t", "<failure/>" + KNOWN), False),
        (case("t", KNOWN) + case("t", TEARDOWN), False),
        (case("initializationError", KNOWN), False),
    ],
)
def test_every_failure_of_a_case_counts(held, cases, is_passed):
    assert triage(held, suite(cases, header='name="pytest" tests="1"'))["is_passed"] == is_passed


@pytest.mark.parametrize(
    ("runner", "report"),
    [
        ("jest", suite(case("t", KNOWN), root='name="jest tests"')),
        ("vitest", suite(case("t", KNOWN), root='name="vitest tests"')),
        ("nextest", suite(case("t", KNOWN), root='name="nextest-run"')),
        ("junit", suite(case("t", KNOWN))),
        ("go", go("run A", "output A reset", "fail A", "output - FAIL", "fail -")),
        ("gradle", suite(case("t", KNOWN), header=GRADLE)),
        ("go", go("run A", "output A reset", "fail A", "output - FAIL", "output - found a leak", "fail -")),
    ],
    ids=range(7),
)
def test_a_flake_explains_no_exit_code_until_the_blind_spot_is_closed(held, monkeypatch, runner, report):
    monkeypatch.delenv("FLAKYPIPE_TRUSTED_RUNNERS")
    code = 100 if runner == "nextest" else 1
    assert not triage(held, report, "--exit-code", code)["is_passed"]
    monkeypatch.setenv("FLAKYPIPE_TRUSTED_RUNNERS", json.dumps([runner]))
    assert triage(held, report, "--exit-code", code)["is_passed"]


@pytest.mark.parametrize(
    ("on_main", "here", "label"),
    [
        ("assert 99 == 100", "assert 99 == 100", "already_broken+"),
        ("assert 99 == 100", "assert 99 == 100\n + where 99 = pay()", "already_broken+"),
        ("cart_test.go:12: boom", "cart_test.go:14: boom", "unknown"),
        ("boom\n  at a.js:1\n  at b.js:2", "boom\n  at a.js:1\n  at c.js:3", "already_broken+"),
        ("assert 99 == 100", "assert 0 == 100", "unknown"),
        ("wrong\nexpected 1", "wrong\nexpected 2", "unknown"),
        ("wrong", "wrong\nand another error", "unknown"),
        (withheld("assert 99 == 100"), "assert 0 == 100", "unknown"),
        ("", "assert 0 == 100", "unknown"),
    ],
)
def test_another_number_or_line_is_another_failure(gate, on_main, here, label):
    gate.publish({"m::a": "PFF"}, message=on_main)
    assert gate.labels({"m::a": here}) == {"m::a": label}


@pytest.mark.parametrize("told_by", ["its header", "its file"])
def test_last_weeks_report_excuses_nothing(held, told_by):
    then = datetime.combine(DAY, time(), UTC) - timedelta(days=7)
    stamp = f'timestamp="{then.isoformat()}"' * (told_by == "its header")
    (report := held.folder / "unit.xml").write_text(suite(case("t", KNOWN), header=f'name="pytest" {stamp}'))
    if not stamp:
        os.utime(report, (then.timestamp(), then.timestamp()))
    [failure] = held.json(report, "--exit-code", 1)["failures"]
    assert not failure["is_excused"]
    assert "is from an earlier run" in failure["evidence"]


@pytest.mark.parametrize(
    ("name", "reason", "is_passed"), [("u", "", False), ("v", "depends on t", False), ("v", "not on Linux", True)]
)
def test_a_flake_is_not_excused_if_it_may_have_made_a_test_skip(held, name, reason, is_passed):
    report = suite(case("t", KNOWN), case(name, f'<skipped message="{reason}"/>'), header='name="pytest"')
    assert triage(held, report, "--exit-code", 1)["is_passed"] == is_passed


def test_known_tests_that_are_missing_are_counted(held):
    assert triage(held, suite(case("t")))["notices"] == [
        "This run lacks or skips 4 tests that ran on main, such as a.B t."
    ]


def test_a_build_that_ignores_failed_tests_has_its_flakes_excused(held):
    assert triage(held, suite(case("t", KNOWN), header=GRADLE), "--exit-code", 0)["is_passed"]


def test_one_flake_does_not_explain_two_shards_or_another_runner(held):
    flake = suite(case("t", KNOWN))
    shards = zipped({"1.xml": flake, "2.xml": suite(case("v"))})
    assert triage(held, shards, "--exit-code", 1, "--exit-code", 0)["is_passed"]
    assert not triage(held, shards, "--exit-code", 1, "--exit-code", 1)["is_passed"]
    mixed = zipped({"1.xml": flake, "2.xml": suite(case("v"), root='name="jest tests"')})
    assert not triage(held, mixed, "--exit-code", 1)["is_passed"]


@pytest.mark.parametrize(
    ("cause", "flakes", "label"),
    [
        ("breakage", {"boom": 1}, "already_broken+"),
        ("flake", {"boom": 1}, "unknown"),
        ("infrastructure", {}, "unknown"),
        ("unknown", {}, "already_broken+"),
        ("unknown", {"boom": 1}, "unknown"),
        ("unknown", {"reset": 1}, "already_broken+"),
    ],
)
def test_already_broken_needs_a_break_at_the_base(gate, cause, flakes, label):
    tables = tables_of({"m::a": "PPF"}, causes={"m::a": (cause, 0.5)})
    tables[FLAKE_SIGNATURES] = tables_of({"m::a": "P"}, quarantined={"m::a": flakes})[FLAKE_SIGNATURES]
    publish_rows(gate.warehouse, DAY, tables)
    assert gate.labels({"m::a": "boom"}) == {"m::a": label}


def test_a_flake_in_this_mornings_upload_is_no_break(gate, monkeypatch):
    repo = Repo(gate.folder / "repo")
    gate.publish({"m::a": "P~P"}, commits=[repo.commit("a.py") for _ in range(3)], quarantined={"m::a": {"boom": 1}})
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("FLAKYPIPE_SOURCE", str(gate.folder / "source"))
    repo.commit("a.py")
    assert gate.cli("upload", gate.report({"m::a": "boom"})).exit_code == 0
    repo.commit("a.py")
    assert gate.labels({"m::a": ["boom"] * 3}) == {"m::a": "new"}


@pytest.mark.parametrize(("given", "shown"), [("", "net8.0"), ("linux", "linux/net8.0"), ("net8.0", "net8.0")])
def test_history_is_kept_when_the_report_names_a_variant(gate, given, shown):
    gate.publish({"N.C::M": "P~P"}, quarantined={"N.C::M": {"": 1}}, variant=given)
    (failure,) = triage(gate, trx("Failed").replace("2026-03-10", str(DAY)), "--variant", given, "--exit-code", 0)[
        "failures"
    ]
    assert (failure["variant"], failure["is_excused"]) == (shown, True)


def test_signatures_that_are_withheld_still_match(gate):
    gate.publish({"m::a": "P~P", "m::b": "PFF"}, quarantined={"m::a": {withheld("x 1"): 1}}, message=withheld("x"))
    assert gate.labels({"m::a": "x 2", "m::b": "x"}) == {"m::a": "known_flaky+", "m::b": "already_broken+"}
    assert gate.labels({"m::a": "y", "m::b": "y"}) == {"m::a": "new", "m::b": "unknown"}


HEADERS = [
    'name="s"',
    'name="pytest" tests="{tests}" failures="{failures}"',
    GRADLE.replace('failures="0"', 'failures="{failures}"'),
    'name="a.B" failures="{failures}" flakes="0" hostname="h"',
    'failures="{failures}" errors="0" skipped="0" tests="{tests}" time="1" name="a.B"',
    'name="a.B" timestamp="" hostname="h" tests="{tests}" failures="{failures}" errors="0" skipped="0" time="1"',
]
FILES = ["a.xml", "b.xml", "a-retry.xml", "rerun.xml", "web/a.xml"]
TROUBLE = [KNOWN, KNOWN, OTHER, "<failure/>", TEARDOWN]


def written(run, header):
    """A run has, for each file, its cases, errors of the suite, and failures that only the header counts."""
    files = {}
    for name, (cases, errors, lost) in run.items():
        failures = sum("<failure" in children or "<error" in children for _, children in cases) + len(lost)
        filled = header.format(tests=len(cases), failures=failures)
        files[name] = suite(*(case(*entry) for entry in cases), *errors, header=filled)
    return zipped(files)


def worsen(run, chance):
    cases, errors, lost = run.setdefault(chance.choice([*run, *run, *FILES]), ([], [], []))
    kind = chance.choice(["case"] * 4 + ["failure"] * 4 + ["suite", "header"])
    if kind == "failure" and cases:
        chance.choice(cases)[1] += chance.choice(TROUBLE)
    elif kind == "suite":
        errors.append(chance.choice(TROUBLE))
    elif kind == "header" and cases:
        lost.append(1)
    else:
        cases.insert(chance.randint(0, len(cases)), [chance.choice("tuv"), chance.choice(TROUBLE)])


def test_adding_a_failure_or_an_error_never_turns_a_failed_gate_into_a_passed_one(held, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_TRUSTED_RUNNERS", '["vitest", "junit", "gradle", "maven"]')
    chance, steps = random.Random(0), set()
    for _ in range(30):
        header, files = chance.choice(HEADERS), chance.sample(FILES, chance.randint(1, 3))
        run = {name: ([[test, ""] for test in chance.choices("tuv", k=chance.randint(1, 3))], [], []) for name in files}
        has_passed = True
        for _ in range(5):
            worsen(run, chance)
            is_passed = triage(held, written(run, header))["is_passed"]
            assert has_passed or not is_passed, (header, run)
            steps.add((has_passed, is_passed))
            has_passed = is_passed
    assert steps == {(True, True), (True, False), (False, False)}
