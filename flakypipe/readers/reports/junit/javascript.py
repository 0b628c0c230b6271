"""Read the JUnit XML of Jest, Vitest, Mocha and Cypress."""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from flakypipe.core.identity import javascript_id, join_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.junit.attempts import attempts_of
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

_JEST_HEADER = ["name", "errors", "failures", "skipped", "timestamp", "time", "tests"]
_UNLOADED = "Test suite failed to run"


def jest_runner(suite: Suite) -> str:
    """Recognise jest-junit, which writes only a test's last attempt, and a timeout only as failure text."""
    return "jest" if suite.root.get("name") == "jest tests" or suite.header[:7] == _JEST_HEADER else ""


def jest_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    unloaded = set()
    for suite in suites:
        for element in suite.cases:
            name, group = element.get("name", "").strip(), element.get("classname", "").strip()
            if _UNLOADED not in (group, name) and not name.startswith(_UNLOADED):
                # The default templates give both attributes the full title.
                title = name if name.startswith(group) else join_id(group, name)
                yield attempts_of(element, javascript_id(element.get("file", suite.file), title), suite)
            elif (file := (name if group == _UNLOADED else suite.name).replace("\\", "/")) not in unloaded:
                unloaded.add(file)  # Some versions write the file twice, as an error and as a failure.
                attempts = attempts_of(element, file, suite)
                yield [replace(attempts[0], outcome=Outcome.FAILED_TO_BUILD, file=file)]


_VITEST_HEADER = ["name", "timestamp", "hostname", "tests", "failures", "errors", "skipped", "time"]


def vitest_runner(suite: Suite) -> str:
    """Recognise Vitest. A failed test has a `<failure>` for each attempt, and for each further error of an attempt."""
    # suiteName can rename the root.
    return "vitest" if suite.root.get("name") == "vitest tests" or suite.header == _VITEST_HEADER else ""


_ROOT_SUITE = "Root Suite"


def mocha_runner(suite: Suite) -> str:
    """Recognise mocha-junit-reporter, also under Cypress. The name is the full title, and the class its last part."""
    first = next(suite.root.iter("testsuite"), suite.element)
    if suite.root.get("name") != "Mocha Tests" and first.get("name") != _ROOT_SUITE:
        return ""
    file = first.get("file", "")
    return "cypress" if "cypress" in file or ".cy." in file else "mocha"


def mocha_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    files = _spec_files(suites[0].root)
    for suite in suites:
        suite.file = suite.file or files.get(suite.element, "")
        for element in suite.cases:
            name, group = element.get("name", ""), element.get("classname", "")
            # testCaseSwitchClassnameAndName swaps the two, and Mocha's own reporter splits the title between them.
            title = name if name.endswith(group) else group if group.endswith(name) else f"{group} {name}"
            yield attempts_of(element, javascript_id(element.get("file", suite.file), title), suite)


def _spec_files(root: Element) -> dict[Element, str]:
    """Map each suite to its file. Cypress names a file only on the root suite, which precedes that file's suites."""
    files, file = {}, ""
    for element in root.iter("testsuite"):
        if element.get("name") == _ROOT_SUITE:
            file = element.get("file", "")
        files[element] = file
    return files
