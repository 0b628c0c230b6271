"""Tells formats apart by their first bytes, and hands a report to its format."""

import gc
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO
from xml.etree.ElementTree import Element

from flakypipe.core.text import decode
from flakypipe.errors import InputError
from flakypipe.readers.reports import junit, xml_tree
from flakypipe.readers.reports.formats import bazel_events, ctrf, dotnet, go_events, playwright_json, tap, testng
from flakypipe.readers.reports.report import Attempts, Report

HEAD_BYTES = 64 * 1024

Reader = Callable[[IO[bytes], Report], Iterable[Attempts]]

_BY_XML_ROOT: dict[str, Callable[[Element, Report], Iterable[Attempts]]] = {
    "testsuites": junit.tests,
    "testsuite": junit.tests,
    "testrun": dotnet.trx_tests,
    "test-run": dotnet.nunit_tests,
    "test-results": dotnet.nunit_tests,
    "assemblies": dotnet.xunit_net_tests,
    "assembly": dotnet.xunit_net_tests,
    "testng-results": testng.tests,
}
_TEXT_FORMATS = (go_events, bazel_events, playwright_json, ctrf, tap)

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_FIRST_TAG = re.compile(r"<(?:\w{1,40}:)?([A-Za-z][\w.-]{0,40})([^<>]{0,2000})")
# After console output. Inside a CSV cell the quotes would be doubled, and inside JSON escaped.
_XML_AT_A_LINE_START = re.compile(r'^(?:<\?xml version="1|<testsuites? [^<>]{0,500}="[^"<>]{1,200}")', re.MULTILINE)
_ROW_KEY = re.compile(r'\{[^\n]{0,4000}?(?<!\\)"test_id"\s*:')


def reader_for(head: bytes) -> Reader | None:
    # Every mark looked for is ASCII, so dropping zero bytes is enough to see through UTF-16.
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").decode("latin-1")
    if text.startswith("PAR1") or _ROW_KEY.match(text):
        return None
    if text.startswith("<"):
        return _read_xml if _has_report_root(text) else None
    for module in _TEXT_FORMATS:
        if module.matches(text):
            return lambda stream, report: module.tests(decode(stream.read()), report)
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
    """Reading makes many objects and no cycles, so the collector would only scan them over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _has_report_root(text: str) -> bool:
    root = _FIRST_TAG.search(_COMMENT.sub("", text) if "<!--" in text else text)
    if not root:
        return False
    # Maven descriptors and Windows manifests have the root `assembly` too.
    return "total=" in root[2] if root[1] == "assembly" else root[1].lower() in _BY_XML_ROOT


def _read_xml(stream: IO[bytes], report: Report) -> Iterable[Attempts]:
    report.is_xml = True
    roots = xml_tree.parse(stream, _BY_XML_ROOT, report)
    return chain.from_iterable(_BY_XML_ROOT[root.tag](root, report) for root in roots if root.tag in _BY_XML_ROOT)
