"""What one `<testcase>` says, in the elements and attributes that the dialects share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from flakypipe.model.outcomes import CONTRADICT_A_PASS, Outcome
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Case
from flakypipe.readers.reports.values import moment, seconds

# Reads a `<failure>`, `<error>` or retry element as an outcome and a message.
Judge = Callable[[Element], tuple[Outcome, str]]

_PASSED = Outcome.PASSED
_FAILURES = ("failure", "error")
_FLAKES = ("flakyfailure", "flakyerror")
_RERUNS = ("rerunfailure", "rerunerror")
_BY_STATUS = {
    **dict.fromkeys(("fail", "failed", "failure", "error", "errored", "broken", "panicked"), Outcome.FAILED),
    **dict.fromkeys(("skip", "skipped", "ignored", "disabled", "notrun", "suppressed", "pending"), Outcome.SKIPPED),
    **dict.fromkeys(("timeout", "timedout"), Outcome.ABORTED_BY_TOOL),
    **dict.fromkeys(("interrupted", "cancelled", "canceled"), Outcome.PENDING),
    "flaky": Outcome.FLAKY,
}


def text_of(element: Element) -> str:
    return (element.text or "").strip() or element.findtext("stacktrace", "").strip()


def message_of(element: Element) -> str:
    """The summary where there is one: the full text quotes source code, which a message pattern must not match."""
    message, kind = element.get("message", "").strip(), element.get("type", "")
    if not message:
        return text_of(element) or kind
    is_exception = kind.endswith(("Error", "Exception")) and kind not in message
    return f"{kind}: {message}" if is_exception else message


def failed(element: Element) -> tuple[Outcome, str]:
    return Outcome.FAILED, message_of(element)


def attempts_of(element: Element, test_id: str, suite: Suite, judge: Judge = failed) -> Attempts:
    given = element.attrib
    case = Case(test_id, _PASSED, seconds(given.get("time")), "", given.get("file", suite.file), suite.time)
    if "timestamp" in given:
        case.time = moment(given["timestamp"]) or suite.time
    if "status" in given:
        case.outcome = _BY_STATUS.get(given["status"].strip().lower(), _PASSED)
    if "result" in given:
        case.outcome = _BY_STATUS.get(given["result"].strip().lower(), case.outcome)
    return _with_children(case, element, judge) if len(element) else [case]


def _with_children(case: Case, element: Element, judge: Judge) -> Attempts:
    failure = None
    retries = []
    for child in element:
        if child.tag in _FAILURES:
            # Further ones are further assertions of the same attempt.
            failure = child if failure is None else failure
        elif child.tag in _FLAKES or child.tag in _RERUNS:
            retries.append(_retry(case, child, judge))
        elif child.tag == "skipped":
            case.outcome, case.message = Outcome.SKIPPED, message_of(child)
    if failure is None:
        return [*retries, case]
    if element.get("flaky") == "true":
        return [*(_retry(case, child, judge) for child in element if child.tag in _FAILURES), *retries, case]
    case.outcome, case.message = judge(failure)
    return [case, *retries]


def _retry(case: Case, element: Element, judge: Judge) -> Case:
    outcome, message = judge(element)
    time = moment(element.get("timestamp")) or case.time
    return replace(case, outcome=outcome, message=message, duration_s=seconds(element.get("time")), time=time)


def by_name(tests: Iterable[Attempts]) -> Iterable[list[Attempts]]:
    namesakes: dict[tuple[str, str], list[Attempts]] = defaultdict(list)
    for attempts in tests:
        namesakes[attempts[0].test_id, attempts[0].variant].append(attempts)
    return namesakes.values()


def joined_by_name(tests: Iterable[Attempts]) -> Iterator[Attempts]:
    """For runners that keep names unique, so that a repeat can only be a further attempt."""
    first: dict[tuple[str, str], Attempts] = {}
    for attempts in tests:
        if (earlier := first.setdefault((attempts[0].test_id, attempts[0].variant), attempts)) is not attempts:
            earlier += attempts
    return iter(first.values())


def as_one_test(namesakes: list[Attempts]) -> Attempts:
    return [case for attempts in namesakes for case in attempts]


def follow_failures(namesakes: list[Attempts]) -> bool:
    """Whether each repeat comes after a failure, as a retry does."""
    return all(attempts[-1].outcome in CONTRADICT_A_PASS for attempts in namesakes[:-1])
