"""mocha-junit-reporter, which Cypress uses too. The name is the full title, and the class name only its last part."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.identity import (
    javascript_id,
)
from flakypipe.readers.reports.junit.attempts import (
    attempts_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

_ROOT_SUITE = "Root Suite"


def runner(suite: Suite) -> str:
    first = next(suite.root.iter("testsuite"), suite.element)
    if suite.root.get("name") != "Mocha Tests" and first.get("name") != _ROOT_SUITE:
        return ""
    file = first.get("file", "")
    return "cypress" if "cypress" in file or ".cy." in file else "mocha"


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    files = _spec_files(suites[0].root)
    for suite in suites:
        suite.file = suite.file or files.get(suite.element, "")
        for element in suite.cases:
            name, group = element.get("name", ""), element.get("classname", "")
            # testCaseSwitchClassnameAndName swaps the two, and Mocha's own reporter splits the title between them.
            title = name if name.endswith(group) else group if group.endswith(name) else f"{group} {name}"
            yield attempts_of(element, javascript_id(element.get("file", suite.file), title), suite)


def _spec_files(root: Element) -> dict[Element, str]:
    """Cypress names the file only on the root suite, which comes before the suites of that file."""
    files, file = {}, ""
    for element in root.iter("testsuite"):
        if element.get("name") == _ROOT_SUITE:
            file = element.get("file", "")
        files[element] = file
    return files
