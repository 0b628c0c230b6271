"""Visual Studio's TRX. It has no attempts: a retry is another file."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.model.identity import (
    dotnet_id,
)
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import moment, seconds
from flakypipe.readers.reports.xml_tree import CUT

_BY_OUTCOME = {
    **dict.fromkeys(("passed", "passedbutrunaborted", "warning", "completed"), Outcome.PASSED),
    **dict.fromkeys(("notexecuted", "inconclusive"), Outcome.SKIPPED),
    **dict.fromkeys(("timeout", "aborted"), Outcome.ABORTED_BY_TOOL),
    **dict.fromkeys(("pending", "inprogress"), Outcome.PENDING),
    "notrunnable": Outcome.FAILED_TO_BUILD,
    "disconnected": Outcome.INTERNAL_ERROR,
}


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner = "dotnet"
    # Older versions follow the class with its assembly.
    classes = {
        test.get("id"): re.sub(r", [^()]*$", "", method.get("className", ""))
        for test in root.iter("unittest")
        for method in test.iter("testmethod")
    }
    for result in root.iterfind("results/*"):
        for row in _rows(result):
            name = row.get("testName") or result.get("testName")
            if row.get(CUT) is not None or not name:
                continue
            # The name can be a bare display name, so the class comes from the definition.
            class_name = classes.get(row.get("testId")) or classes.get(result.get("testId"), "")
            if (index := row.get("dataRowInfo")) and name == result.get("testName"):
                name = f"{name} (Data Row {index})"
            # The schema's default outcome is Error.
            outcome = _BY_OUTCOME.get(row.get("outcome", "").lower(), Outcome.FAILED)
            message = row.findtext("output/errorinfo/message", "")
            time = moment(row.get("startTime"))
            yield [Case(dotnet_id(class_name, name), outcome, seconds(row.get("duration")), message, time=time)]


def _rows(result: Element) -> list[Element]:
    """Data rows and the members of an ordered test stand in for the result that sums them up."""
    return [row for inner in result.iterfind("innerresults/*") for row in _rows(inner)] or [result]
