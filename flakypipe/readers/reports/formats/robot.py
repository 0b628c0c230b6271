"""Read Robot Framework's output.xml."""

import html
import re
from collections.abc import Iterator
from datetime import datetime
from xml.etree.ElementTree import Element

from flakypipe.core.identity import method_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.report import Attempts, Case, Report, with_retries
from flakypipe.readers.reports.values import parse_time, seconds
from flakypipe.readers.reports.xml_tree import CUT

_BY_STATUS = {"PASS": Outcome.PASSED, "FAIL": Outcome.FAILED, "SKIP": Outcome.SKIPPED, "NOT RUN": Outcome.PENDING}
_MERGED = "Test has been re-executed and results merged."
_MERGED_RUN = re.compile(r"\s*(?:New|Old) status: (\w+)(?:(?:New|Old) message: (.*))?", re.DOTALL)


def tests(root: Element, report: Report) -> Iterator[Attempts]:
    report.runner, report.shows_errors = "robot", True
    failures = 0
    for suite in root.iterfind("suite"):
        for attempts in _in_suite(suite, "", None):
            failures += attempts[-1].outcome is Outcome.FAILED
            yield attempts
    for total in root.iterfind("statistics/total/stat"):
        report.check_count("The summary", [total.get("fail")], failures)
    # Robot does not fail a run for these errors: a test that needs a failed import fails by itself.
    for error in root.findall("errors/msg[@level='ERROR']")[:1]:
        report.note(
            f"Robot logged errors outside its tests, the first at {error.get('time') or error.get('timestamp')}."
        )


def _in_suite(suite: Element, parent: str, teardown: Element | None) -> Iterator[Attempts]:
    """Yield a suite's tests, and fail them if its teardown failed. Robot writes the tests before the teardown runs."""
    name = f"{parent}.{suite.get('name', '')}".removeprefix(".")
    for keyword in suite.iterfind("kw"):
        if keyword.get("type", "").upper() == "TEARDOWN" and keyword.find("status[@status='FAIL']") is not None:
            teardown = keyword.find("status")
    for child in suite:
        if child.tag == "suite":
            yield from _in_suite(child, name, teardown)
        elif child.tag == "test" and child.get(CUT) is None:
            attempts = _attempts(method_id(name, child.get("name", "").strip()), child.findall("status")[-1])
            if teardown is not None:
                _fail(attempts[-1], f"Parent suite teardown failed:\n{teardown.text or ''}")
            yield attempts


def _attempts(test_id: str, status: Element) -> Attempts:
    start, end = _time(status.get("start") or status.get("starttime")), _time(status.get("endtime"))
    duration_s = (end - start).total_seconds() if start and end else seconds(status.get("elapsed"))
    outcome, message = _BY_STATUS.get(status.get("status", ""), Outcome.FAILED), status.text or ""
    earlier: list[str] = []
    if message.startswith("*HTML*") and _MERGED in message:
        # `rebot --merge` keeps the earlier attempts only in the message, newest first.
        parts = (html.unescape(re.sub("<[^<>]*>", "", part)) for part in message.split("<hr>"))
        runs = [run for part in parts if (run := _MERGED_RUN.fullmatch(part))]
        message = runs[0][2] or "" if runs else message
        earlier = [run[2] or "" for run in reversed(runs[1:]) if run[1] == "FAIL"]
    case = Case(test_id, outcome, duration_s, "" if outcome is Outcome.PASSED else message, time=start)
    return with_retries(case, len(earlier), earlier)


def _fail(case: Case, message: str) -> None:
    if case.outcome is not Outcome.FAILED:
        case.outcome, case.message = Outcome.FAILED, message
    elif "suite teardown failed" not in case.message:  # Rebot's files already have the teardown's message.
        case.further_messages += (message,)


def _time(text: str | None) -> datetime | None:
    """Parse a time, also in the form 20260301 14:30:00.000 that Robot wrote before version 7."""
    return parse_time(re.sub(r"^(\d{4})(\d\d)(\d\d) ", r"\1-\2-\3T", text or ""))
