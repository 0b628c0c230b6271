"""Read JUnit XML from a runner with few or no rules of its own. A repeated name is another test, never a retry."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from flakypipe.core.identity import TITLE_SEPARATOR, method_id
from flakypipe.readers.reports.junit.attempts import FailureReader, attempts_of, failed
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

# Firebase Test Lab and Flank name a suite for its model, version, locale and orientation.
_TEST_LAB_DEVICE = re.compile(r"[\w.]+-[\d.]+-\w+-(?:portrait|landscape)")
_PORT = re.compile(r"(?<=emulator)-\d+")


def plain_runner(_suite: Suite) -> str:
    return "junit"


def plain_tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        device = _device(suite)
        for element in suite.cases:
            attempts = attempts_in(element, suite)
            for case in attempts if device else ():
                case.variant = device
            yield attempts


def attempts_in(element: Element, suite: Suite, read_failure: FailureReader = failed) -> Attempts:
    name, group = element.get("name", "").strip(), element.get("classname", "").strip()
    if group == "test" and suite.element.get("name") != "test":
        # Node's own runner gives every test this class. Its TAP output names tests by their titles.
        group, name = "", TITLE_SEPARATOR.join([*suite.names, name])
    elif not group or group == name:
        group = element.get("className") or TITLE_SEPARATOR.join(filter(None, suite.names))
    return attempts_of(element, method_id("" if group == name else group, name), suite, read_failure)


def _device(suite: Suite) -> str:
    if device := _TEST_LAB_DEVICE.match(suite.name):
        return device[0]
    # Android's Gradle plugin names the device in properties. An emulator's port changes from run to run.
    stated = {entry.get("name"): entry.get("value", "") for entry in suite.element.iterfind("properties/property")}
    is_android = {"device", "flavor", "project"} <= stated.keys()
    return "/".join(filter(None, (stated["flavor"], _PORT.sub("", stated["device"])))) if is_android else ""


def firebase_runner(suite: Suite) -> str:
    """Recognise Firebase Test Lab. Each `<failure>` is an attempt, and `flaky="true"` says that a pass followed."""
    return "firebase" if "flakes" in suite.element.attrib and "hostname" in suite.element.attrib else ""


def tests_with_a_failure_per_attempt(suites: list[Suite], report: Report) -> Iterator[Attempts]:
    for first, *others in plain_tests(suites, report):
        further = [
            replace(first, message=text, duration_s=None, further_messages=()) for text in first.further_messages
        ]
        first.further_messages = ()
        yield [first, *further, *others]
