"""Read the JUnit XML of Maven and Gradle."""

import re
from collections.abc import Iterator

from flakypipe.core.identity import split_id
from flakypipe.core.outcomes import CONTRADICT_A_PASS, Outcome
from flakypipe.readers.reports.junit.attempts import as_one_test, by_name
from flakypipe.readers.reports.junit.plain import plain_tests
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

_SUREFIRE_HEADER = {"name", "time", "tests", "errors", "skipped", "failures"}


def surefire_runner(suite: Suite) -> str:
    """Recognise Maven Surefire and Failsafe. Retries have their own elements, so a repeated name is another test."""
    is_alone = suite.element is suite.root
    is_surefire = (
        "surefire" in suite.element.get("xsi:noNamespaceSchemaLocation", "")
        or any(name.startswith(("surefire.", "maven.")) for name in suite.property_names)
        or (is_alone and set(suite.header) - {"version", "flakes", "group"} == _SUREFIRE_HEADER and _is_java(suite))
    )
    return "maven" if is_surefire else ""


def _is_java(suite: Suite) -> bool:
    return suite.cases[0].get("classname", "").startswith(suite.name) and "." in suite.name


_GRADLE_HEADER = ["name", "tests", "skipped", "failures", "errors", "timestamp", "hostname", "time"]
_ONLY_AN_INDEX = re.compile(r"::(?:\[\d+\]|repetition \d+ of)")
# Unlike a display name, a method is unique in its class: works, works[2], works(int)[2], Kotlin's `it works`().
_METHOD = re.compile(r"[\w$]+(?:\([^()]*\))?(?:\[.*\])?|.*\(\)", re.DOTALL)


def gradle_runner(suite: Suite) -> str:
    """Recognise Gradle. A retry is a second case of the same name, and so is another test with that display name."""
    # Ant writes the same attributes, but lists the JVM's properties.
    is_reordered = set(suite.header) == set(_GRADLE_HEADER) and suite.element.find("system-err") is not None
    return "gradle" if suite.header == _GRADLE_HEADER or (is_reordered and not suite.property_names) else ""


def gradle_tests(suites: list[Suite], report: Report) -> Iterator[Attempts]:
    for suite in suites:
        entries = list(plain_tests([suite], report))
        if _ONLY_AN_INDEX.search(" ".join([attempts[0].test_id for attempts in entries])):
            report.note("Some names hold only an index and arguments, so rows of different methods can collide.")
        if len({attempts[0].test_id for attempts in entries}) == len(entries):
            yield from entries
            continue
        for namesakes in by_name(entries):
            is_method = _METHOD.fullmatch(split_id(namesakes[0][0].test_id)[1])
            yield from [as_one_test(namesakes)] if is_method and _are_retries(namesakes) else namesakes


def _are_retries(namesakes: list[Attempts]) -> bool:
    """Say whether repeats are retries: each follows a failure, or all pass, as when a whole class is retried."""
    outcomes = [attempts[-1].outcome for attempts in namesakes]
    return all(outcome in CONTRADICT_A_PASS for outcome in outcomes[:-1]) or set(outcomes) == {Outcome.PASSED}
