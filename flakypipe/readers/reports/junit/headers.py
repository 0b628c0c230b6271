"""Check the failure counts in the headers of a JUnit document against the failures that its cases show."""

from xml.etree.ElementTree import Element

from flakypipe.core.outcomes import NO_FAILURE
from flakypipe.readers.reports.junit.attempts import FAILURES, RETRIES, stated_outcome
from flakypipe.readers.reports.report import Report
from flakypipe.readers.reports.xml_tree import CUT

# These runners count failed cases. Others may count each attempt, subtest or assertion.
_COUNT_CASES = ("jest", "vitest", "googletest")


def check_headers(suite: Element, report: Report) -> int:
    """Check the headers of a suite and its inner suites, and return how many failures the suite shows."""
    shown = 0
    for child in suite:
        if child.tag == "testcase":
            if len(child) or "status" in child.attrib or "result" in child.attrib:
                shown += _failures_in(child, report)
        elif child.tag in ("testsuite", "testsuites"):
            shown += check_headers(child, report)
        else:
            shown += child.tag in FAILURES
    if suite.get(CUT) is None:
        where = f"The header of {suite.get('name') or 'a suite'}"
        report.check_count(where, (suite.get("failures"), suite.get("errors")), shown)
    return shown


def _failures_in(case: Element, report: Report) -> int:
    failures = sum(child.tag in FAILURES or child.tag in RETRIES for child in case)
    return min(failures, 1) if failures and report.runner in _COUNT_CASES else failures or _is_stated_to_fail(case)


def _is_stated_to_fail(case: Element) -> bool:
    return stated_outcome(case) not in NO_FAILURE
