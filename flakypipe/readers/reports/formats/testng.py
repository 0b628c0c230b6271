"""Read testng-results.xml. TestNG writes a retried failure as skipped, and each `<test>` is a variant."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from flakypipe.core.identity import join_id, normalise
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import from_milliseconds, parse_time
from flakypipe.readers.reports.xml_tree import CUT, complete

_BY_STATUS = {"PASS": Outcome.PASSED, "FAIL": Outcome.FAILED, "SKIP": Outcome.SKIPPED}
_DEFAULT_NAMES = ("Default test", "Command line test", "Surefire test", "Gradle test", "Ant test")


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner = "testng"
    for test in root.iter("test"):
        variant = "" if test.get("name") in _DEFAULT_NAMES else test.get("name", "")
        methods: dict[str, list[Element]] = defaultdict(list)
        for test_class in test.iter("class"):
            for element in complete(test_class, "test-method"):
                method = join_id(test_class.get("name", ""), element.get("name", ""))
                if element.get("is-config") == "true":
                    if element.get("status") == "FAIL":
                        report.add_error(
                            f"{method}, a configuration method, failed", element.findtext("exception/message", "")
                        )
                elif element.get("name"):
                    methods[method].append(element)
        for method, elements in methods.items():
            yield from _rows(method, variant, elements)
    if root.get(CUT) is None:
        shown = sum(element.get("status", "").upper() not in ("PASS", "SKIP") for element in root.iter("test-method"))
        report.check_count("The header", [root.get("failed")], shown)


def _rows(method: str, variant: str, elements: list[Element]) -> list[Attempts]:
    """Return the data rows of one method, each with the retried attempts that led up to it."""
    rows: list[Attempts] = []
    waiting: dict[str, Attempts] = defaultdict(list)
    for element in elements:
        case = _attempt(method, variant, element)
        if element.get("retried") == "true":
            waiting[normalise(case.test_id)].append(case)
        else:
            rows.append([*waiting.pop(normalise(case.test_id), []), case])
    by_id = {normalise(row[-1].test_id): row for row in rows}
    for test_id, retried in waiting.items():
        # These attempts were listed out of order, or have arguments that print differently each time.
        if row := by_id.get(test_id) or (rows[0] if len(by_id) == 1 else None):
            row[:0] = retried
        else:
            rows.append(retried)
    return [[replace(case, test_id=row[-1].test_id) for case in row] for row in rows]


def _attempt(method: str, variant: str, element: Element) -> Case:
    arguments = [(value.text or "null").strip() for value in element.iterfind("params/param/value")]
    outcome = _BY_STATUS.get(element.get("status", "").upper(), Outcome.FAILED)
    if element.get("retried") == "true":
        outcome = Outcome.FAILED
    message = ""
    if outcome is not Outcome.PASSED and (error := element.find("exception")) is not None:
        message = f"{error.get('class', '')}: {error.findtext('message', '').strip()}"
    test_id = f"{method}[{', '.join(arguments)}]" if arguments else method
    duration_s, time = from_milliseconds(element.get("duration-ms")), parse_time(element.get("started-at"))
    return Case(test_id, outcome, duration_s, message, time=time, variant=variant)
