"""Read the JSON reports of Jest, Vitest and Mocha. Unlike their JUnit XML, these reports show retries."""

import re
from collections.abc import Iterator
from dataclasses import replace

from flakypipe.core.identity import javascript_id, join_id
from flakypipe.core.outcomes import NO_FAILURE, Outcome
from flakypipe.readers.reports.json_text import Json, as_text, document
from flakypipe.readers.reports.report import Attempts, Case, Report, with_retries
from flakypipe.readers.reports.values import from_milliseconds, parse_time

_JEST = re.compile(r'^\s?\{\s*"(?:[^\n]{0,2000}")?num(?:Total|Failed|Passed)Test(?:Suite)?s"\s*:', re.MULTILINE)
_MOCHA = re.compile(r'^\s?\{\s*"stats"\s*:\s*\{[^{}]*"passes"[^{}]*\}\s*,\s*"tests"\s*:', re.MULTILINE)
_BY_STATUS = {
    "passed": Outcome.PASSED,
    "failed": Outcome.FAILED,
    **dict.fromkeys(("pending", "skipped", "todo", "disabled"), Outcome.SKIPPED),
}
_FILE_ERROR = "Test suite failed to run"
# This is the name that jest-junit gives an error of a file whose tests did run.
_HOOK_ERROR = "Test execution failure: could be caused by test hooks like 'afterAll'."
_FROM_SOURCE_FOLDER = re.compile(r".*/(src/.*)|.*?/((?:tests?|__tests__|spec|e2e)/.*)|.*/(.*)")


def is_jest(head: str) -> bool:
    return bool(_JEST.search(head))


def is_mocha(head: str) -> bool:
    return bool(_MOCHA.search(head))


def jest_tests(text: str, report: Report) -> Iterator[Attempts]:
    """Read Jest's layout. Vitest writes it too, but omits unhandled errors and errors in a `describe` block's hooks."""
    report.runner = "jest"
    run = document(text, report)
    is_from_jest = report.shows_errors = "numRuntimeErrorTestSuites" in run
    report.runner, report.started = "jest" if is_from_jest else "vitest", parse_time(run.get("startTime"))
    files = [file for file in run.get("testResults", ()) if not report.problem or "name" in file]
    tests = [attempts for file in files for attempts in (_of_jest if is_from_jest else _of_vitest)(file)]
    if not report.problem:
        _check_run(run, sum(attempts[-1].outcome not in NO_FAILURE for attempts in tests), report)
    return iter(tests)


def _check_run(run: Json, failures: int, report: Report) -> None:
    report.check_count("The summary", [run.get("numFailedTests")], failures)
    if run.get("wasInterrupted"):
        report.add_error("The run was interrupted")
    if run.get("snapshot", {}).get("failure"):
        report.add_error("The run failed on obsolete snapshots")
    if report.runner == "vitest":
        explained = sum(len(_failed_suites(file)) for file in run["testResults"])
        if run.get("numFailedTestSuites", 0) > explained:
            report.add_error("A describe block failed outside its tests")
    elif len(run["testResults"]) < run.get("numTotalTestSuites", 0):
        report.add_error("The run stopped before its last test file")
    if run.get("success") is False and not failures and not report.errors:
        report.add_error("The run failed, though none of its tests did")
    if run.get("coverageMap"):
        report.doubt = "The report does not say whether a coverage threshold was missed"


def _failed_suites(file: Json) -> set[tuple[str, ...]]:
    """Return the suites that Vitest counts as failed: a failed file, and each `describe` block around a failed test."""
    paths = [test["ancestorTitles"] for test in file["assertionResults"] if test["status"] == "failed"]
    around = {tuple(path[:depth]) for path in paths for depth in range(1, len(path) + 1)}
    return around | {()} if file.get("status") == "failed" else around


def _of_jest(file: Json) -> Iterator[Attempts]:
    path, time = as_text(file["name"]), parse_time(file.get("startTime"))
    for test in file["assertionResults"]:
        title = " ".join(_titles(test))
        case = _case(test, Case(title, Outcome.PENDING, file=path, time=parse_time(test.get("startAt")) or time))
        case.id_parts = (f"::{title}",)  # With addFileAttribute, jest-junit puts the file before the title.
        yield with_retries(case, int(test.get("invocations") or 1) - 1, map(as_text, test.get("retryReasons") or ()))
    _, is_marked, error = as_text(file.get("message")).rpartition(_FILE_ERROR)
    has_failed_test = any(test["status"] == "failed" for test in file["assertionResults"])
    if is_marked or (file.get("status") == "failed" and not has_failed_test):
        if file["assertionResults"]:
            yield [Case(_HOOK_ERROR, Outcome.FAILED, None, error, path, time)]
        else:
            name = _relative(path)
            yield [Case(name, Outcome.FAILED_TO_BUILD, None, error, path, time, id_parts=(name.rpartition("/")[2],))]


def _of_vitest(file: Json) -> Iterator[Attempts]:
    path, time = _relative(as_text(file["name"])), parse_time(file.get("startTime"))
    base_name = path.rpartition("/")[2]
    for test in file["assertionResults"]:
        title = " > ".join(_titles(test))
        case = _case(test, Case(join_id(path, title), Outcome.PENDING, time=time))
        case.id_parts, case.further_messages = (join_id(base_name, title),), ()
        if test["status"] == "pending":  # To Vitest, this is a test that has not finished.
            case.outcome = Outcome.PENDING
        # Each failed attempt leaves a message, also when a pass follows.
        messages = list(map(as_text, test.get("failureMessages") or ()))
        if case.outcome is Outcome.FAILED and messages:
            case.message = messages.pop()
        yield with_retries(case, len(messages), messages)
    has_failed_test = any(test["status"] == "failed" for test in file["assertionResults"])
    if file.get("message") or (file.get("status") == "failed" and not has_failed_test):
        yield [Case(path, Outcome.FAILED, message=as_text(file.get("message")), time=time, id_parts=(base_name,))]


def _titles(test: Json) -> list[str]:
    return list(filter(None, map(as_text, [*test.get("ancestorTitles", ()), test["title"]]))) or ["(unnamed)"]


def _case(test: Json, blank: Case) -> Case:
    outcome = _BY_STATUS.get(test["status"], Outcome.PENDING)
    case = replace(blank, outcome=outcome, duration_s=from_milliseconds(test.get("duration")))
    if outcome is Outcome.FAILED and (messages := tuple(map(as_text, test.get("failureMessages") or ()))):
        case.message, case.further_messages = messages[0], messages[1:]
    return case


def _relative(path: str) -> str:
    """Cut a path at the usual folder for sources or tests, because the report names no project folder."""
    found = _FROM_SOURCE_FOLDER.fullmatch("/" + path.replace("\\", "/"))
    return found[found.lastindex or 0] if found else path


def mocha_tests(text: str, report: Report) -> Iterator[Attempts]:
    report.runner = "mocha"
    run = document(text, report)
    report.started = parse_time(run["stats"].get("start"))
    # Only the list of failures has the failed hooks.
    for key, outcome in (("passes", Outcome.PASSED), ("pending", Outcome.SKIPPED), ("failures", Outcome.FAILED)):
        for test in run.get(key, ()):
            if report.problem and "err" not in test:
                continue
            file = as_text(test.get("file"))
            case = Case(
                javascript_id(file, as_text(test["fullTitle"])), outcome, from_milliseconds(test.get("duration"))
            )
            case.message, case.file, case.time = as_text(test["err"].get("message")), file, report.started
            yield with_retries(case, int(test.get("currentRetry") or 0))
    if not report.problem:
        report.check_count("The summary", [run["stats"].get("failures")], len(run["failures"]))
