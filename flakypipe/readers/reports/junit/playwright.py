"""Read Playwright's JUnit XML. The project is in `hostname`, and by default a flake is a plain pass."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.identity import SCRIPT_FILE, TITLE_SEPARATOR, playwright_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.junit.attempts import attempts_of, failed, joined_by_name, message_of, text_of
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report, as_repetition

_ROOT = {"id", "name", "tests", "failures", "skipped", "errors", "time"}
_BROWSERS = ("chromium", "firefox", "webkit")
# Older versions put the project, the location and the titles in the class name.
_OLD_CLASS = re.compile(rf"(?:\[(.*?)\]{TITLE_SEPARATOR})?[^\u203a]+:\d+:\d+{TITLE_SEPARATOR}(.*)")


def playwright_runner(suite: Suite) -> str:
    if "hostname" not in suite.element.attrib or not SCRIPT_FILE.search(suite.name):
        return ""
    # Merging reports replaces the root. Vitest's suites look the same, but its hostname is a machine's.
    is_playwright = _ROOT.issubset(suite.root.attrib) or suite.element.get("hostname") in _BROWSERS
    return "playwright" if is_playwright or any(TITLE_SEPARATOR in c.get("name", "") for c in suite.cases) else ""


def playwright_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    # Playwright refuses two tests with one title, so a repeat comes from --repeat-each.
    entries = (as_repetition(_attempts(element, suite)) for suite in suites for element in suite.cases)
    return joined_by_name(entries)


def _attempts(element: Element, suite: Suite) -> Attempts:
    project = suite.element.get("hostname", "")
    titles = element.get("name", "").removeprefix(f"[{project}] ")
    if old := _OLD_CLASS.match(element.get("classname", "")):
        project, titles = old[1] or "", old[2]
    attempts = attempts_of(element, playwright_id(suite.name, titles), suite, _read_failure)
    is_expected_to_fail = any(entry.get("name") == "fail" for entry in element.iter("property"))
    for case in attempts:
        case.variant, case.file = project, playwright_id(suite.name)
        if is_expected_to_fail and case.outcome is Outcome.PASSED:
            case.outcome = Outcome.SKIPPED
    return attempts


def _read_failure(element: Element) -> tuple[Outcome, str]:
    if element.get("message", "").startswith("Test timeout of"):
        return Outcome.ABORTED_BY_TOOL, element.get("message", "")
    # With this type the message is only the test's location, and so is the first line of the text.
    if element.get("type") == "FAILURE":
        return Outcome.FAILED, text_of(element).partition("\n")[2] or message_of(element)
    return failed(element)
