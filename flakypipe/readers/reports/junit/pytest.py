"""Read pytest's JUnit XML. pytest-rerunfailures writes a failed attempt as a duplicate case that looks like a pass."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.identity import join_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.junit.attempts import as_one_test, attempts_of, by_name, failed, text_of
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report
from flakypipe.readers.reports.values import seconds
from flakypipe.readers.reports.xml_tree import CUT

_HEADER = ["name", "errors", "failures", "skipped", "tests", "time", "timestamp", "hostname"]
_CRASH = re.compile(r"worker '\w+' crashed while running")
_TEARDOWN = ("failed on teardown", "test teardown failure")


def pytest_runner(suite: Suite) -> str:
    # junit_suite_name can rename the suite, and only newer versions name the root.
    is_pytest = suite.name == "pytest" or suite.root.get("name") == "pytest tests" or suite.header == _HEADER
    return "pytest" if is_pytest else ""


def pytest_tests(suites: list[Suite], report: Report) -> Iterator[Attempts]:
    for suite in suites:
        entries = [_attempts(element, suite) for element in suite.cases]
        if any(_CRASH.search(attempts[0].message) for attempts in entries if attempts[0].message):
            report.doubt = "An xdist worker crashed, which can end the run before the other tests start"
        is_truncated = suite.element.get(CUT) is not None
        if not is_truncated and len({attempts[0].test_id for attempts in entries}) == len(entries):
            yield from entries
            continue
        tests = [(_with_phases_joined(repeated), repeated[-1] is entries[-1]) for repeated in by_name(entries)]
        has_reruns = is_truncated or _has_reruns(suite, [len(namesakes) for namesakes, _ in tests])
        # A failed attempt that was rerun is not counted, so one that is counted failed the run. Subtests are the
        # exception: the header counts each subtest, with its failure, however its test ended.
        has_subtests = (seconds(suite.element.get("tests")) or 0) > len(entries)
        counts_failures = not has_subtests and any(seconds(suite.element.get(name)) for name in ("failures", "errors"))
        for namesakes, is_last in tests:
            if not has_reruns or (counts_failures and _has_a_pass_after_a_failure(namesakes)):
                yield from namesakes
                continue
            for attempts in namesakes[:-1]:
                _mark_as_rerun(attempts)
            if is_truncated and is_last:
                _discount_last_pass(namesakes, suite)
            yield as_one_test(namesakes)


def _attempts(element: Element, suite: Suite) -> Attempts:
    test_id = join_id(element.get("classname", ""), element.get("name", "")).strip()
    return attempts_of(element, test_id, suite, _read_failure)


def _has_reruns(suite: Suite, repeats: list[int]) -> bool:
    """Say whether tests were rerun. The header omits reruns, but counts subtests and the repeats of `--dist each`."""
    stated = seconds(suite.element.get("tests")) or 0
    return stated < sum(repeats) or (stated > sum(repeats) and min(repeats) == 1)


def _has_a_pass_after_a_failure(namesakes: list[Attempts]) -> bool:
    *earlier, last = (attempts[-1].outcome for attempts in namesakes)
    return last is Outcome.PASSED and Outcome.FAILED in earlier


def _read_failure(element: Element) -> tuple[Outcome, str]:
    if element.get("message") != "collection failure":
        return failed(element)
    errors = [line[1:].strip() for line in text_of(element).splitlines() if line.startswith("E ")]
    return Outcome.FAILED_TO_BUILD, "\n".join(["collection failure", *errors])


def _with_phases_joined(entries: list[Attempts]) -> list[Attempts]:
    """Join a failure and the teardown error after it, which pytest writes as two cases, into one attempt."""
    joined = entries[:1]
    for entry in entries[1:]:
        earlier, case = joined[-1][-1], entry[0]
        is_next_phase = case.message.startswith(_TEARDOWN) and not earlier.message.startswith(_TEARDOWN)
        if earlier.outcome is Outcome.FAILED and is_next_phase:
            earlier.further_messages += (case.message, *case.further_messages)
        else:
            joined.append(entry)
    return joined


def _mark_as_rerun(attempts: Attempts) -> None:
    if attempts[-1].outcome is Outcome.PASSED:
        attempts[-1].outcome = Outcome.FAILED


def _discount_last_pass(namesakes: list[Attempts], suite: Suite) -> None:
    """Fail or drop an apparent pass just before the report is cut short, if it may be one more failed attempt."""
    last, truncated_case = suite.cases[-1], suite.element.findall("testcase")[-1]
    if truncated_case is not last:
        if all(truncated_case.get(key) == last.get(key) for key in ("classname", "name")):
            _mark_as_rerun(namesakes[-1])
    elif len(namesakes) > 1 and namesakes[-1][-1].outcome is Outcome.PASSED:
        namesakes.pop()
