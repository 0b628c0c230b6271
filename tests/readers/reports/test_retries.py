"""Which passes answer a failure, in the gate and in the night alike."""

import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from flakypipe.core.outcomes import Outcome
from flakypipe.core.run import RunMetadata
from flakypipe.history.interpretation import interpret
from flakypipe.history.non_passing import non_passing
from flakypipe.readers import chunks as report_chunks
from flakypipe.readers.reports import Case, Report
from flakypipe.readers.reports.folding import fold_reports
from tests.readers.reports.test_event_streams import go
from tests.support.reports import (
    FAILURE,
    GRADLE,
    attempts,
    bazel_build,
    bazel_event,
    bazel_summary,
    case,
    read,
    read_all,
    result_rows,
    suite,
    zipped,
)

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
FAILS, PASSES = suite(case("t", FAILURE)), suite(case("t"))


def trx(outcome, folder="Debug/net8.0", minute=0):
    return (
        f'<TestRun><Times start="2026-03-10T10:{minute:02}:00Z"/><Results>'
        f'<UnitTestResult testId="1" testName="M" outcome="{outcome}"/></Results><TestDefinitions><UnitTest id="1">'
        f'<TestMethod className="N.C" codeBase="/s/bin/{folder}/T.dll"/></UnitTest></TestDefinitions></TestRun>'
    )


@pytest.mark.parametrize(
    ("first", "retry"),
    [
        ("unit.xml", "unit-rerun.xml"),
        ("unit.xml", "rerun.xml"),
        ("pytest-rerun/unit.xml", "pytest-rerun/unit_retry1.xml"),
        ("out/attempt-9/unit.xml", "out/attempt-10/unit.xml"),
        ("retry/1/unit.xml", "retry/2/unit.xml"),
        ("a/t/test_attempts/attempt_1.xml", "a/t/test.xml"),
        ("Retries/x/1/a.trx", "Retries/x/2/a.trx"),
    ],
)
def test_a_file_named_as_a_later_attempt_is_a_retry(first, retry):
    assert attempts(zipped({retry: PASSES, first: FAILS})) == {"a.B::t": "FP"}
    assert attempts(zipped({retry: FAILS, first: PASSES})) == {"a.B::t": "P|F"}


@pytest.mark.parametrize(
    "passing",
    [["py312.xml"], ["web/py311.xml"], ["py312-rerun.xml"], ["py312.xml", "rerun.xml"], ["retrying/py311.xml"]],
)
def test_a_pass_in_any_other_file_answers_nothing(passing):
    (test,) = fold_reports(read_all(zipped({"py311.xml": FAILS} | dict.fromkeys(passing, PASSES))))
    assert (test.verdict, test.failure) == ("FAILED", "FAILED")


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (trx("Passed", minute=9), {"N.C::M [net8.0]": "FP"}),
        (trx("Passed", minute=1), {"N.C::M [net8.0]": "P|F"}),
        (trx("Passed", "Release/net8.0", 9), {"N.C::M [net8.0]": "F|P"}),
        (trx("Passed", "Debug/net48", 9), {"N.C::M [net8.0]": "F", "N.C::M [net48]": "P"}),
    ],
    ids=["later", "earlier", "another build", "another framework"],
)
def test_a_later_run_of_the_same_assembly_is_a_retry(other, expected):
    assert attempts(zipped({"a.trx": trx("Failed", minute=5), "b.trx": other})) == expected


ANDROID = "".join(
    f'<property name="{k}" value="{v}"/>' for k, v in [("device", "P7"), ("flavor", "free"), ("project", "")]
)


@pytest.mark.parametrize(
    ("report", "variant"),
    [
        ('<assembly total="1" target-framework=".NETFramework,Version=v4.7.2"><test name="t"/></assembly>', "net472"),
        (
            '<test-run><test-suite type="Assembly" fullname="C:\\bin\\net9.0-windows\\T.dll">'
            '<test-case name="t" result="Passed"/></test-suite></test-run>',
            "net9.0-windows",
        ),
        (suite(case("t"), header='name="oriole-33-de_DE-landscape"'), "oriole-33-de_DE-landscape"),
        (suite(f"<properties>{ANDROID}</properties>", case("t")), "free/P7"),
    ],
    ids=["xunit", "nunit", "test lab", "android"],
)
def test_the_variant_comes_from_the_report_and_is_never_said_twice(report, variant):
    of_runs = ("", variant, "linux", f"linux/{variant}")
    stored = [result_rows([read(report)], RunMetadata("c", NOW, variant=v))["variant"][0].as_py() for v in of_runs]
    assert stored == [variant, variant, f"linux/{variant}", f"linux/{variant}"]


def bazel_runs(*statuses):
    runs = (bazel_event("testResult", key={"run": n}, testResult={"status": s}) for n, s in enumerate(statuses, 1))
    return bazel_build(*runs, bazel_summary("FAILED"))


def go_run(*endings):
    return go(*(step for ending in endings for step in (f"run {ending[-1]}", ending)), "fail -")


CUCUMBER = 'failures="1" errors="0" skipped="0" tests="2" time="1" name="a.B"'


@pytest.mark.parametrize(
    ("report", "verdict", "failure"),
    [
        (go_run("fail A", "pass B", "pass A"), "FAILED", "FAILED"),
        (go_run("fail A", "pass B", "pass A", "pass B"), "FLAKY", "FAILED"),
        (go_run("fail A", "pass A") + go("run A", "pass A", "run A", "pass A", "pass -"), "FLAKY", None),
        (go("run A", "pass A", "pass -") + go_run("fail A"), "FAILED", "FAILED"),
        (bazel_runs("FAILED", "PASSED"), "FLAKY", "FAILED"),
        (suite(case("t", FAILURE), case("t"), header='name="pytest" tests="2" failures="1"'), "FAILED", "FAILED"),
        (suite(case("t"), case("t"), header='name="pytest" tests="5"'), "PASSED", None),
        (suite(case("t", FAILURE), case("t"), header=CUCUMBER), "FLAKY", None),
        (suite(case("t", FAILURE), case("u"), case("t"), header=CUCUMBER), "FAILED", "FAILED"),
        (suite(case("t", f'<skipped type="todo"/>{FAILURE}')), "SKIPPED", None),
        (suite(case("t", "<failure/><flakyFailure/>"), root='name="nextest-run"'), "FLAKY", "FAILED"),
        (suite(case("t"), case("t", attributes='status="cancelled"')), "PENDING", "PENDING"),
    ],
    ids=range(12),
)
def test_repeats_within_one_report(report, verdict, failure):
    test = fold_reports(read_all(report))[0]
    assert (test.verdict, test.failure) == (verdict, failure)


def test_one_run_in_two_formats_counts_once():
    xml = suite(case("TestA", FAILURE, "x/p"), header='name="x/p"')
    events = go("run TestA", "fail TestA", "fail -").replace('"p"', '"x/p"')
    assert attempts(zipped({"go.xml": xml, "go.json": events})) == {"x/p::TestA": "F"}


def test_the_night_gives_the_verdicts_that_the_gate_does(monkeypatch):
    monkeypatch.setattr(report_chunks, "_BATCH_CASES", 7)
    chance, names = random.Random(1), ["a.xml", "b.xml", "a-retry1.xml", "a-retry2.xml"]
    outcomes = [Outcome.PASSED] * 4 + [Outcome.FAILED] * 3 + list(Outcome)
    reports = [Report(name) for name in names]
    for report in reports:
        report.set_tests(
            [Case(str(test), chance.choice(outcomes)) for _ in range(chance.randint(1, 2))]
            for test in range(200)
            for _ in range(chance.choice([0, 1, 1, 2]))
        )
    chunks = list(report_chunks.report_chunks(reports, RunMetadata("c", NOW)))
    rows = interpret(chunks[0].rows.from_batches([b for chunk in chunks for b in chunk.rows.to_batches()]), {}, [])
    more = {"cell": rows["test_id"].cast("int64"), "sequence": [np.arange(len(rows))]}
    for name, column in (more | dict.fromkeys(("slot", "duration_us"), [np.zeros(len(rows), int)])).items():  # noqa: RUF024
        rows = rows.append_column(name, column)
    night = {str(row["cell"]): row["verdict"] for row in non_passing(rows).to_pylist()}
    assert night == {test.test_id: test.verdict for test in fold_reports(reports) if test.verdict != "SKIPPED"}
    assert {"FLAKY", "FAILED", "PASSED"} <= set(night.values())


def test_a_report_that_gradle_restored_is_no_new_pass():
    def stamped(name, stamp, children=""):
        return read(suite(case(name, children), header=GRADLE.replace("2026-03-01T10:00:00", stamp)), name)

    old, fresh = stamped("old", "2026-03-08T10:00:00"), stamped("fresh", "2026-03-10T11:50:00.000Z")
    failed = stamped("failed", "2026-03-08T10:00:00", FAILURE)

    def stored(*reports, **run):
        return [name[5:] for name in result_rows(reports, RunMetadata("c", NOW, **run))["test_id"].to_pylist()]

    assert stored(old, fresh, failed) == ["fresh", "failed"]
    assert stored(old, is_time_given=True) == []
    assert stored(old) == ["old"]  # A backfill.
    assert stored(fresh, committed_at=NOW - timedelta(minutes=30)) == ["fresh"]
    assert stored(stamped("cached", "2026-03-10T11:00:00"), committed_at=NOW - timedelta(minutes=30)) == []


def test_a_subtest_that_failed_before_a_rerun_is_a_flake_though_the_header_counts_it():
    cases = case("t", FAILURE), case("t"), case("u")
    assert attempts(suite(*cases, header='name="pytest" tests="6" failures="1"'))["a.B::t"] == "FP"
    assert attempts(suite(*cases, header='name="pytest" tests="2" failures="1"'))["a.B::t"] == "F|P"


def test_a_failure_that_catch2_allows_is_skipped():
    assert attempts(suite(case("t", f'<skipped message="TEST_CASE tagged with !mayfail"/>{FAILURE}'))) == {
        "a.B::t": "S"
    }


@pytest.mark.parametrize(
    ("order", "marks"),
    [("1 t u", "FP"), ("t t u u 1", "FP"), ("t t t 3", "FFF"), ("t 1", "F"), ("2", "FF")],
    ids=["set-up once", "teardown once", "teardown always", "teardown, no rerun", "set-up always"],
)
def test_surefire_calls_errors_of_a_class_flaky_even_if_no_attempt_passed(order, marks):
    cases = [
        case("", '<flakyError message="m"/>' * int(word)) if word.isdigit() else case(word) for word in order.split()
    ]
    report = suite(*cases, header='name="a.B" flakes="1"')
    assert (attempts(report)["a.B"], read(report).problem) == (marks, None)


def test_a_mocha_hook_is_answered_only_by_a_whole_later_attempt():
    def mocha(*cases):
        return suite(*cases, root='name="Mocha Tests"')

    hook = case("d &quot;before each&quot; hook for &quot;t&quot;", FAILURE, "")
    other, passed = case("d u", "", ""), case("d t", "", "")
    assert attempts(zipped({"a.xml": mocha(other, hook), "a-retry.xml": mocha(other, passed)}))["d t"] == "FP"
    for files in ({"a-retry.xml": mocha(passed)}, {"b.xml": mocha(other, passed)}):
        assert attempts(zipped({"a.xml": mocha(other, hook), **files}))['d "before each" hook for "t"'] == "F"


def test_a_failure_that_may_have_kept_other_tests_from_running_is_flagged():
    crash = case("t", "<error message=\"failed on setup with worker 'gw0' crashed while running 't'\"/>")
    assert "crashed" in read(suite(crash, header='name="pytest"')).doubt
    failed = case("TestA/x", "<failure>subtest may have called FailNow on a parent test</failure>", "x/p")
    assert "never ran" in read(suite(failed, header='name="x/p"')).doubt
    assert "never ran" in read(suite(failed, case("TestA/x", "", "x/p"), header='name="x/p"')).errors[0]
