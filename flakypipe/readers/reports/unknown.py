"""Recognise files that are clearly test reports but cannot be read. Ignoring one could hide a failure."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from flakypipe.core.identity import split_id
from flakypipe.core.outcomes import NO_FAILURE
from flakypipe.readers.reports.report import Report

REPORT_SUFFIXES = (".xml", ".trx", ".tap")
UNKNOWN_FORMAT = "It is a test report in a format that flakypipe does not read. Have the runner write JUnit XML."

_XML_REPORT = re.compile(
    r"<(?:FailedTests|Catch|Catch2TestRun|doctest|TestLog|TestResult|TestFunction|CUNIT_TEST_RUN_REPORT)[\s>]"
    r"|opentest4j\.org/reporting|urn:model\.allure"
    r"|(?i:<test[\w-]*\s[^<>]*\b(?:status|result|outcome)=[\"'](?:pass|fail|succe|ok|error|broken))"
)
_JSON_TESTS = re.compile(
    r'"(?:tests?|examples|specs|suites|test_?suites|test_?cases|test_?results|test_?nodes)"\s*:\s*[\[{]'
    r'|"(?:nodeid|testID|test_?name|test_?case)"\s*:|"type"\s*:\s*"test"',
    re.IGNORECASE,
)
_STATUS = r'"(?:status|state|outcome|result|event|verdict)"\s*:\s*"'
_JSON_RESULT = re.compile(rf'{_STATUS}(?:pass|fail|ok"|succe|error|broken)|"(?:failures|failed)"\s*:\s*\d', re.I)
_FAILURE = re.compile(
    rf'{_STATUS}(?:fail|error|broken)|"(?:failures|failed|errors\w*)"\s*:\s*[1-9]'
    r"""|=["'](?:fail|error|broken)|success="false"|<(?:failure|error|fatalerror|exception)\b""",
    re.IGNORECASE,
)
_REPORT_NAME = re.compile(
    r"(?:(?:^|[\W_])(?:tests?|junit|cucumber|jest|vitest|mocha|playwright|ctrf|results?)(?:[\W_].*)?"
    r"|^(?:report|messages|output))\.(?:xml|json|ndjson)$",
    re.IGNORECASE,
)
_NO_ROOT = re.compile(r"(?:<\?xml[^>]*+>?\s*+)?(?:<[^>]*+)?")
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|&#?\w+;")
_WORD = re.compile(r"[A-Za-z0-9_]+")


@dataclass(frozen=True)
class UnknownReport:
    """An unknown report has an unsupported format. It keeps only enough to show whether another report covers it."""

    name: str
    words: frozenset[str]
    shows_failure: bool

    @classmethod
    def of(cls, name: str, text: str) -> "UnknownReport":
        return cls(name, frozenset(_WORD.findall(_ESCAPE.sub(" ", text))), bool(_FAILURE.search(text)))

    def is_covered_by(self, reports: Iterable[Report]) -> bool:
        """Say whether this file names every test of a readable report, which has a failure if this file seems to."""
        return any(
            report.cases
            and not report.problem
            and (not self.shows_failure or any(case.outcome not in NO_FAILURE for case in report.cases))
            and all(self._names(case.test_id) for case in report.cases)
            for report in reports
        )

    def _names(self, test_id: str) -> bool:
        return self.words.issuperset(_WORD.findall(split_id(test_id)[1] or test_id))


def looks_like_report(head: str) -> bool:
    """Say whether text that no reader accepts mentions tests and their results. An HTML page does not count."""
    if head.startswith("<"):
        return bool(_XML_REPORT.search(head)) and "<html" not in head[:1000].lower()
    return head.startswith(("{", "[")) and bool(_JSON_TESTS.search(head) and _JSON_RESULT.search(head))


def is_broken_report(name: str, head: str, is_whole_file: bool) -> bool:
    """Say whether a file is named like a report, but is too short or too damaged to show its format."""
    name = re.split(r"[/\\!]", name)[-1].lower().removesuffix(".gz")
    if name.endswith(REPORT_SUFFIXES) and _NO_ROOT.fullmatch(head):
        return True
    if not _REPORT_NAME.search(name):
        return False
    if name.endswith(".xml"):
        return not head.startswith("<")
    try:
        json.JSONDecoder(strict=False).raw_decode(head)
    except (ValueError, RecursionError):
        return is_whole_file or not head.startswith(("{", "["))
    return False
