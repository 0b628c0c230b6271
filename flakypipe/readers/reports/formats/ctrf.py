"""Read the Common Test Report Format. Tests get the ids that their runner's other formats give them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from flakypipe.core.identity import (
    SCRIPT_FILE,
    TITLE_SEPARATOR,
    javascript_id,
    method_id,
    playwright_id,
    pytest_test_id,
)
from flakypipe.core.outcomes import Outcome, fold
from flakypipe.readers.reports.json_text import Json, as_text, document
from flakypipe.readers.reports.report import MOST_RETRIES, Attempts, Case, Report
from flakypipe.readers.reports.values import from_milliseconds, parse_time, seconds

_OPENING = re.compile(r'^\s?\{\s*"', re.MULTILINE)
_OWN_KEY = re.compile(r'"reportFormat"\s*:\s*"CTRF"|"results"\s*:\s*\{\s*"(?:tool|summary|tests|environment|extra)"')
_BY_STATUS = {"passed": Outcome.PASSED, "failed": Outcome.FAILED, "skipped": Outcome.SKIPPED}
_BY_RAW_STATUS = {
    "timedout": Outcome.ABORTED_BY_TOOL,
    "timeout": Outcome.ABORTED_BY_TOOL,
    "interrupted": Outcome.PENDING,
}
_TITLED_IN_FULL = ("jest", "mocha", "cypress")
# For these runners, a pending test is one that was deliberately left out.
_PENDING_IS_SKIPPED = (*_TITLED_IN_FULL, "jasmine", "vitest", "rspec")


def matches(head: str) -> bool:
    return bool(_OPENING.search(head) and _OWN_KEY.search(head) and ('"tests"' in head or '"tool"' in head))


def tests(text: str, report: Report) -> Iterator[Attempts]:
    report.runner = "ctrf"
    results = document(text, report).get("results", {})
    tool = as_text(results.get("tool", {}).get("name")).lower()
    report.runner = "go" if tool in ("gotest", "go test") else tool or "ctrf"
    listed = results.get("tests", [])
    if report.problem and list(results)[-1:] == ["tests"]:
        listed = listed[:-1]  # The last test's retries may have been cut off.
    started = parse_time(results.get("summary", {}).get("start"))
    if not report.problem:
        failing = sum(as_text(test.get("status")).strip().lower() == "failed" for test in listed)
        report.check_count("The summary", [results.get("summary", {}).get("failed")], failing)
    for test in listed:
        if not as_text(test.get("name")).strip():
            report.mark_partial("Cases with no name were left out, not counted as passes.")
            continue
        if (status := as_text(test.get("status"))).strip().lower() not in (*_BY_STATUS, "pending", "other"):
            report.mark_partial(f"Cases with an unknown status, such as {status[:40]!r}, were left out.")
            continue
        test_id, variant, file = _identity(test, report.runner)
        blank = Case(test_id, Outcome.PENDING, file=file, variant=variant, time=started)
        yield _attempts(test, blank, report.runner)


def _identity(test: Json, runner: str) -> tuple[str, str, str]:
    """Return the test's id, variant and file."""
    name, file, suite = as_text(test["name"]).strip(), as_text(test.get("filePath")), test.get("suite") or []
    suites = [as_text(part) for part in (suite.split(" > ") if isinstance(suite, str) else suite)]
    variant = as_text(test.get("browser") or test.get("device"))
    if runner == "playwright":
        # The path runs from the project, if it has a name, through the file to the innermost describe.
        at = next((index for index, part in enumerate(suites) if SCRIPT_FILE.search(part)), None)
        if at is not None:
            return playwright_id(*suites[at:], name), " > ".join(suites[:at]), playwright_id(suites[at])
    if runner == "pytest" and "::" in name:
        return pytest_test_id(name), variant, name.partition("::")[0]
    if runner in _TITLED_IN_FULL:
        return javascript_id(file, name), variant, file
    return method_id(TITLE_SEPARATOR.join(suites), name), variant, file


def _attempts(test: Json, blank: Case, runner: str) -> Attempts:
    last = _attempt(test, blank, runner)
    earlier = [_attempt(entry, blank, runner) for entry in test.get("retryAttempts") or ()]
    retries = int(seconds(test.get("retries", test.get("retry"))) or 0)
    if len(earlier) > retries > 0:
        # This writer lists the last attempt too, and the test's own duration is then the total.
        last.duration_s = earlier.pop().duration_s
    if (
        not earlier
        and last.outcome is not Outcome.SKIPPED
        and (last.outcome is not Outcome.PASSED or test.get("flaky", True))
    ):
        outcome = Outcome.FAILED if last.outcome is Outcome.PASSED else last.outcome
        earlier = [replace(blank, outcome=outcome) for _ in range(min(retries, MOST_RETRIES))]
    earlier = [case for case in earlier if case.outcome is not Outcome.PASSED]
    if test.get("flaky") is True and fold(case.outcome for case in [*earlier, last]) is Outcome.PASSED:
        last.outcome = Outcome.FLAKY
    return [*earlier, last]


def _attempt(entry: Json, blank: Case, runner: str) -> Case:
    status = as_text(entry.get("status")).strip().lower()
    outcome = _BY_STATUS.get(status, Outcome.PENDING)
    if status == "pending" and runner in _PENDING_IS_SKIPPED:
        outcome = Outcome.SKIPPED
    elif outcome is not Outcome.PASSED:
        outcome = _BY_RAW_STATUS.get(as_text(entry.get("rawStatus")).lower(), outcome)
    message = "" if outcome is Outcome.PASSED else as_text(entry.get("message") or entry.get("trace"))
    if runner == "playwright" and message.removeprefix("\x1b[31m").startswith("Test timeout of"):
        outcome = Outcome.ABORTED_BY_TOOL  # Earlier attempts have no rawStatus.
    duration_s, time = from_milliseconds(entry.get("duration")), parse_time(entry.get("start")) or blank.time
    return replace(blank, outcome=outcome, message=message, duration_s=duration_s, time=time)
