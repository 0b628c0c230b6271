"""Cucumber for Ruby. A suite is a feature, and a scenario that is retried is written again at once."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.junit import plain
from flakypipe.readers.reports.junit.attempts import follow_failures, message_of, text_of
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

_HEADER = ["failures", "errors", "skipped", "tests", "time", "name"]


def runner(suite: Suite) -> str:
    return "cucumber" if suite.header[:6] == _HEADER and suite.cases[0].get("classname") == suite.name else ""


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        scenarios: list[Attempts] = []
        for element in suite.cases:
            attempts = plain.attempts_in(element, suite, _judge)
            if scenarios and scenarios[-1][0].test_id == attempts[0].test_id and follow_failures([scenarios[-1], []]):
                scenarios[-1] += attempts
            else:
                scenarios.append(attempts)
        yield from scenarios


def _judge(element: Element) -> tuple[Outcome, str]:
    """The summary only repeats the scenario's name."""
    return Outcome.FAILED, text_of(element).partition("\nMessage:\n")[2].strip() or message_of(element)
