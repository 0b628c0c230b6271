"""Each folder of `recorded/` holds one run of a small suite, in every format that its runner writes.

The runners were pytest 9 with allure-pytest, Robot Framework 7.5, cucumber-js 11.3, Jest 29.7, Vitest 3.2, Mocha 11
and CTest 3.25. Stack traces and the machine's details were removed.
"""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from flakypipe.errors import InputError
from flakypipe.readers.reports.folding import fold_reports
from tests.support.reports import FAILURE, attempts, case, json_lines, read, read_all, suite, zipped

RECORDED = Path(__file__).with_name("recorded")
HOOK = "Test execution failure: could be caused by test hooks like 'afterAll'."


def packed(*names):
    files = [file for name in names for file in sorted((RECORDED / name).glob("*")) or [RECORDED / name]]
    return zipped({str(file.relative_to(RECORDED)): file.read_bytes() for file in files})


def text_of(name):
    return (RECORDED / name).read_text(encoding="utf-8")


# Each has its runner, and the tests that it shows differently from the JUnit report. None stands for an absent test.
RUNS = {
    "allure-pytest/results": ("pytest", {}),
    "robot/output.xml": ("robot", {}),
    "cucumber/messages.ndjson": (
        "cucumber",
        {
            "Depot::Flakes": "FP",
            **dict.fromkeys(("Depot::Weighs", "Depot::Hooked", "Depot::Same - #1.1"), "FF"),
            "Depot::Loads <n> - Small - #1.2: Loads 2": "FF",
        },
    ),
    "jest/jest.json": (
        "jest",
        {
            "depot in weighs": "FFF",
            "depot flakes": "FP",
            "depot todo": "S",
            "depot twin": "FFF|P",
            "src/b.test.js": "B",
        },
    ),
    "vitest/vitest.json": (
        "vitest",
        {"src/a.test.js::depot > flakes": "FP", "src/c.test.js::d": None, "src/c.test.js::e": None},
    ),
    "mocha/mocha.json": ("mocha", {"depot weighs": "FF", "depot flakes": "FP", "depot skips": "S"}),
    "ctest/Test.xml": ("ctest", {"slow": "T"}),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_format_gives_the_ids_of_its_junit_report_and_both_together_count_once(name):
    runner, differences = RUNS[name]
    junit = f"{name.partition('/')[0]}/junit.xml"
    in_junit = attempts(packed(junit))
    assert attempts(packed(name)) == {test: marks for test, marks in (in_junit | differences).items() if marks}
    together = in_junit | {test: marks for test, marks in differences.items() if marks and test != "depot todo"}
    assert attempts(packed(junit, name)) == attempts(packed(name, junit)) == together
    reports = read_all(packed(name))
    assert runner in {report.runner for report in reports}
    assert all(report.started.year == 2026 and not report.problem for report in reports)


@pytest.mark.parametrize("name", [*(name for name in RUNS if "." in name), "cucumber/cucumber.json"])
def test_a_report_that_is_cut_anywhere_is_never_taken_for_whole(name):
    whole = text_of(name).rstrip()
    for length in range(1, len(whole) - 1, len(whole) // 60):
        try:
            (report,) = read_all(whole[:length], name)
        except InputError:
            continue
        assert report.problem, length


def test_cucumber_json_takes_the_names_of_example_rows_from_another_format():
    alone = attempts(packed("cucumber/cucumber.json"))
    assert [alone[f"Depot::{name}"] for name in ("Counts", "Undefined", "Skips", "Hooked", "Loads 2", "Same")] == [
        *"PFSFF",
        "F|P",
    ]
    for other in ("cucumber/junit.xml", "cucumber/messages.ndjson"):
        assert attempts(packed("cucumber/cucumber.json", other)) == attempts(packed(other))


def test_a_failed_background_or_hook_fails_its_scenario_and_a_repeated_line_is_a_retry():
    def element(kind, line, status, key="steps"):
        return {"type": kind, "keyword": "x", "name": f"s{line}", "line": line, key: [{"result": {"status": status}}]}

    elements = [element("background", 1, "failed"), element("scenario", 2, "skipped")]
    elements += [element("scenario", 3, "failed", "after"), element("scenario", 3, "passed")]
    assert attempts(json.dumps([{"name": "F", "elements": elements}])) == {"F::s2": "F", "F::s3": "FP"}


def test_a_cucumber_run_that_fails_outside_its_scenarios_is_an_error():
    start = {"meta": {"protocolVersion": "27"}}, {"testRunStarted": {}}
    assert read(json_lines(*start, {"testRunFinished": {"success": True}})).errors == []
    assert "outside its scenarios" in read(json_lines(*start, {"testRunFinished": {"success": False}})).errors[0]


def test_jest_and_robot_show_errors_from_outside_their_tests():
    jest, robot = read(text_of("jest/jest.json")), read(text_of("robot/output.xml"))
    assert jest.shows_errors
    assert robot.shows_errors
    messages = {entry.test_id: entry.message for entry in jest.cases + robot.cases if entry.outcome != "PASSED"}
    assert messages[HOOK].startswith("lock stuck")
    assert messages["src/b.test.js"].startswith("Cannot find module")
    assert messages["T.Tear::Fine"] == "Parent suite teardown failed:\nlock stuck"
    assert messages["T.Setup::Never"] == "Parent suite setup failed:\nno db"


def test_vitest_and_allure_do_not_claim_to_show_every_error():
    vitest = read(text_of("vitest/vitest.json"))
    assert not vitest.shows_errors  # The test `leaks` left an unhandled rejection, and the report has no trace of it.
    assert vitest.errors == ["A describe block failed outside its tests."]
    assert all(report.doubt and not report.shows_errors for report in read_all(packed("allure-pytest/results")))


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"wasInterrupted": True}, "interrupted"),
        ({"numTotalTestSuites": 9}, "stopped"),
        ({"testResults": []}, "counts"),
    ],
)
def test_a_jest_run_that_did_not_finish_is_an_error(change, error):
    assert error in read(json.dumps(json.loads(text_of("jest/jest.json")) | change)).errors[0]


def test_vitest_takes_an_unusual_path_from_its_junit_report():
    files = {name: text_of(f"vitest/{name}").replace("src/", "web/parts/") for name in ("junit.xml", "vitest.json")}
    assert "a.test.js::top" in attempts(files["vitest.json"])
    assert attempts(zipped(files)).keys() == attempts(files["junit.xml"]).keys()


def test_an_id_is_never_taken_from_another_runner():
    other = suite(case("b.test.js", classname="x"), header='name="pytest"')
    assert attempts(zipped({"a.xml": other, "b.json": text_of("jest/jest.json")}))["src/b.test.js"] == "B"


def test_robot_keeps_merged_attempts_and_reads_the_times_of_old_versions():
    assert attempts(text_of("robot/merged.xml"))["T.Inner.My Depot::Flake"] == "FP"
    (entry,) = read(text_of("robot/legacy.xml")).cases
    assert (entry.outcome, entry.duration_s) == ("FAILED", 0.001)
    assert entry.time.replace(tzinfo=UTC) == datetime(2026, 12, 31, 7, 25, 3, 250_000, UTC)


def allure_folder(*results, **others):
    """Each result is a test's name, its status and the id of its process."""
    files = {f"out/{name}-container.json": json.dumps(content) for name, content in others.items()}
    for start, (name, status, process) in enumerate(map(str.split, results), 1_800_000_000_000):
        labels = [{"name": "framework", "value": "pytest"}, {"name": "thread", "value": f"{process}-MainThread"}]
        result = {"uuid": "u", "historyId": name, "name": name, "fullName": f"m#{name}", "labels": labels}
        files[f"out/{-start}-result.json"] = json.dumps(result | {"status": status, "start": start})
    return zipped(dict(sorted(files.items(), reverse=True)))


@pytest.mark.parametrize(
    ("results", "marks"),
    [
        (["t failed 1", "t broken 1", "t passed 1"], "FFP"),
        (["t passed 1", "t failed 1"], "P|F"),
        (["t failed 1", "u passed 1", "t passed 2"], "FP"),
        (["t failed 1", "u passed 1", "t passed 2", "u passed 2"], "F|P"),
        (["t failed 1", "t passed 2"], "F|P"),
    ],
    ids=["retries", "a failure after a pass", "a rerun of the failures", "two interpreters", "nothing tells"],
)
def test_which_allure_results_are_retries(results, marks):
    assert attempts(allure_folder(*results))["m::t"] == marks


def test_a_failed_allure_fixture_that_no_test_reports_is_a_failure():
    container = {"uuid": "c", "afters": [{"name": "db", "status": "broken", "statusDetails": {"message": "stuck"}}]}
    assert attempts(allure_folder("t passed 1", c=container)) == {"m::t": "P", "(fixture) db": "F"}


def test_folding_only_the_failures_still_sees_the_whole_run():
    reports = read_all(allure_folder("t failed 1", "u passed 1", "t passed 2"))
    (test,) = fold_reports(reports, only=lambda entry: entry.outcome == "FAILED")
    assert (test.test_id, test.verdict) == ("m::t", "FLAKY")


@pytest.mark.parametrize(("status", "message", "marks"), [("failed", "other", "FF"), ("passed", "", "P|F")])
def test_another_format_that_tells_something_else_is_no_copy(status, message, marks):
    test = {"name": "t", "suite": ["a.B"], "status": status, "message": message}
    ctrf = json.dumps({"results": {"tool": {"name": "x"}, "tests": [test]}})
    assert attempts(zipped({"a.json": ctrf, "b.xml": suite(case("t", FAILURE))})) == {"a.B::t": marks}
