"""Read the .NET formats: TRX, NUnit and xUnit.net."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.identity import dotnet_id
from flakypipe.core.outcomes import NO_FAILURE, Outcome
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import parse_time, seconds
from flakypipe.readers.reports.xml_tree import CUT, complete

# The build's output folder names the framework, as in bin/Debug/net8.0-windows/ or artifacts/bin/Shop/debug_net48/.
_FRAMEWORK = re.compile(r"[/\\_](net(?:coreapp)?\d+\.\d+(?:-[a-z]+[\d.]*)?|net[1-4]\d\d?)(?=[/\\_])")
_FRAMEWORK_NAME = re.compile(r"\.NET(CoreApp|Framework),Version=v(\d+)\.([\d.]+)")
_CLEAN_UP = re.compile(r"\n(?=\s*(?:TearDown : |TestCleanup method ))")


def target_framework(assembly_path: str, full_name: str = "") -> str:
    """Return the target framework as a project file spells it, or an empty string if it is unknown."""
    if in_path := _FRAMEWORK.findall(assembly_path.lower()):
        return str(in_path[-1])
    if not (named := _FRAMEWORK_NAME.match(full_name)):
        return ""
    kind, major, minor = named.groups()
    if kind == "Framework":
        return f"net{major}{minor.replace('.', '')}"
    return f"{'net' if int(major) >= 5 else 'netcoreapp'}{major}.{minor}"


def clean_up_errors(message: str) -> tuple[str, ...]:
    """Return the clean-up errors that NUnit and MSTest append to the test's own message."""
    return tuple(_CLEAN_UP.split(message)[1:]) if message else ()


_TRX_BY_OUTCOME = {
    **dict.fromkeys(("passed", "passedbutrunaborted", "warning", "completed"), Outcome.PASSED),
    **dict.fromkeys(("notexecuted", "inconclusive"), Outcome.SKIPPED),
    **dict.fromkeys(("timeout", "aborted"), Outcome.ABORTED_BY_TOOL),
    **dict.fromkeys(("pending", "inprogress"), Outcome.PENDING),
    "notrunnable": Outcome.FAILED_TO_BUILD,
    "disconnected": Outcome.INTERNAL_ERROR,
}
_TRX_CUT_SHORT = ("aborted", "timeout", "passedbutrunaborted", "disconnected", "inprogress")
_TRX_FAILURE_COUNTERS = ("failed", "error", "timeout", "aborted", "notRunnable", "disconnected", "passedButRunAborted")
# xUnit's adapter logs each failed test as an error of the run, and the newer test platform its code for failed tests.
_TRX_ECHOES_A_FAILURE = re.compile(r"^\[xUnit\.net [^\n]*\[FAIL\]$|^Exit code indicates failure: '2'")


def trx_tests(root: Element, report: Report) -> Iterator[Attempts]:
    """Read Visual Studio's TRX. A file has one attempt of each test, so a retry is another file."""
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
    report.started = next((parse_time(times.get("start")) for times in root.iterfind("times")), None)
    for result in root.iterfind("results/*"):
        rows = _trx_rows(result)
        if _trx_has_failed(result) and not any(map(_trx_has_failed, rows)):
            report.add_error(f"{result.get('testName')} failed, though none of its rows did", _trx_message(result))
        for row in rows:
            name = row.get("testName") or result.get("testName")
            if row.get(CUT) is not None:
                continue
            if not name:
                if _trx_has_failed(row):
                    report.add_error("A result with no name failed", _trx_message(row))
                continue
            # The name can be a bare display name, so the class comes from the definition.
            defined_as = row.get("testId") if classes.get(row.get("testId")) else result.get("testId")
            if (index := row.get("dataRowInfo")) and name == result.get("testName"):
                name = f"{name} (Data Row {index})"
            case = Case(dotnet_id(classes.get(defined_as, ""), name), _trx_outcome(row), seconds(row.get("duration")))
            case.time = parse_time(row.get("startTime"))
            case.variant = frameworks.get(assemblies.get(defined_as, ""), "")
            case.message = _trx_message(row)
            case.further_messages = clean_up_errors(case.message)
            yield [case]
    for summary in root.iterfind("resultsummary"):
        _trx_check_summary(summary, root, report)


def _trx_check_summary(summary: Element, root: Element, report: Report) -> None:
    for entry in summary.iter("runinfo"):
        if _trx_has_failed(entry) and not _TRX_ECHOES_A_FAILURE.search(text := entry.findtext("text", "").strip()):
            report.add_error("The run had an error", text)
    shown = sum(
        _trx_has_failed(row)
        for results in root.iterfind("results")
        for row in results.iter()
        if "testName" in row.attrib
    )
    for counters in summary.iterfind("counters"):
        report.check_count("The summary", map(counters.get, _TRX_FAILURE_COUNTERS), shown)
    outcome = summary.get("outcome", "").lower()
    if outcome in _TRX_CUT_SHORT or (outcome in ("failed", "error") and not shown and not report.errors):
        report.add_error(f"The outcome of the run is {summary.get('outcome')}")


def _trx_outcome(result: Element) -> Outcome:
    """A missing outcome is a failure, because the schema's default is Error."""
    return _TRX_BY_OUTCOME.get(result.get("outcome", "").lower(), Outcome.FAILED)


def _trx_has_failed(result: Element) -> bool:
    return result.get(CUT) is None and _trx_outcome(result) not in NO_FAILURE


def _trx_message(result: Element) -> str:
    return result.findtext("output/errorinfo/message", "")


def _trx_rows(result: Element) -> list[Element]:
    """Return a result's data rows or the members of an ordered test, or the result itself if it has none."""
    return [row for inner in result.iterfind("innerresults/*") for row in _trx_rows(inner)] or [result]


_NUNIT_BY_RESULT = {
    **dict.fromkeys(("passed", "success", "warning"), Outcome.PASSED),
    **dict.fromkeys(("skipped", "ignored", "inconclusive", "notrunnable"), Outcome.SKIPPED),
}
_NUNIT_TIMEOUT = re.compile(r"\s*Test exceeded (?:Timeout|CancelAfter) value", re.IGNORECASE)


def nunit_tests(root: Element, report: Report) -> Iterator[Attempts]:
    """Read NUnit 3, or the NUnit 2 format that other tools still write. Both hold only a test's last attempt."""
    report.runner = "nunit"
    started = parse_time(root.get("start-time") or f"{root.get('date')} {root.get('time')}")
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
        message = _nunit_message(element)
        outcome = _nunit_outcome(element, message)
        duration_s = seconds(element.get("duration") or element.get("time"))
        time = parse_time(element.get("start-time")) or started
        case = Case(dotnet_id(fixture, name), outcome, duration_s, message, "", time, frameworks.get(element, ""))
        if outcome not in NO_FAILURE:
            assertions = [entry.findtext("message", "") for entry in element.iterfind("assertions/assertion")]
            case.further_messages = (*(assertions if len(assertions) > 1 else ()), *clean_up_errors(message))
        yield [case]
    if root.get(CUT) is None:
        report.check_count(
            "The header", map(root.get, ("failed", "failures", "errors")), _nunit_check_suite(root, report)
        )


def _nunit_check_suite(element: Element, report: Report) -> int:
    """Add an error for whatever failed outside any case, and return how many cases failed."""
    name, result = element.get("name") or "The run", element.get("result", "").lower()
    if result == "notrunnable" or element.get("label") == "Invalid":
        report.add_error(f"{name} cannot be run", _nunit_message(element))
    if element.tag == "test-case":
        return "name" in element.attrib and _nunit_outcome(element, "") not in NO_FAILURE
    errors_before = len(report.errors)
    shown = sum(
        _nunit_check_suite(inner, report) for inner in element if inner.tag in ("test-suite", "results", "test-case")
    )
    is_unexplained = not shown and len(report.errors) == errors_before
    if result.startswith(("fail", "error", "cancelled")) and (
        is_unexplained or element.get("site") in ("SetUp", "TearDown") or element.get("label") == "Cancelled"
    ):
        report.add_error(f"{name} failed", _nunit_message(element))
    return shown


def _nunit_message(element: Element) -> str:
    return element.findtext("failure/message") or element.findtext("reason/message", "")


def _nunit_outcome(element: Element, message: str) -> Outcome:
    result, label = element.get("result", "").lower(), element.get("label", "")
    if not result:  # NUnit before 2.5 writes no result.
        if element.get("executed", "").lower() == "false":
            return Outcome.SKIPPED
        return Outcome.PASSED if element.get("success", "").lower() == "true" else Outcome.FAILED
    if result in _NUNIT_BY_RESULT:
        return _NUNIT_BY_RESULT[result]
    is_stopped = "cancelled" in (result, label.lower()) or _NUNIT_TIMEOUT.match(label) or _NUNIT_TIMEOUT.match(message)
    return Outcome.ABORTED_BY_TOOL if is_stopped else Outcome.FAILED


# NotRun is an explicit test that was not asked for.
_XUNIT_BY_RESULT = {"pass": Outcome.PASSED, "fail": Outcome.FAILED, "skip": Outcome.SKIPPED, "notrun": Outcome.SKIPPED}


def xunit_net_tests(root: Element, report: Report) -> Iterator[Attempts]:
    """Read xUnit.net's own XML, versions 1 to 3. A theory's arguments are part of its name."""
    report.runner = "xunit"
    for assembly in root.iter("assembly"):
        started = parse_time(assembly.get("start-rtf") or f"{assembly.get('run-date')} {assembly.get('run-time')}")
        framework = target_framework(assembly.get("name", ""), assembly.get("target-framework", ""))
        errors = assembly.findall("errors/error")
        for error in errors:
            report.add_error("An error outside any test", error.findtext("failure/message", ""))
        shown = len(errors)
        for element in complete(assembly, "test"):
            if name := element.get("name") or element.get("method"):
                case = Case(
                    dotnet_id(element.get("type", ""), name),
                    _XUNIT_BY_RESULT.get(element.get("result", "").lower(), Outcome.PENDING),
                    seconds(element.get("time")),
                    element.findtext("failure/message", ""),
                    element.get("source-file", ""),
                    parse_time(element.get("start-rtf")) or started,
                    framework,
                )
                shown += case.outcome is Outcome.FAILED
                yield [case]
        if assembly.get(CUT) is None:
            report.check_count("The header of an assembly", map(assembly.get, ("failed", "errors")), shown)
