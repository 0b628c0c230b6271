"""Vitest. A failed test has a `<failure>` for each attempt, and for each further error of an attempt."""

from flakypipe.readers.reports.junit import firebase
from flakypipe.readers.reports.junit.suites import Suite

_HEADER = ["name", "timestamp", "hostname", "tests", "failures", "errors", "skipped", "time"]

tests = firebase.tests


def runner(suite: Suite) -> str:
    # suiteName can rename the root.
    return "vitest" if suite.root.get("name") == "vitest tests" or suite.header == _HEADER else ""
