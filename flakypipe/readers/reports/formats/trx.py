"""Visual Studio's TRX. It has no attempts: a retry is another file."""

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
from flakypipe.readers.reports.xml_tree import CUT

_BY_OUTCOME = {
    **dict.fromkeys(("passed", "passedbutrunaborted", "warning", "completed"), Outcome.PASSED),
    **dict.fromkeys(("notexecuted", "inconclusive"), Outcome.SKIPPED),
    **dict.fromkeys(("timeout", "aborted"), Outcome.ABORTED_BY_TOOL),
    **dict.fromkeys(("pending", "inprogress"), Outcome.PENDING),
    "notrunnable": Outcome.FAILED_TO_BUILD,
    "disconnected": Outcome.INTERNAL_ERROR,
}
_CUT_SHORT = ("aborted", "timeout", "passedbutrunaborted", "disconnected", "inprogress")
_FAILURE_COUNTERS = ("failed", "error", "timeout", "aborted", "notRunnable", "disconnected", "passedButRunAborted")
# xUnit's adapter logs each failed test as an error of the run, and the newer test platform its code for failed tests.
_ECHOES_A_FAILURE = re.compile(r"^\[xUnit\.net [^\n]*\[FAIL\]$|^Exit code indicates failure: '2'")


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner = "dotnet"
    classes, assemblies = {}, {}
    for test in root.iter("unittest"):
        for method in test.iter("testmethod"):
            # Older versions follow the class with its assembly.
            classes[test.get("id")] = re.sub(r", [^()]*$", "", method.get("className", ""))
            assemblies[test.get("id")] = (method.get("codeBase") or test.get("storage", "")).lower()
    frameworks = {path: target_framework(path) for path in set(assemblies.values())}
    if any(frameworks):
        machines = {result.get("computerName", "") for result in root.iterfind("results/*")}
        report.origin = " ".join(sorted({*frameworks, *machines}))
    report.started = next((moment(times.get("start")) for times in root.iterfind("times")), None)
    for result in root.iterfind("results/*"):
        rows = _rows(result)
        if _has_failed(result) and not any(map(_has_failed, rows)):
            report.add_error(f"{result.get('testName')} failed, though none of its rows did", _message(result))
        for row in rows:
            name = row.get("testName") or result.get("testName")
            if row.get(CUT) is not None:
                continue
            if not name:
                if _has_failed(row):
                    report.add_error("A result with no name failed", _message(row))
                continue
            # The name can be a bare display name, so the class comes from the definition.
            defined_as = row.get("testId") if classes.get(row.get("testId")) else result.get("testId")
            if (index := row.get("dataRowInfo")) and name == result.get("testName"):
                name = f"{name} (Data Row {index})"
            case = Case(dotnet_id(classes.get(defined_as, ""), name), _outcome(row), seconds(row.get("duration")))
            case.time, case.variant = moment(row.get("startTime")), frameworks.get(assemblies.get(defined_as, ""), "")
            case.message = _message(row)
            case.further_messages = clean_up_errors(case.message)
            yield [case]
    for summary in root.iterfind("resultsummary"):
        _check_summary(summary, root, report)


def _check_summary(summary: Element, root: Element, report: Report) -> None:
    for entry in summary.iter("runinfo"):
        if _has_failed(entry) and not _ECHOES_A_FAILURE.search(text := entry.findtext("text", "").strip()):
            report.add_error("The run had an error", text)
    shown = sum(
        _has_failed(row) for results in root.iterfind("results") for row in results.iter() if "testName" in row.attrib
    )
    for counters in summary.iterfind("counters"):
        report.check_count("The summary", map(counters.get, _FAILURE_COUNTERS), shown)
    outcome = summary.get("outcome", "").lower()
    if outcome in _CUT_SHORT or (outcome in ("failed", "error") and not shown and not report.errors):
        report.add_error(f"The outcome of the run is {summary.get('outcome')}")


def _outcome(result: Element) -> Outcome:
    """The schema's default is Error."""
    return _BY_OUTCOME.get(result.get("outcome", "").lower(), Outcome.FAILED)


def _has_failed(result: Element) -> bool:
    return result.get(CUT) is None and _outcome(result) not in NO_FAILURE


def _message(result: Element) -> str:
    return result.findtext("output/errorinfo/message", "")


def _rows(result: Element) -> list[Element]:
    """Data rows and the members of an ordered test stand in for the result that sums them up."""
    return [row for inner in result.iterfind("innerresults/*") for row in _rows(inner)] or [result]
