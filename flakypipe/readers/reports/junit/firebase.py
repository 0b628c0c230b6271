"""Firebase Test Lab. Each `<failure>` is an attempt, and `flaky="true"` says that a pass followed."""

from collections.abc import Iterator
from dataclasses import replace

from flakypipe.readers.reports.junit import plain
from flakypipe.readers.reports.junit.attempts import (
    message_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report


def runner(suite: Suite) -> str:
    return "firebase" if "flakes" in suite.element.attrib and "hostname" in suite.element.attrib else ""


def tests(suites: list[Suite], report: Report) -> Iterator[Attempts]:
    elements = (element for suite in suites for element in suite.cases)
    for element, attempts in zip(elements, plain.tests(suites, report), strict=True):
        further = element.findall("failure")[1:] if len(attempts) == 1 else []
        yield attempts + [replace(attempts[0], message=message_of(failure), duration_s=None) for failure in further]
