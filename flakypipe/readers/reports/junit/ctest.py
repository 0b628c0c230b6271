"""CTest. It hides retries and timeouts, and writes a test that could not start as skipped."""

from collections.abc import Iterator

from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.junit.attempts import (
    attempts_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

_NOT_STARTED = {
    "Unable to find executable": Outcome.FAILED_TO_BUILD,
    "Required Files Missing": Outcome.PENDING,
    "Fixture dependency failed": Outcome.PENDING,
}


def runner(suite: Suite) -> str:
    case = suite.cases[0]
    is_ctest = "disabled" in suite.element.attrib and "status" in case.attrib
    return "ctest" if is_ctest and case.get("classname") == case.get("name") else ""


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        for element in suite.cases:
            attempts = attempts_of(element, element.get("name") or suite.name, suite)
            case = attempts[-1]
            if case.outcome is Outcome.SKIPPED:
                case.outcome = _NOT_STARTED.get(case.message, Outcome.SKIPPED)
            elif case.message == "Timeout":
                case.outcome = Outcome.ABORTED_BY_TOOL
            elif case.outcome is Outcome.FAILED:
                case.message = element.findtext("system-out") or case.message
            yield attempts
