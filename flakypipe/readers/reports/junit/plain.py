"""JUnit XML from a runner with no rules of its own. A repeated name is another test, never a retry."""

from collections.abc import Iterator

from flakypipe.model.identity import (
    TITLE_SEPARATOR,
    method_id,
)
from flakypipe.readers.reports.junit.attempts import (
    attempts_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report


def runner(_suite: Suite) -> str:
    return "junit"


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        for element in suite.cases:
            name, group = element.get("name", "").strip(), element.get("classname", "").strip()
            if group == "test" and suite.element.get("name") != "test":
                # Node's own runner gives every test this class. Its TAP output names tests by their titles.
                group, name = "", TITLE_SEPARATOR.join([*suite.names, name])
            elif not group or group == name:
                group = element.get("className") or TITLE_SEPARATOR.join(filter(None, suite.names))
            yield attempts_of(element, method_id("" if group == name else group, name), suite)
