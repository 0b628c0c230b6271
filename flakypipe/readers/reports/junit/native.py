"""Read the JUnit XML of CTest, GoogleTest, Bazel and Xcode."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from flakypipe.core.identity import bazel_id, method_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.formats.ctest import NOT_STARTED
from flakypipe.readers.reports.junit.attempts import attempts_of
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report


def ctest_runner(suite: Suite) -> str:
    """Recognise CTest, which hides retries and timeouts, and writes a test that could not start as skipped."""
    case = suite.cases[0]
    is_ctest = "disabled" in suite.element.attrib and "status" in case.attrib
    return "ctest" if is_ctest and case.get("classname") == case.get("name") else ""


def ctest_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        for element in suite.cases:
            attempts = attempts_of(element, element.get("name") or suite.name, suite)
            case = attempts[-1]
            if case.outcome is Outcome.SKIPPED:
                case.outcome = NOT_STARTED.get(case.message, Outcome.SKIPPED)
            elif case.message == "Timeout":
                case.outcome = Outcome.ABORTED_BY_TOOL
            elif case.outcome is Outcome.FAILED:
                case.message = element.findtext("system-out") or case.message
            yield attempts


def googletest_runner(suite: Suite) -> str:
    """Recognise GoogleTest. Skips are attributes, and several failures in one case are assertions, not attempts."""
    is_googletest = "disabled" in suite.element.attrib and suite.cases[0].get("status") in ("run", "notrun")
    return "googletest" if is_googletest else ""


_LABEL = re.compile(r"^Executing tests from (\S+)", re.MULTILINE)
_SHARD = re.compile(r"(.*)_shard_(\d{1,4})/\d+")


def bazel_runner(suite: Suite) -> str:
    """Recognise the test.xml that Bazel makes for a target that wrote none. Its one case is named for the binary."""
    case = suite.cases[0]
    is_fallback = case.get("name") == suite.name and "duration" in case.attrib and "classname" not in case.attrib
    return "bazel" if is_fallback else ""


def bazel_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        shard = _SHARD.fullmatch(suite.name)
        package, _, target = (shard[1] if shard else suite.name).removeprefix("./").rpartition("/")
        logged = _LABEL.search(suite.element.findtext("system-out", ""))
        for element in suite.cases:
            attempts = attempts_of(element, bazel_id(logged[1] if logged else f"//{package}:{target}"), suite)
            if shard:
                # Shards run different tests, so a pass in one shard is not a retry of a failure in another.
                attempts = [replace(case, occurrence=max(int(shard[2]) - 1, 0)) for case in attempts]
            yield attempts


def xcode_runner(suite: Suite) -> str:
    """Recognise Xcode results converted from an xcresult bundle. Only the suite's name gives the target."""
    return "xcode" if suite.root.get("name", "").startswith("xcresult") else ""


def xcode_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        for element in suite.cases:
            name, class_name = element.get("name", ""), element.get("classname", "")
            is_told_by_suite = class_name == name or suite.name.endswith(class_name)
            group = suite.name if is_told_by_suite else f"{suite.name}.{class_name}"
            attempts = attempts_of(element, method_id(group, name), suite)
            yield [replace(case, file=unquote(case.file)) for case in attempts]
