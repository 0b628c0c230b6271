"""jest-junit. It writes only a test's last attempt, and a timeout only as failure text."""

from collections.abc import Iterator
from dataclasses import replace

from flakypipe.core.identity import (
    javascript_id,
    join_id,
)
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.junit.attempts import (
    attempts_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

_HEADER = ["name", "errors", "failures", "skipped", "timestamp", "time", "tests"]
_UNLOADED = "Test suite failed to run"


def runner(suite: Suite) -> str:
    return "jest" if suite.root.get("name") == "jest tests" or suite.header[:7] == _HEADER else ""


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    unloaded = set()
    for suite in suites:
        for element in suite.cases:
            name, group = element.get("name", "").strip(), element.get("classname", "").strip()
            if _UNLOADED not in (group, name) and not name.startswith(_UNLOADED):
                # The default templates give both attributes the full title.
                title = name if name.startswith(group) else join_id(group, name)
                yield attempts_of(element, javascript_id(element.get("file", suite.file), title), suite)
            elif (file := (name if group == _UNLOADED else suite.name).replace("\\", "/")) not in unloaded:
                unloaded.add(file)  # Some versions write it twice, as an error and as a failure.
                attempts = attempts_of(element, file, suite)
                yield [replace(attempts[0], outcome=Outcome.FAILED_TO_BUILD, file=file)]
