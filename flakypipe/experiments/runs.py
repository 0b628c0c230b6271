"""Describe an experiment, and what its run showed."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from pathlib import Path

from flakypipe.config import Settings
from flakypipe.core.identity import joined_variant
from flakypipe.core.outcomes import PASSING, Outcome
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.readers.reports import Case, Report, read_reports
from flakypipe.readers.reports.files import ReportFile
from flakypipe.readers.reports.folding import FoldedTest, fold_reports
from flakypipe.runners.runner import Conditions, Observed

# A test is identified by its id and its variant.
Test = tuple[str, str]


class Scope(Enum):
    ALONE = "alone"
    # The tests run after the tests that originally ran before them.
    IN_ORDER = "in order"
    WHOLE = "in the whole command"


@dataclass(frozen=True)
class Experiment:
    scope: Scope
    tests: Sequence[Test] = ()
    # The failures of excused tests are kept out of the exit code, where the runner allows that.
    excused: Collection[Test] = ()
    at_base: bool = False
    # A repeat looks for flakes among tests that have passed.
    is_repeat: bool = False
    # Conditions are set only for a diagnosis, whose runs are no evidence for the gate.
    conditions: Conditions | None = None


@dataclass(frozen=True)
class Results:
    """Results hold what the reports of one run say, under the names that the tables use."""

    reports: Sequence[Report] = ()
    # Each test has one case here, in the order of the reports. The case has the id that the runner knows.
    cases: dict[Test, Case] = field(default_factory=dict)
    # Passes are counted for each name, because configurations of one command may share a name.
    passed: Counter[Test] = field(default_factory=Counter)
    failures: dict[Test, FoldedTest] = field(default_factory=dict)
    # These tests failed, and then passed when the runner itself retried them.
    retried: dict[Test, FoldedTest] = field(default_factory=dict)

    @staticmethod
    def of(reports: Sequence[Report], variant: str, settings: Settings) -> "Results":
        cases, passed, to_fold = dict[Test, Case](), Counter[Test](), set[str]()
        for case in (case for report in reports for case in report.cases):
            test = settings.aliases.get(case.test_id, case.test_id), joined_variant(variant, case.variant)
            cases[test] = case
            passed[test] += case.outcome in PASSING and not case.is_cached
            if case.outcome not in (Outcome.PASSED, Outcome.SKIPPED):
                to_fold.add(test[0])
        folded = fold_only(reports, to_fold, variant, settings)
        failures = {test: replace(each, verdict=each.failure) for test, each in folded.items() if each.failure}
        retried = {test: each for test, each in folded.items() if each.verdict is Outcome.FLAKY and not each.failure}
        return Results(reports, cases, +passed, failures, retried)

    def has_run(self, test: Test) -> bool:
        return bool(self.passed[test]) or test in self.failures

    def has_passed(self, test: Test) -> bool:
        """Say whether the test passed, and no configuration of the same name failed."""
        return bool(self.passed[test]) and test not in self.failures

    @cached_property
    def skipped(self) -> list[Test]:
        return [test for test, case in self.cases.items() if case.outcome is Outcome.SKIPPED and not self.has_run(test)]


@dataclass(frozen=True)
class Run:
    # The experiment's scope is the one that really ran, since a runner that cannot single tests out runs more.
    experiment: Experiment
    results: Results = field(default_factory=Results)
    # Each problem fails the gate.
    problems: Sequence[str] = ()
    # The doubt says why the run does not show that every test ran and that only tests failed.
    # At the base, it says why the run does not show that the base's code ran.
    doubt: str = ""
    # A run is final if another run in which the same tests fail would leave the same doubt.
    is_final: bool = False
    # This says whether the first run's order held. It is None if only the reports, which a runner may sort, say so.
    holds_order: bool | None = True
    # These tests are marked to be skipped, whatever happens before them.
    marked_skips: Collection[Test] = ()
    seconds: float = 0
    files: Sequence[ReportFile] = ()
    output: Path | None = None
    observed: Observed = field(default_factory=Observed)


def fold_only(
    reports: Sequence[Report], test_ids: Collection[str], variant: str, settings: Settings
) -> dict[Test, FoldedTest]:
    """Fold only the given tests. Nearly every test just passes, and folding them all would be most of the work."""
    if not test_ids:
        return {}
    folded = fold_reports(
        reports, settings.aliases, settings.infrastructure_patterns, lambda case: case.test_id in test_ids
    )
    tests = (replace(test, variant=joined_variant(variant, test.variant), run_variant=variant) for test in folded)
    return {(test.test_id, test.variant): test for test in tests}


def read_run(files: Sequence[ReportFile], expected: int | None, problems: list[str]) -> list[Report]:
    """Read the reports of a run, and add what is wrong with them to `problems`."""
    reports: list[Report] = []
    for file in files:
        try:
            reports += read_reports(file.path, file.name)
        except InputError as error:
            problems.append(f"{file.name} is unread: {error}")
    problems += [
        f"{report.name} is {'partial' if report.cases else 'unread'}: {report.problem}"
        for report in reports
        if report.problem
    ]
    problems += [f"{report.name}: {error}" for report in reports for error in report.errors]
    if expected is not None and len(reports) < expected:
        problems.append(f"Found {counted(len(reports), 'report')} of the {expected:,} expected.")
    elif not reports and not problems:
        problems.append("There is no test report.")
    return reports
