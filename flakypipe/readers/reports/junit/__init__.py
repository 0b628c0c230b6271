"""Read JUnit XML. The runner is detected first, as it decides whether a repeated name is a retry or another test."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from xml.etree.ElementTree import Element

from flakypipe.core.outcomes import NO_FAILURE
from flakypipe.readers.reports.junit import go, javascript, jvm, native, nextest, plain, playwright, pytest, scripting
from flakypipe.readers.reports.junit.attempts import FAILURES, RETRIES, stated_outcome
from flakypipe.readers.reports.junit.suites import Suite, suites_in
from flakypipe.readers.reports.report import Attempts, Report
from flakypipe.readers.reports.xml_tree import CUT

Recogniser = Callable[[Suite], str]

# Each key returns a suite's runner, or "" for another dialect. Its value reads the suite. The surest checks come first.
_DIALECTS: dict[Recogniser, Callable[[list[Suite], Report], Iterator[Attempts]]] = {
    pytest.pytest_runner: pytest.pytest_tests,
    playwright.playwright_runner: playwright.playwright_tests,
    native.xcode_runner: native.xcode_tests,
    nextest.nextest_runner: nextest.nextest_tests,
    go.go_runner: go.go_tests,
    javascript.jest_runner: javascript.jest_tests,
    javascript.vitest_runner: plain.tests_with_a_failure_per_attempt,
    javascript.mocha_runner: javascript.mocha_tests,
    scripting.rspec_runner: plain.plain_tests,
    scripting.phpunit_runner: scripting.phpunit_tests,
    scripting.cucumber_runner: scripting.cucumber_tests,
    scripting.cucumber_js_runner: plain.plain_tests,
    native.bazel_runner: native.bazel_tests,
    native.ctest_runner: native.ctest_tests,
    native.googletest_runner: plain.plain_tests,
    jvm.surefire_runner: plain.plain_tests,
    plain.firebase_runner: plain.tests_with_a_failure_per_attempt,
    jvm.gradle_runner: jvm.gradle_tests,
    plain.plain_runner: plain.plain_tests,
}
# The headers of these runners count failed cases. Others may count each attempt, subtest or assertion.
_COUNT_CASES = ("jest", "vitest", "googletest")


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    # Each suite is checked separately, because tools merge the reports of several runners into one file.
    by_dialect: dict[Recogniser, list[Suite]] = defaultdict(list)
    for suite in suites_in(root, report):
        dialect, runner = next((dialect, runner) for dialect in _DIALECTS if (runner := dialect(suite)))
        by_dialect[dialect].append(suite)
        report.runner = report.runner or runner
    report.runner = report.runner or "junit"
    _check_headers(root, report)
    return chain.from_iterable(_DIALECTS[dialect](suites, report) for dialect, suites in by_dialect.items())


def _check_headers(suite: Element, report: Report) -> int:
    """Check the failure counts in the headers of a suite and its inner suites, and return how many its cases show."""
    shown = 0
    for child in suite:
        if child.tag == "testcase":
            if len(child) or "status" in child.attrib or "result" in child.attrib:
                shown += _failures_in(child, report)
        elif child.tag in ("testsuite", "testsuites"):
            shown += _check_headers(child, report)
        else:
            shown += child.tag in FAILURES
    if suite.get(CUT) is None:
        where = f"The header of {suite.get('name') or 'a suite'}"
        report.check_count(where, (suite.get("failures"), suite.get("errors")), shown)
    return shown


def _failures_in(case: Element, report: Report) -> int:
    failures = sum(child.tag in FAILURES or child.tag in RETRIES for child in case)
    if not failures:
        return stated_outcome(case) not in NO_FAILURE
    return 1 if report.runner in _COUNT_CASES else failures
