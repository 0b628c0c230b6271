"""Whether the reports tell the whole of a run. Excusing all that they show is no use if they leave something out."""

import re
from collections.abc import Collection, Sequence

from flakypipe.config import Settings
from flakypipe.core.identity import SEPARATOR
from flakypipe.core.outcomes import NO_FAILURE, Outcome
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.readers.reports import Report, read_reports
from flakypipe.readers.reports.files import ReportFile
from flakypipe.readers.reports.folding import FoldedTest

# No report shows whether these were closed, so the setting `trusted_runners` says it. docs/triage.md says how.
_BLIND_SPOTS = {
    "jest": "Jest leaves out a suite that does not load, unless reportTestSuiteErrors is set",
    "vitest": "Vitest leaves out unhandled errors, unless they are given an exit code of their own",
    "nextest": "nextest leaves out the tests after a failure, unless it runs with --no-fail-fast",
    "phpunit": "PHPUnit leaves out the warnings and deprecations that it may be set to fail on",
    "playwright": "Playwright leaves out errors outside any test, except in its JSON report",
}
# What JUnit, Gradle and Mocha call a failure that takes the place of a class's or a suite's tests.
_FAILED_SET_UP = re.compile(r'::(?:initializationError|executionError|classMethod)$|"(?:before \w+|after each)" hook')
# To these, an id with no test in it is a whole class, file or package.
_NAME_GROUPS = ("go", "vitest", "maven", "gradle", "googletest")


def doubts_by_runner(reports: Sequence[Report], trusted: Collection[str]) -> dict[str, str]:
    """Why the reports of each runner may not show all that went wrong."""
    whole = {report.runner for report in reports if report.shows_errors}
    doubts = {}
    for report in reports:
        doubt = report.doubt or ("" if report.runner in whole else _BLIND_SPOTS.get(report.runner, ""))
        if doubt and report.runner not in trusted:
            doubts[report.runner] = f"{doubt}. If that can hide nothing here, add {report.runner} to trusted_runners"
    return doubts


def what_it_stopped(test: FoldedTest) -> str | None:
    """None unless the failure kept other tests from running."""
    if test.verdict is Outcome.FAILED_TO_BUILD:
        return "what does not build runs no tests"
    is_crash = test.verdict is Outcome.ABORTED_BY_TOOL or any(
        "panic: " in text or "fatal error: " in text for text in test.messages
    )
    if test.runner == "go" and is_crash:
        return "it stopped the rest of its package"
    if _FAILED_SET_UP.search(test.test_id) or (test.runner in _NAME_GROUPS and SEPARATOR not in test.test_id):
        return "it is a failure of a whole group, whose tests may not have run"
    return None


# How a runner ends when tests failed and nothing else went wrong. Most end with 1.
_FAILURE_CODES = {"bazel": (3,), "nextest": (100,), "ctest": (8,), "phpunit": (1, 2), "xcode": (65,), "firebase": (10,)}
_COUNT_FAILURES = ("mocha", "cypress")
# A build tool ends the same way for a failed test, a module that does not compile and a JVM that crashed.
BUILD_TOOLS = {
    "maven": "Run Maven with -Dmaven.test.failure.ignore",
    "gradle": "Set ignoreFailures on Gradle's test tasks",
    "testng": "Have the build ignore failed tests",
}


def read_run(files: Sequence[ReportFile], expected: int | None, problems: list[str]) -> list[Report]:
    """Adds what is wrong with the reports to `problems`."""
    reports: list[Report] = []
    for file in files:
        try:
            reports += read_reports(file.path, file.name)
        except InputError as error:
            problems.append(f"{file.name} is unread: {error}")
    problems += [
        f"{report.name} is {'partial' if report.cases else 'unread'}: {report.problem}"
        for report in reports
        if report.problem
    ]
    problems += [f"{report.name}: {error}" for report in reports for error in report.errors]
    if expected is not None and len(reports) < expected:
        problems.append(f"Found {counted(len(reports), 'report')} of the {expected:,} expected.")
    elif not reports and not problems:
        problems.append("There is no test report.")
    return reports


def doubt_of_build(reports: Sequence[Report], exit_code: int, trusted: Collection[str]) -> str:
    if not exit_code or not (tools := {report.runner for report in reports}.intersection(BUILD_TOOLS) - {*trusted}):
        return ""
    advice = f"{BUILD_TOOLS[min(tools)]}, so that failed tests leave it at 0"
    return f"The build exited with {exit_code}, as it does for any error. {advice}"


def unexplained_exits(
    reports: Sequence[Report], failures: Sequence[FoldedTest], exit_codes: Sequence[int], settings: Settings
) -> list[str]:
    if reports and not exit_codes and not any(report.cases for report in reports):
        return ["The reports hold no test. If none was to run, give the runner's --exit-code."]
    if not (codes := [code for code in exit_codes if code]):
        return []
    if not failures:
        return [f"The runner exited with {code}, and the reports hold no failure to explain it." for code in set(codes)]
    runners = {test.runner for test in failures}
    usual = {code for runner in runners for code in _FAILURE_CODES.get(runner, (1,))}
    if runners.intersection(_COUNT_FAILURES):
        usual.add(len(failures))
    if unusual := sorted(set(codes).difference(settings.failure_exit_codes or usual)):
        return [f"The runner exited with {code}, which says more than that tests failed." for code in unusual]
    if doubt := doubt_of_build(reports, codes[0], settings.trusted_runners):
        return [f"{doubt}."]
    failing = sum(any(case.outcome not in NO_FAILURE for case in report.cases) for report in reports)
    if len(codes) > failing:
        return [f"{len(codes):,} runners exited with an error, and failures are in only {counted(failing, 'report')}."]
    return []
