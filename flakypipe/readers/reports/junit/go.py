"""Read the JUnit XML of gotestsum and go-junit-report. A name that repeats in a package is a further attempt."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.identity import join_id
from flakypipe.core.outcomes import Outcome, fold
from flakypipe.readers.reports.formats.go_events import TIMED_OUT, check_parent, without_framing
from flakypipe.readers.reports.junit.attempts import attempts_of, joined_by_name, message_of, text_of
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

_GO_NAME = re.compile(r"(?:Test|Example|Benchmark|Fuzz)\S*$|$")
_UNBUILT = ("[build failed]", "[setup failed]")
# The converters give these names to a failure of the package itself.
_PACKAGE_ENTRIES = ("TestMain", "Failure", *_UNBUILT)


def go_runner(suite: Suite) -> str:
    first = suite.cases[0]
    is_go = "go.version" in suite.property_names or (
        "/" in suite.name and suite.name.endswith(first.get("classname", "?")) and _GO_NAME.match(first.get("name", ""))
    )
    return "go" if is_go or _is_build_error(first.find("error")) else ""


def go_tests(suites: list[Suite], report: Report) -> Iterator[Attempts]:
    for suite in suites:
        # gotestsum lists failures before passes, which is also the order of a rerun.
        for attempts in joined_by_name(_attempts(element, suite) for element in suite.cases):
            if len(attempts) > 1 and fold(case.outcome for case in attempts) is Outcome.FLAKY:
                report.doubt = "Go's XML cannot tell a rerun from two tests of one name. Give `go test -json`"
            check_parent(attempts, report)
            yield attempts


def _attempts(element: Element, suite: Suite) -> Attempts:
    # The class name or the suite's name can be shortened to the last part of the import path.
    package, name = element.get("classname", ""), element.get("name", "")
    if len(package) < len(suite.name):
        package = suite.name
    attempts = attempts_of(element, join_id(package, name), suite, _read_failure)
    if name in _PACKAGE_ENTRIES and attempts[0].outcome is not Outcome.PASSED:
        attempts[0].test_id = package or name
        if name in _UNBUILT:
            attempts[0].outcome = Outcome.FAILED_TO_BUILD
    return attempts


def _is_build_error(element: Element | None) -> bool:
    return element is not None and element.get("message") == "Build error"


def _read_failure(element: Element) -> tuple[Outcome, str]:
    output = text_of(element)
    message = without_framing(output) or message_of(element)
    if _is_build_error(element) or any(mark in output for mark in _UNBUILT):
        return Outcome.FAILED_TO_BUILD, message
    return Outcome.ABORTED_BY_TOOL if TIMED_OUT.search(output) else Outcome.FAILED, message
