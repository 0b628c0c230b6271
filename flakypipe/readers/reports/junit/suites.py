"""Find the suites of a JUnit document, however they nest."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from xml.etree.ElementTree import Element

from flakypipe.readers.reports.report import Report
from flakypipe.readers.reports.values import parse_time
from flakypipe.readers.reports.xml_tree import CUT

_FLAKY = ("flakyerror", "flakyfailure")


@dataclass(slots=True)
class Suite:
    root: Element
    element: Element
    # The names go from the outermost suite to this one.
    names: tuple[str, ...]
    name: str
    time: datetime | None
    file: str
    # Only complete cases are listed, and there is at least one.
    cases: list[Element]

    @property
    def header(self) -> list[str]:
        """Return the suite's attribute names. Their order is often the only sign of which runner wrote them."""
        return [name for name in self.element.attrib if name != CUT]

    @property
    def property_names(self) -> list[str]:
        return [entry.get("name", "") for entry in self.element.iterfind("properties/property")]


def suites_in(root: Element, report: Report) -> Iterator[Suite]:
    return _walk(root, Suite(root, root, (), "", None, "", []), report)


def _walk(element: Element, outer: Suite, report: Report) -> Iterator[Suite]:
    names = (*outer.names, element.get("name", "").strip()) if element.tag == "testsuite" else outer.names
    time = parse_time(element.get("timestamp")) or outer.time
    file = element.get("file") or element.get("filepath") or outer.file
    suite = Suite(outer.root, element, names, names[-1] if names else "", time, file, [])
    cases = element.findall("testcase")
    if cases and cases[-1].get(CUT) is not None:
        cases.pop()
    if element.get("flakes", "0") != "0":
        _settle_class_retries(cases)
    suite.cases = [case for case in cases if case.get("name", "").strip() or _names_a_failure(case, suite, report)]
    for own in (child for child in element if child.tag in ("failure", "error")):
        report.add_error(f"The suite {suite.name or '(unnamed)'} failed", own.get("message") or own.text or "")
    if not cases and (error := _failure_of(element)) is not None:
        # A suite that fails before its first test is listed as one case.
        placeholder = Element("testcase", classname=suite.name or "(unnamed)")
        placeholder.append(error)
        suite.cases = [placeholder]
    if suite.cases:
        yield suite
    for inner in (*element.findall("testsuite"), *element.findall("testsuites")):
        yield from _walk(inner, suite, report)


def _settle_class_retries(cases: list[Element]) -> None:
    """Restore a @BeforeAll or @AfterAll error that hit every attempt. Surefire calls it flaky, in a nameless case."""
    for nameless in (case for case in cases if not case.get("name") and _failure_of(case) is None):
        errors = [child for child in nameless if child.tag in _FLAKY]
        of_class = [case.get("name") for case in cases if case.get("classname") == nameless.get("classname")]
        runs = max(Counter(filter(None, of_class)).values(), default=0)
        # A failed set-up comes before the tests and keeps them from running. A failed teardown repeats them.
        is_set_up = not of_class[0] and runs == 1 and len({error.get("message") for error in errors}) == 1
        if errors and not is_set_up and runs <= len(errors):
            errors[-1].tag = "error"


def _names_a_failure(nameless: Element, suite: Suite, report: Report) -> bool:
    """Say whether a nameless case failed, and if so name it for its class or package. Cancelled jobs leave the rest."""
    if _failure_of(nameless) is None and not any(child.tag in _FLAKY for child in nameless):
        report.mark_partial("Cases with no name were left out, not counted as passes.")
        return False
    nameless.set("name", "")
    nameless.set("classname", nameless.get("classname") or suite.name or "(unnamed)")
    return True


def _failure_of(element: Element) -> Element | None:
    return next((child for child in element if child.tag in ("failure", "error")), None)
