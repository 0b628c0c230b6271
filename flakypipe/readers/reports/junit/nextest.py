"""Read the JUnit XML of cargo-nextest, which writes retries as Surefire does."""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from flakypipe.core.identity import nextest_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.junit.attempts import FAILURES, attempts_of, joined_by_name, message_of, text_of
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report, as_repetition


def nextest_runner(suite: Suite) -> str:
    # Profiles can rename the report.
    is_renamed = "uuid" in suite.root.attrib and "disabled" in suite.element.attrib
    return "nextest" if suite.root.get("name") == "nextest-run" or is_renamed else ""


def nextest_tests(suites: list[Suite], report: Report) -> Iterator[Attempts]:
    for suite in suites:
        if suite.name.startswith("@setup-script:") and any(child.tag in FAILURES for child in suite.element.iter()):
            report.add_error(f"{suite.name} failed")
    # A stress run repeats each test in suites named binary@stress-N.
    of_tests = (suite for suite in suites if not suite.name.startswith("@setup-script:"))
    return joined_by_name(as_repetition(_attempts(element, suite)) for suite in of_tests for element in suite.cases)


def _attempts(element: Element, suite: Suite) -> Attempts:
    test_id = nextest_id(element.get("classname", suite.name), element.get("name", ""))
    attempts = attempts_of(element, test_id, suite, _read_failure)
    if element.find("failure") is not None and any(child.tag.startswith("flaky") for child in element):
        # With flaky-result = "fail", the failure stands for the last attempt, which passed.
        passed = replace(attempts[0], outcome=Outcome.PASSED, message="", further_messages=())
        return [*as_repetition(attempts[1:]), passed]
    return attempts


def _read_failure(element: Element) -> tuple[Outcome, str]:
    is_timeout = element.get("type", "").endswith("timeout")
    return Outcome.ABORTED_BY_TOOL if is_timeout else Outcome.FAILED, text_of(element) or message_of(element)
