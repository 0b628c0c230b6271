"""Firebase Test Lab. Each `<failure>` is an attempt, and `flaky="true"` says that a pass followed."""

from collections.abc import Iterator
from dataclasses import replace

from flakypipe.readers.reports.junit import plain
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report


def runner(suite: Suite) -> str:
    return "firebase" if "flakes" in suite.element.attrib and "hostname" in suite.element.attrib else ""


def tests(suites: list[Suite], report: Report) -> Iterator[Attempts]:
    for first, *others in plain.tests(suites, report):
        further = [
            replace(first, message=text, duration_s=None, further_messages=()) for text in first.further_messages
        ]
        first.further_messages = ()
        yield [first, *further, *others]
