"""Xcode results, as converted from an xcresult bundle. Only the suite's name tells the target."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from flakypipe.core.identity import (
    method_id,
)
from flakypipe.readers.reports.junit.attempts import (
    attempts_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report


def runner(suite: Suite) -> str:
    return "xcode" if suite.root.get("name", "").startswith("xcresult") else ""


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        for element in suite.cases:
            name, class_name = element.get("name", ""), element.get("classname", "")
            is_told_by_suite = class_name == name or suite.name.endswith(class_name)
            group = suite.name if is_told_by_suite else f"{suite.name}.{class_name}"
            attempts = attempts_of(element, method_id(group, name), suite)
            yield [replace(case, file=unquote(case.file)) for case in attempts]
