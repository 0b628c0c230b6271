"""pytest. pytest-rerunfailures writes each failed attempt as a duplicate case that looks like a pass."""

from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

from flakypipe.model.identity import (
    join_id,
)
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports.junit.attempts import (
    as_one_test,
    attempts_of,
    by_name,
    failed,
    follow_failures,
    text_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report
from flakypipe.readers.reports.xml_tree import CUT

_HEADER = ["name", "errors", "failures", "skipped", "tests", "time", "timestamp", "hostname"]
_TEARDOWN = ("failed on teardown", "test teardown failure")


def runner(suite: Suite) -> str:
    # junit_suite_name can rename the suite, and only newer versions name the root.
    is_pytest = suite.name == "pytest" or suite.root.get("name") == "pytest tests" or suite.header == _HEADER
    return "pytest" if is_pytest else ""


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        entries = [
            attempts_of(element, join_id(element.get("classname", ""), element.get("name", "")).strip(), suite, _judge)
            for element in suite.cases
        ]
        is_cut = suite.element.get(CUT) is not None
        if not is_cut and len({attempts[0].test_id for attempts in entries}) == len(entries):
            yield from entries
            continue
        # The header leaves reruns out. If it counts every case, the duplicates are real runs (--dist each).
        has_reruns = is_cut or suite.element.get("tests") != str(len(entries))
        for repeated in by_name(entries):
            namesakes = _without_second_phases(repeated)
            if has_reruns:
                for attempts in namesakes[:-1]:
                    _mark_as_rerun(attempts)
            if is_cut and repeated[-1] is entries[-1]:
                _doubt_the_last(namesakes, suite)
            yield from [as_one_test(namesakes)] if has_reruns or follow_failures(namesakes) else namesakes


def _judge(element: Element) -> tuple[Outcome, str]:
    if element.get("message") != "collection failure":
        return failed(element)
    errors = [line[1:].strip() for line in text_of(element).splitlines() if line.startswith("E ")]
    return Outcome.FAILED_TO_BUILD, "\n".join(["collection failure", *errors])


def _without_second_phases(entries: list[Attempts]) -> list[Attempts]:
    """A failure and then an error in teardown are two cases, but one attempt."""
    return entries[:1] + [
        entry
        for earlier, entry in pairwise(entries)
        if not (earlier[-1].outcome is Outcome.FAILED and entry[0].message.startswith(_TEARDOWN))
    ]


def _mark_as_rerun(attempts: Attempts) -> None:
    if attempts[-1].outcome is Outcome.PASSED:
        attempts[-1].outcome = Outcome.FAILED


def _doubt_the_last(namesakes: list[Attempts], suite: Suite) -> None:
    """What looks like a pass just before the cut may be one more failed attempt."""
    last, broken_off = suite.cases[-1], suite.element.findall("testcase")[-1]
    if broken_off is not last:
        if all(broken_off.get(key) == last.get(key) for key in ("classname", "name")):
            _mark_as_rerun(namesakes[-1])
    elif len(namesakes) > 1 and namesakes[-1][-1].outcome is Outcome.PASSED:
        namesakes.pop()
