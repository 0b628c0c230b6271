"""Finds the reports in a file."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from flakypipe.errors import InputError
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports.report import Case, Report


def is_report(head: bytes) -> bool:
    return head.lstrip().startswith(b"<") and b"<testsuite" in head


def read_reports(file: Path, name: str) -> Iterator[Report]:
    data = file.read_bytes()
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    if not is_report(data):
        raise InputError(f"{name} is not a test report.")
    report = Report(name, "junit")
    for case in etree.fromstring(data, etree.XMLParser(resolve_entities=False)).iter("testcase"):
        tags = {child.tag for child in case}
        outcome = Outcome.FAILED if tags & {"failure", "error"} else Outcome.PASSED
        test_id = f"{case.get('classname')}::{case.get('name')}"
        report.cases.append(Case(test_id, Outcome.SKIPPED if "skipped" in tags else outcome))
    yield report
