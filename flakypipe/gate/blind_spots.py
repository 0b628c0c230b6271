"""What a runner's reports can leave out. An excused failure would explain the exit code, and so hide it."""

import re
from collections.abc import Collection, Sequence

from flakypipe.model.identity import SEPARATOR
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports import Report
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
