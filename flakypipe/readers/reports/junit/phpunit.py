"""PHPUnit. Suites nest by class and data provider, and a data row may not name its class."""

from collections.abc import Iterator

from flakypipe.core.identity import (
    join_id,
)
from flakypipe.readers.reports.junit.attempts import (
    attempts_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report


def runner(suite: Suite) -> str:
    case = suite.cases[0]
    return "phpunit" if "assertions" in case.attrib and case.get("file", suite.file).endswith(".php") else ""


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        for element in suite.cases:
            # A data provider's suite is named Class::method.
            class_name = element.get("class") or suite.name.partition("::")[0]
            yield attempts_of(element, join_id(class_name, element.get("name", "")), suite)
