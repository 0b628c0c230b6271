"""NUnit 3, and the NUnit 2 format that other tools still write. Only a test's last attempt is there."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.identity import (
    dotnet_id,
)
from flakypipe.core.outcomes import NO_FAILURE, Outcome
from flakypipe.readers.reports.formats.dotnet import clean_up_errors, target_framework
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import moment, seconds
from flakypipe.readers.reports.xml_tree import CUT, complete

_BY_RESULT = {
    **dict.fromkeys(("passed", "success", "warning"), Outcome.PASSED),
    **dict.fromkeys(("skipped", "ignored", "inconclusive", "notrunnable"), Outcome.SKIPPED),
}
_TIMEOUT = re.compile(r"\s*Test exceeded (?:Timeout|CancelAfter) value", re.IGNORECASE)


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner = "nunit"
    started = moment(root.get("start-time") or f"{root.get('date')} {root.get('time')}")
    assemblies = [suite for suite in root.iter("test-suite") if suite.get("type") == "Assembly"]
    frameworks = {
        element: framework
        for suite in assemblies
        if (framework := target_framework(suite.get("fullname") or suite.get("name", "")))
        for element in suite.iter("test-case")
    }
    for element in complete(root, "test-case"):
        name, full_name = element.get("name", ""), element.get("fullname", "")
        if not name:
            continue
        # Unlike `classname`, the full name has the arguments of a parameterized fixture.
        fixture = full_name.removesuffix(f".{name}") if full_name.endswith(f".{name}") else element.get("classname", "")
        message = _message(element)
        outcome = _outcome(element, message)
        duration_s = seconds(element.get("duration") or element.get("time"))
        time = moment(element.get("start-time")) or started
        case = Case(dotnet_id(fixture, name), outcome, duration_s, message, "", time, frameworks.get(element, ""))
        if outcome not in NO_FAILURE:
            assertions = [entry.findtext("message", "") for entry in element.iterfind("assertions/assertion")]
            case.further_messages = (*(assertions if len(assertions) > 1 else ()), *clean_up_errors(message))
        yield [case]
    if root.get(CUT) is None:
        report.check_count("The header", map(root.get, ("failed", "failures", "errors")), _check_suite(root, report))


def _check_suite(element: Element, report: Report) -> int:
    """Notes what failed outside any case, and returns how many cases failed."""
    name, result = element.get("name") or "The run", element.get("result", "").lower()
    if result == "notrunnable" or element.get("label") == "Invalid":
        report.add_error(f"{name} cannot be run", _message(element))
    if element.tag == "test-case":
        return "name" in element.attrib and _outcome(element, "") not in NO_FAILURE
    errors_before = len(report.errors)
    shown = sum(_check_suite(inner, report) for inner in element if inner.tag in ("test-suite", "results", "test-case"))
    is_unexplained = not shown and len(report.errors) == errors_before
    if result.startswith(("fail", "error", "cancelled")) and (
        is_unexplained or element.get("site") in ("SetUp", "TearDown") or element.get("label") == "Cancelled"
    ):
        report.add_error(f"{name} failed", _message(element))
    return shown


def _message(element: Element) -> str:
    return element.findtext("failure/message") or element.findtext("reason/message", "")


def _outcome(element: Element, message: str) -> Outcome:
    result, label = element.get("result", "").lower(), element.get("label", "")
    if not result:  # Before NUnit 2.5.
        if element.get("executed", "").lower() == "false":
            return Outcome.SKIPPED
        return Outcome.PASSED if element.get("success", "").lower() == "true" else Outcome.FAILED
    if result in _BY_RESULT:
        return _BY_RESULT[result]
    is_stopped = "cancelled" in (result, label.lower()) or _TIMEOUT.match(label) or _TIMEOUT.match(message)
    return Outcome.ABORTED_BY_TOOL if is_stopped else Outcome.FAILED
