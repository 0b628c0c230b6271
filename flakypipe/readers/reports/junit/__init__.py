"""JUnit XML. A repeated name is a retry to one runner and another test to the next, so the runner is found first."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from types import ModuleType
from xml.etree.ElementTree import Element

from flakypipe.readers.reports.junit import (
    bazel,
    ctest,
    cucumber,
    firebase,
    go,
    googletest,
    gradle,
    jest,
    mocha,
    nextest,
    phpunit,
    plain,
    playwright,
    pytest,
    rspec,
    surefire,
    vitest,
    xcode,
)
from flakypipe.readers.reports.junit.headers import check_headers
from flakypipe.readers.reports.junit.suites import Suite, suites_in
from flakypipe.readers.reports.report import Attempts, Report

# Each has `runner(suite)`, which is empty for another runner's suite, and `tests(suites, report)`.
# Those with the surest signs come first.
_DIALECTS = (
    *(pytest, playwright, xcode, nextest, go, jest, vitest, mocha, rspec, phpunit, cucumber),
    *(bazel, ctest, googletest, surefire, firebase, gradle, plain),
)


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    # Suite by suite, because tools merge the reports of several runners into one file.
    by_dialect: dict[ModuleType, list[Suite]] = defaultdict(list)
    for suite in suites_in(root, report):
        dialect, runner = next((dialect, runner) for dialect in _DIALECTS if (runner := dialect.runner(suite)))
        by_dialect[dialect].append(suite)
        report.runner = report.runner or runner
    report.runner = report.runner or "junit"
    check_headers(root, report)
    return chain.from_iterable(dialect.tests(suites, report) for dialect, suites in by_dialect.items())
