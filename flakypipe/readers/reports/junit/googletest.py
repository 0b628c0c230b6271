"""GoogleTest. Skips are attributes, and several failures in one case are assertions, not attempts."""

from flakypipe.readers.reports.junit import plain
from flakypipe.readers.reports.junit.suites import Suite

tests = plain.tests


def runner(suite: Suite) -> str:
    is_googletest = "disabled" in suite.element.attrib and suite.cases[0].get("status") in ("run", "notrun")
    return "googletest" if is_googletest else ""
