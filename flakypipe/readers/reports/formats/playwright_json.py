"""Read Playwright's JSON report, which keeps every attempt. The project is the variant."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from flakypipe.core.identity import playwright_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.json_text import Json, as_text, document
from flakypipe.readers.reports.report import Attempts, Case, Report, as_repetition
from flakypipe.readers.reports.values import from_milliseconds, parse_time

_OPENING = re.compile(r'^\s?\{\s*"(?:config"\s*:\s*\{|suites"\s*:\s*\[|errors"\s*:\s*\[)', re.MULTILINE)
_OWN_KEY = re.compile(r'"(?:rootDir|forbidOnly|specs)"\s*:')


def matches(head: str) -> bool:
    return bool(_OPENING.search(head) and _OWN_KEY.search(head))


def tests(text: str, report: Report) -> Iterator[Attempts]:
    report.runner, report.shows_errors = "playwright", True
    run = document(text, report)
    for error in run.get("errors", ()):
        report.add_error("An error outside any test", _message(error))
    # --repeat-each lists one test several times.
    attempts: dict[tuple[object, ...], Attempts] = defaultdict(list)
    for suite in run.get("suites", ()):
        file = playwright_id(as_text(suite.get("file") or suite.get("title")))
        for titles, spec in _specs(suite, ()):
            test_id = playwright_id(file, *titles, as_text(spec.get("title"))) or "(unnamed)"
            for test in spec.get("tests", ()):
                if report.problem and "status" not in test:  # The status comes last, so results may be missing.
                    continue
                blank = Case(test_id, Outcome.PENDING, file=file, variant=as_text(test.get("projectName")))
                attempts[test_id, blank.variant, spec.get("line")] += as_repetition(list(_attempts(test, blank)))
    shown = sum(case.is_final for of_test in attempts.values() for case in of_test)
    report.check_count("The summary", [run.get("stats", {}).get("unexpected")], shown)
    return iter(attempts.values())


def _specs(suite: Json, titles: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Json]]:
    if len(titles) > limits.NESTING:
        raise limits.PastLimit(limits.NESTING, "levels of nesting")
    for spec in suite.get("specs", ()):
        yield titles, spec
    for inner in suite.get("suites", ()):
        yield from _specs(inner, (*titles, as_text(inner.get("title"))))


def _attempts(test: Json, blank: Case) -> Iterator[Case]:
    expected = test.get("expectedStatus", "passed")
    for result in test.get("results") or [{"status": "skipped"}]:
        outcome = _outcome(result.get("status"), expected)
        error: Json = result.get("error") or next(iter(result.get("errors", ())), {})
        duration_s, time = from_milliseconds(result.get("duration")), parse_time(result.get("startTime"))
        case = replace(blank, outcome=outcome, message=_message(error), duration_s=duration_s, time=time)
        case.further_messages = tuple(map(_message, result.get("errors", [])[1:]))
        yield case


def _outcome(status: object, expected: object) -> Outcome:
    if status == expected:
        return Outcome.PASSED if status == "passed" else Outcome.SKIPPED
    if status in ("passed", "failed"):
        return Outcome.FAILED
    return Outcome.ABORTED_BY_TOOL if status == "timedOut" else Outcome.PENDING


def _message(error: Json) -> str:
    return as_text(error.get("message") or error.get("value"))
