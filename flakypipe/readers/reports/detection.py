"""Detect a report's format from its first bytes, and call the reader for that format."""

import gc
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO
from xml.etree.ElementTree import Element

from flakypipe.core.text import decode
from flakypipe.errors import InputError
from flakypipe.readers.reports import junit, xml_tree
from flakypipe.readers.reports.formats import (
    allure,
    bazel_events,
    ctest,
    ctrf,
    cucumber,
    dotnet,
    go_events,
    javascript,
    playwright_json,
    robot,
    tap,
    testng,
)
from flakypipe.readers.reports.report import Attempts, Report

HEAD_BYTES = 64 * 1024

Reader = Callable[[IO[bytes], Report], Iterable[Attempts]]

# The root element identifies an XML format. Each entry has the format's name and its reader.
_BY_XML_ROOT: dict[str, tuple[str, Callable[[Element, Report], Iterable[Attempts]]]] = {
    "testsuites": ("junit", junit.tests),
    "testsuite": ("junit", junit.tests),
    "testrun": ("trx", dotnet.trx_tests),
    "test-run": ("nunit", dotnet.nunit_tests),
    "test-results": ("nunit", dotnet.nunit_tests),
    "assemblies": ("xunit", dotnet.xunit_net_tests),
    "assembly": ("xunit", dotnet.xunit_net_tests),
    "testng-results": ("testng", testng.tests),
    "robot": ("robot", robot.tests),
    "site": ("ctest", ctest.tests),
}
# These roots also start other files: Maven descriptors, robot models, CTest's build logs and CppUnit's reports.
_SHARED_ROOTS = {
    "assembly": re.compile(r"[^<>]*total="),
    "robot": re.compile(r"[^<>]*generator="),
    "site": re.compile(r"[^<]*<Testing>"),
    "testrun": re.compile(r"(?![^<]*<FailedTests)"),
}
# Each text format has a check of the first 64 KiB and a reader. The most reliable checks come first.
_TEXT_FORMATS: dict[str, tuple[Callable[[str], bool], Callable[[str, Report], Iterable[Attempts]]]] = {
    "go-json": (go_events.matches, go_events.tests),
    "bazel-events": (bazel_events.matches, bazel_events.tests),
    "cucumber-messages": (cucumber.is_messages, cucumber.message_tests),
    "jest-json": (javascript.is_jest, javascript.jest_tests),
    "mocha-json": (javascript.is_mocha, javascript.mocha_tests),
    "playwright-json": (playwright_json.matches, playwright_json.tests),
    "ctrf": (ctrf.matches, ctrf.tests),
    allure.FORMAT: (allure.matches, allure.tests),
    "cucumber-json": (cucumber.is_json, cucumber.json_tests),
    "tap": (tap.matches, tap.tests),
}

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_FIRST_TAG = re.compile(r"<(?:\w{1,40}:)?([A-Za-z][\w.-]{0,40})")
# XML may follow console output. XML in a CSV cell or in JSON does not match, as its quotes are doubled or escaped.
_XML_AT_A_LINE_START = re.compile(r'^(?:<\?xml version="1|<testsuites? [^<>]{0,500}="[^"<>]{1,200}")', re.MULTILINE)
_ROW_KEY = re.compile(r'\{[^\n]{0,4000}?(?<!\\)"test_id"\s*:')


def head_as_text(head: bytes) -> str:
    """Decode a file's first bytes for detection. All format markers are ASCII, so dropping zeros handles UTF-16."""
    return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").decode("latin-1")


def is_table(head: str) -> bool:
    return head.startswith("PAR1") or bool(_ROW_KEY.match(head))


def reader_for(head: bytes) -> Reader | None:
    text = head_as_text(head)
    if is_table(text):
        return None
    if text.startswith("<"):
        return _read_xml if _has_report_root(text) else None
    for name, (matches, _) in _TEXT_FORMATS.items():
        if matches(text):
            return partial(_read_text, name)
    late_start = _XML_AT_A_LINE_START.search(text)
    return _read_xml if late_start and _has_report_root(text[late_start.start() :]) else None


def read_report(reader: Reader, stream: IO[bytes], name: str) -> Report:
    report = Report(name)
    try:
        with _no_collection():
            report.set_tests(reader(stream, report))
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        # JSON can hold any type in any place. Catching that here spares every format a check at every field.
        raise InputError(f"It is not laid out like a {report.runner or 'test'} report.") from error
    return report


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pause garbage collection. Reading makes many objects and no cycles, so scanning them only wastes time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _has_report_root(text: str) -> bool:
    text = _COMMENT.sub("", text) if "<!--" in text else text
    root = _FIRST_TAG.search(text)
    if not root or (tag := root[1].lower()) not in _BY_XML_ROOT:
        return False
    return tag not in _SHARED_ROOTS or bool(_SHARED_ROOTS[tag].match(text, root.end()))


def _read_text(name: str, stream: IO[bytes], report: Report) -> Iterable[Attempts]:
    report.format = name
    return _TEXT_FORMATS[name][1](decode(stream.read()), report)


def _read_xml(stream: IO[bytes], report: Report) -> Iterable[Attempts]:
    for root in xml_tree.parse(stream, _BY_XML_ROOT, report):
        if root.tag in _BY_XML_ROOT:
            report.format, tests = _BY_XML_ROOT[root.tag]
            yield from tests(root, report)
