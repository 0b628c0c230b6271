"""Playwright JSON, CTRF, TAP, TestNG and the .NET formats."""

import json

import pytest

from tests.support.reports import attempts, case, read, suite


def playwright(*statuses, expected="passed"):
    results = [{"status": status} for status in statuses]
    test = {"expectedStatus": expected, "projectName": "webkit", "results": results, "status": "any"}
    describe = {"title": "cart", "specs": [{"title": "adds", "tests": [test]}]}
    return json.dumps({"config": {"rootDir": "/x"}, "suites": [{"file": "a.spec.ts", "suites": [describe]}]}, indent=2)


def ctrf(*tests, tool="any"):
    return json.dumps({"results": {"tool": {"name": tool}, "tests": tests}})


@pytest.mark.parametrize(
    ("report", "marks"),
    [
        (playwright("timedOut", "passed"), "TP"),
        (playwright(), "?"),
        (playwright("interrupted"), "?"),
        (playwright("skipped", expected="skipped"), "S"),
        (playwright("failed", expected="failed"), "S"),
        (playwright("passed", expected="failed"), "F"),
        ("> shop@1.0.0 test\n> playwright test\n\n" + playwright("failed") + "\nnpm error code 1", "F"),
        (ctrf({"name": "adds", "suite": "webkit > a.spec.ts > cart", "status": "passed"}, tool="playwright"), "P"),
    ],
    ids=range(8),
)
def test_playwright_has_one_id_in_every_format(report, marks):
    assert attempts(report) == {"a.spec.ts › cart › adds [webkit]": marks}


@pytest.mark.parametrize(
    ("fields", "marks"),
    [
        ({"status": "passed", "retries": 1, "retryAttempts": [{"status": "failed"}]}, "FP"),
        ({"status": "passed", "retries": 1, "retryAttempts": [{"status": "failed"}, {"status": "passed"}]}, "FP"),
        ({"status": "passed", "retries": 2, "flaky": True}, "FFP"),
        ({"status": "passed", "retries": 2, "flaky": False}, "P"),
        ({"status": "passed", "flaky": True}, "~"),
        ({"status": "failed", "retries": 1, "flaky": True}, "FF"),
        ({"status": "failed", "rawStatus": "timedOut"}, "T"),
        ({"status": "other"}, "?"),
    ],
)
def test_ctrf_retries(fields, marks):
    assert attempts(ctrf({"name": "t", "suite": ["s"], **fields})) == {"s::t": marks}


def test_an_unknown_ctrf_status_is_named_and_not_guessed():
    report = read(ctrf({"name": "a", "status": " Passed "}, {"name": "b", "status": "green"}))
    assert [entry.outcome for entry in report.cases] == ["PASSED"]
    assert "'green'" in report.problem


def test_coloured_tap_is_read():
    assert attempts("\x1b[32mok 1 - a\x1b[0m\n\x1b[31mnot ok 2 - b\x1b[0m\n1..2\n") == {"a": "P", "b": "F"}


def test_ctrf_from_pytest_and_jest_has_the_ids_of_their_junit_reports():
    from_pytest = ctrf({"name": "a/B.py::t", "status": "passed"}, tool="pytest")
    assert attempts(from_pytest) == attempts(suite(case("t"), header='name="pytest"'))
    from_jest = ctrf({"name": "cart adds", "status": "pending", "filePath": "/ci/a.js", "suite": "a.js"}, tool="jest")
    assert attempts(from_jest) == attempts(
        suite(case("cart adds", "<skipped/>", "cart adds"), root='name="jest tests"')
    )


def test_truncated_json_keeps_only_its_complete_tests():
    whole = ctrf({"name": "a", "status": "failed"}, {"name": "b", "status": "passed", "flaky": True})
    assert attempts(whole[: whole.index("flaky")]) == {"a": "F"}
    assert "cut short" in read(whole[: whole.index("flaky")]).problem
    retried = playwright("failed", "passed")
    assert attempts(retried[: retried.rindex('"passed"')]) == {}


TAP = """\
TAP version 14
# Subtest: cart
    ok 1 - adds \\# of items
    not ok 2 - removes
      ---
      message: "no such item"
      output: |
        ok 7 - quoted
        ...
      ...
    1..2
not ok 1 - cart # time=1500ms
ok 2 buffered {
    ok 1 inner
}
ok 3
not ok 4 - later # TODO not written
ok 5 - equal
not ok 6 - equal
1..6
"""


def test_tap_subtests_directives_and_repeated_descriptions():
    assert attempts(TAP) == {
        "cart › adds # of items": "P",
        "cart › removes": "F",
        "cart": "F",
        "buffered › inner": "P",
        "buffered": "P",
        "report::3": "P",
        "later": "S",
        "equal": "P",
        "equal #2": "F",
    }
    report = read(TAP)
    assert (report.cases[1].message, report.cases[2].duration_s, report.problem) == ("no such item", 1.5, None)


@pytest.mark.parametrize(
    ("text", "problem"),
    [("1..3\nok 1 a\n", "plan of 3"), ("ok 1 a\n", "no plan"), ("1..1\nok 1 a\nBail out! No db", "No db")],
)
def test_unfinished_tap_is_partial(text, problem):
    assert attempts(text) == {"a": "P"}
    assert problem in read(text).problem


def test_testng_retries_stay_with_their_data_row():
    def method(argument, status, extra=""):
        params = f"<params><param><value>{argument}</value></param></params>"
        return f'<test-method name="m" status="{status}" {extra}>{params}</test-method>'

    methods = [
        '<test-method name="setUp" is-config="true" status="FAIL"/>',
        method("a.Row@1b6d3586", "SKIP", 'retried="true"'),
        method("plain", "FAIL"),
        method("a.Row@4554617c", "PASS"),
        method("a.Row@74a14482", "SKIP"),
    ]
    report = f'<testng-results><test name="chrome"><class name="C">{"".join(methods)}</class></test></testng-results>'
    assert attempts(report) == {"C::m[plain] [chrome]": "F", "C::m[a.Row@HASH] [chrome]": "FP|S"}
    assert "C::setUp" in read(report).errors[0]


TRX = """<TestRun xmlns="urn:x"><Results>{}</Results><TestDefinitions>
<UnitTest id="1"><TestMethod className="N.C, Assembly, Version=1.0" name="M"/></UnitTest></TestDefinitions></TestRun>"""


@pytest.mark.parametrize(
    ("report", "marks"),
    [
        (TRX.format('<UnitTestResult testId="1" testName="M(x: 1.5)" outcome="Timeout"/>'), "T"),
        (TRX.format('<UnitTestResult testId="1" testName="N.C.M(x: 1.5)" outcome="NotExecuted"/>'), "S"),
        (
            TRX.format(
                '<UnitTestResult testId="1" testName="M" outcome="Failed"><InnerResults>'
                '<UnitTestResult testName="M(x: 1.5)" outcome="Passed"/></InnerResults></UnitTestResult>'
            ),
            "P",
        ),
        ('<test-run><test-case name="M(x: 1.5)" fullname="N.C.M(x: 1.5)" result="Inconclusive"/></test-run>', "S"),
        ('<test-run><test-case name="M(x: 1.5)" classname="N.C" result="Failed" label="Cancelled"/></test-run>', "T"),
        ('<test-results><test-case name="N.C.M(x: 1.5)" executed="True" success="False"/></test-results>', "F"),
        ('<assembly total="1"><class><test name="N.C.M(x: 1.5)" type="N.C" result="Fail"/></class></assembly>', "F"),
    ],
    ids=["trx", "trx full name", "trx data row", "nunit 3", "nunit 3 stopped", "nunit 2", "xunit 1"],
)
def test_a_dotnet_test_has_one_id_in_every_format(report, marks):
    assert attempts(report) == {"N.C::M(x: 1.5)": marks}
