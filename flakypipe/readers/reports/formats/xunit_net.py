"""xUnit.net's own XML, versions 1 to 3. A theory's arguments are part of its name."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.identity import dotnet_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.formats.dotnet import target_framework
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import moment, seconds
from flakypipe.readers.reports.xml_tree import CUT, complete

# NotRun is an explicit test that was not asked for.
_BY_RESULT = {"pass": Outcome.PASSED, "fail": Outcome.FAILED, "skip": Outcome.SKIPPED, "notrun": Outcome.SKIPPED}


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner = "xunit"
    for assembly in root.iter("assembly"):
        started = moment(assembly.get("start-rtf") or f"{assembly.get('run-date')} {assembly.get('run-time')}")
        framework = target_framework(assembly.get("name", ""), assembly.get("target-framework", ""))
        errors = assembly.findall("errors/error")
        for error in errors:
            report.add_error("An error outside any test", error.findtext("failure/message", ""))
        shown = len(errors)
        for element in complete(assembly, "test"):
            if name := element.get("name") or element.get("method"):
                case = Case(
                    dotnet_id(element.get("type", ""), name),
                    _BY_RESULT.get(element.get("result", "").lower(), Outcome.PENDING),
                    seconds(element.get("time")),
                    element.findtext("failure/message", ""),
                    element.get("source-file", ""),
                    moment(element.get("start-rtf")) or started,
                    framework,
                )
                shown += case.outcome is Outcome.FAILED
                yield [case]
        if assembly.get(CUT) is None:
            report.check_count("The header of an assembly", map(assembly.get, ("failed", "errors")), shown)
