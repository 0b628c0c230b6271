"""Read the attempts in one `<testcase>`, from the elements and attributes that the dialects share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from flakypipe.core.outcomes import CONTRADICT_A_PASS, NO_FAILURE, Outcome
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Case
from flakypipe.readers.reports.values import parse_time, seconds

# A `FailureReader` reads a `<failure>`, `<error>` or retry element as an outcome and a message.
FailureReader = Callable[[Element], tuple[Outcome, str]]

_PASSED = Outcome.PASSED
FAILURES = ("failure", "error")
RETRIES = ("flakyfailure", "flakyerror", "rerunfailure", "rerunerror")
# This placeholder keeps a failure with no message distinct from one beside it that has a message.
NO_MESSAGE = "(no message)"
_BY_STATUS = {
    **dict.fromkeys(("fail", "failed", "failure", "error", "errored", "broken", "panicked", "crashed"), Outcome.FAILED),
    **dict.fromkeys(("skip", "skipped", "ignored", "disabled", "notrun", "suppressed", "pending"), Outcome.SKIPPED),
    **dict.fromkeys(("timeout", "timedout"), Outcome.ABORTED_BY_TOOL),
    **dict.fromkeys(("interrupted", "cancelled", "canceled", "aborted"), Outcome.PENDING),
    "flaky": Outcome.FLAKY,
}


def text_of(element: Element) -> str:
    return (element.text or "").strip() or element.findtext("stacktrace", "").strip()


def message_of(element: Element) -> str:
    """Return the summary, or else the full text. The text quotes source code, which message patterns must not match."""
    message, kind = element.get("message", "").strip(), element.get("type", "")
    if not message:
        return text_of(element) or kind
    is_exception = kind.endswith(("Error", "Exception")) and kind not in message
    return f"{kind}: {message}" if is_exception else message


def failed(element: Element) -> tuple[Outcome, str]:
    return Outcome.FAILED, message_of(element)


def attempts_of(element: Element, test_id: str, suite: Suite, read_failure: FailureReader = failed) -> Attempts:
    given = element.attrib
    case = Case(test_id, _PASSED, seconds(given.get("time")), "", given.get("file", suite.file), suite.time)
    if "timestamp" in given:
        case.time = parse_time(given["timestamp"]) or suite.time
    if "status" in given or "result" in given:
        case.outcome = stated_outcome(element)
    return _with_children(case, element, read_failure) if len(element) else [case]


def stated_outcome(element: Element) -> Outcome:
    """Return the outcome that the case's attributes state, ignoring its child elements."""
    status, result = (_BY_STATUS.get(element.get(name, "").strip().lower()) for name in ("status", "result"))
    return status if status and status not in NO_FAILURE else result or status or _PASSED


def _with_children(case: Case, element: Element, read_failure: FailureReader) -> Attempts:
    failures, retries = [], []
    is_expected = False
    for child in element:
        if child.tag in FAILURES:
            failures.append(child)
        elif child.tag in RETRIES:
            retries.append(_retry(case, child, read_failure))
        elif child.tag == "skipped" and case.outcome not in CONTRADICT_A_PASS:
            case.outcome, case.message = Outcome.SKIPPED, message_of(child)
            # Node's runner and Catch2 also write the failure of a test that is allowed to fail.
            is_expected = child.get("type") == "todo" or "tagged with !mayfail" in case.message
    if not failures or is_expected:
        return [*retries, case]
    if element.get("flaky") == "true":
        return [*(_retry(case, child, read_failure) for child in failures), *retries, case]
    case.outcome, case.message = read_failure(failures[0])
    case.further_messages = tuple(read_failure(child)[1] or NO_MESSAGE for child in failures[1:])
    attempts = [case, *retries]
    if case.further_messages or any(attempt.message for attempt in attempts):
        for attempt in attempts:
            attempt.message = attempt.message or NO_MESSAGE
    return attempts


def _retry(case: Case, element: Element, read_failure: FailureReader) -> Case:
    outcome, message = read_failure(element)
    time = parse_time(element.get("timestamp")) or case.time
    return replace(case, outcome=outcome, message=message, duration_s=seconds(element.get("time")), time=time)


def by_name(tests: Iterable[Attempts]) -> Iterable[list[Attempts]]:
    namesakes: dict[tuple[str, str], list[Attempts]] = defaultdict(list)
    for attempts in tests:
        namesakes[attempts[0].test_id, attempts[0].variant].append(attempts)
    return namesakes.values()


def joined_by_name(tests: Iterable[Attempts]) -> Iterator[Attempts]:
    """Join cases of one name into one test, for runners whose names are unique, so that a repeat is an attempt."""
    return map(as_one_test, by_name(tests))


def as_one_test(namesakes: list[Attempts]) -> Attempts:
    return [case for attempts in namesakes for case in attempts]
