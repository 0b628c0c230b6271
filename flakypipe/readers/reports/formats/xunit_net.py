"""xUnit.net's own XML, versions 1 to 3. A theory's arguments are part of its name."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.model.identity import dotnet_id
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import moment, seconds, short_message
from flakypipe.readers.reports.xml_tree import complete

# NotRun is an explicit test that was not asked for.
_BY_RESULT = {"pass": Outcome.PASSED, "fail": Outcome.FAILED, "skip": Outcome.SKIPPED, "notrun": Outcome.SKIPPED}


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner = "xunit"
    for assembly in root.iter("assembly"):
        started = moment(assembly.get("start-rtf") or f"{assembly.get('run-date')} {assembly.get('run-time')}")
        for error in assembly.findall("errors/error")[:3]:
            report.note(f"An error outside any test: {short_message(error.findtext('failure/message', ''))}")
        for element in complete(assembly, "test"):
            if name := element.get("name") or element.get("method"):
                case = Case(
                    dotnet_id(element.get("type", ""), name),
                    _BY_RESULT.get(element.get("result", "").lower(), Outcome.PENDING),
                    seconds(element.get("time")),
                    element.findtext("failure/message", ""),
                    element.get("source-file", ""),
                    moment(element.get("start-rtf")) or started,
                )
                yield [case]
