"""NUnit 3, and the NUnit 2 format that other tools still write. Only a test's last attempt is there."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.model.identity import (
    dotnet_id,
)
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import moment, seconds
from flakypipe.readers.reports.xml_tree import complete

_BY_RESULT = {
    **dict.fromkeys(("passed", "success", "warning"), Outcome.PASSED),
    **dict.fromkeys(("skipped", "ignored", "inconclusive", "notrunnable"), Outcome.SKIPPED),
}
_TIMEOUT = re.compile(r"\s*Test exceeded (?:Timeout|CancelAfter) value", re.IGNORECASE)


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner = "nunit"
    started = moment(root.get("start-time") or f"{root.get('date')} {root.get('time')}")
    for element in complete(root, "test-case"):
        name, full_name = element.get("name", ""), element.get("fullname", "")
        if not name:
            continue
        # Unlike `classname`, the full name has the arguments of a parameterized fixture.
        fixture = full_name.removesuffix(f".{name}") if full_name.endswith(f".{name}") else element.get("classname", "")
        message = element.findtext("failure/message") or element.findtext("reason/message", "")
        outcome = _outcome(element, message)
        duration_s = seconds(element.get("duration") or element.get("time"))
        time = moment(element.get("start-time")) or started
        yield [Case(dotnet_id(fixture, name), outcome, duration_s, message, time=time)]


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
