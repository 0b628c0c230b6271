"""Read the Test.xml that `ctest -T Test` writes. Unlike CTest's JUnit XML, it tells a timeout from a failure."""

import base64
import zlib
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import parse_time, seconds
from flakypipe.readers.reports.xml_tree import complete

NOT_STARTED = {
    "Unable to find executable": Outcome.FAILED_TO_BUILD,
    "Required Files Missing": Outcome.PENDING,
    "Fixture dependency failed": Outcome.PENDING,
}


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner, report.started = "ctest", parse_time(root.findtext("testing/starttesttime"))
    for test in complete(root, "test"):
        if "Status" not in test.attrib:  # The list of test names has the same tag.
            continue
        measured = {entry.get("name"): entry.findtext("value", "") for entry in test.iter("namedmeasurement")}
        name = test.findtext("name") or "(unnamed)"
        case = Case(name, Outcome.PASSED, seconds(measured.get("Execution Time")), time=report.started)
        if test.get("Status") == "notrun":
            case.message = measured.get("Completion Status", "")
            is_skipped = case.message.startswith(("Disabled", "SKIP_"))
            case.outcome = Outcome.SKIPPED if is_skipped else NOT_STARTED.get(case.message, Outcome.PENDING)
        elif test.get("Status") != "passed":
            case.outcome = Outcome.ABORTED_BY_TOOL if measured.get("Exit Code") == "Timeout" else Outcome.FAILED
            case.message = _output(test) or measured.get("Exit Code", "")
        yield [case]


def _output(test: Element) -> str:
    value = test.find("results/measurement/value")
    if value is None or not value.get("compression"):
        return test.findtext("results/measurement/value", "")
    with suppress(ValueError, zlib.error):
        packed = base64.b64decode(f"{value.text}==")
        return zlib.decompressobj().decompress(packed, 4 * limits.MESSAGE_CHARACTERS).decode(errors="replace")
    return ""
