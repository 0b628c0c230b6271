"""The test.xml that Bazel makes for a target that wrote none: one case, named for the test's binary."""

import re
from collections.abc import Iterator
from dataclasses import replace

from flakypipe.core.identity import (
    bazel_id,
)
from flakypipe.readers.reports.junit.attempts import (
    attempts_of,
)
from flakypipe.readers.reports.junit.suites import Suite
from flakypipe.readers.reports.report import Attempts, Report

_LABEL = re.compile(r"^Executing tests from (\S+)", re.MULTILINE)
_SHARD = re.compile(r"(.*)_shard_(\d{1,4})/\d+")


def runner(suite: Suite) -> str:
    case = suite.cases[0]
    is_fallback = case.get("name") == suite.name and "duration" in case.attrib and "classname" not in case.attrib
    return "bazel" if is_fallback else ""


def tests(suites: list[Suite], _report: Report) -> Iterator[Attempts]:
    for suite in suites:
        shard = _SHARD.fullmatch(suite.name)
        package, _, target = (shard[1] if shard else suite.name).removeprefix("./").rpartition("/")
        logged = _LABEL.search(suite.element.findtext("system-out", ""))
        for element in suite.cases:
            attempts = attempts_of(element, bazel_id(logged[1] if logged else f"//{package}:{target}"), suite)
            if shard:
                # Shards run different tests, so one's pass is no retry of another's failure.
                attempts = [replace(case, occurrence=max(int(shard[2]) - 1, 0)) for case in attempts]
            yield attempts
