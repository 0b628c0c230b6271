"""Read the JUnit XML of RSpec, Cucumber and PHPUnit."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from flakypipe.core.identity import join_id
from flakypipe.core.outcomes import CONTRADICT_A_PASS, Outcome
from flakypipe.readers.reports.junit.attempts import attempts_of, message_of, text_of
from flakypipe.readers.reports.junit.plain import attempts_in
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report


def rspec_runner(suite: Suite) -> str:
    """Recognise rspec_junit_formatter. The class name is the dotted spec file, and the name is the full description."""
    # parallel_tests numbers its suites: rspec2, rspec3.
    is_rspec = suite.name.rstrip("0123456789") == "rspec" or suite.cases[0].get("file", "").endswith("_spec.rb")
    return "rspec" if is_rspec else ""


_CUCUMBER_HEADER = ["failures", "errors", "skipped", "tests", "time", "name"]


def cucumber_runner(suite: Suite) -> str:
    """Recognise Cucumber for Ruby. A suite is a feature, and a scenario's retry comes directly after it."""
    return "cucumber" if suite.header[:6] == _CUCUMBER_HEADER and suite.cases[0].get("classname") == suite.name else ""


def cucumber_js_runner(suite: Suite) -> str:
    """Recognise Cucumber for JavaScript and the JVM, which write only a scenario's last attempt."""
    return "cucumber" if suite.name in ("Cucumber", "cucumber-js") else ""


def cucumber_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        scenarios: list[Attempts] = []
        for element in suite.cases:
            attempts = attempts_in(element, suite, _cucumber_failure)
            previous = scenarios[-1][-1] if scenarios else None
            if previous and previous.test_id == attempts[0].test_id and previous.outcome in CONTRADICT_A_PASS:
                scenarios[-1] += attempts
            else:
                scenarios.append(attempts)
        yield from scenarios


def _cucumber_failure(element: Element) -> tuple[Outcome, str]:
    """Read a failure's message from its text, because the summary only repeats the scenario's name."""
    return Outcome.FAILED, text_of(element).partition("\nMessage:\n")[2].strip() or message_of(element)


def phpunit_runner(suite: Suite) -> str:
    """Recognise PHPUnit. Suites nest by class and data provider, and a data row may not name its class."""
    case = suite.cases[0]
    return "phpunit" if "assertions" in case.attrib and case.get("file", suite.file).endswith(".php") else ""


def phpunit_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        for element in suite.cases:
            # A data provider's suite is named Class::method.
            class_name = element.get("class") or suite.name.partition("::")[0]
            yield attempts_of(element, join_id(class_name, element.get("name", "")), suite)
