"""The failures in a run's reports, under the names that the tables use, and what triage says of each."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from flakypipe.config import Settings
from flakypipe.core.identity import joined_variant
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports import Report
from flakypipe.readers.reports.folding import FoldedTest, fold_reports


def troubled_ids(reports: Sequence[Report], settings: Settings) -> set[str]:
    quiet = {Outcome.PASSED, Outcome.SKIPPED}
    ids = {case.test_id for report in reports for case in report.cases if case.outcome not in quiet}
    return {settings.aliases.get(test_id, test_id) for test_id in ids}


def fold_only(
    reports: Sequence[Report], test_ids: Collection[str], variant: str, settings: Settings
) -> list[FoldedTest]:
    """Nearly every test just passes, and folding those would be most of the work."""
    names = {*test_ids, *(old for old, new in settings.aliases.items() if new in test_ids)}
    parts = [replace(report, cases=[case for case in report.cases if case.test_id in names]) for report in reports]
    tests = fold_reports(parts, settings.aliases, settings.infrastructure_patterns)
    return [replace(test, variant=joined_variant(variant, test.variant), run_variant=variant) for test in tests]


def failures_among(tests: Sequence[FoldedTest]) -> list[FoldedTest]:
    """Those with a failure that no retry answered, which is then their verdict."""
    return [replace(test, verdict=failure) for test in tests if (failure := test.failure)]


def stored_as(test: FoldedTest, known: Container[tuple[str, str]]) -> tuple[str, str]:
    """Its key in the tables. History from before its report named a variant is under the run's variant alone."""
    own, earlier = (test.test_id, test.variant), (test.test_id, test.run_variant)
    return earlier if own not in known and earlier in known else own


class Label(StrEnum):
    """In the order shown."""

    NEW = "new"
    UNKNOWN = "unknown"
    ALREADY_BROKEN = "already_broken"
    MUTED = "muted"
    NEW_FLAKE = "new_flake"
    KNOWN_FLAKY = "known_flaky"


@dataclass(frozen=True)
class Finding:
    test: FoldedTest
    label: Label
    evidence: str
    is_excused: bool = False
    # How many more times `flakypipe test` ran it.
    reruns: int = 0
    # Where the test is, if that is known.
    file: str = ""
    line: int | None = None

    @property
    def rank(self) -> tuple[bool, int, str, str]:
        return self.is_excused, list(Label).index(self.label), self.test.test_id, self.test.variant


@dataclass(frozen=True)
class Triage:
    findings: Sequence[Finding]
    # Why the reports cannot vouch for the run. Each one fails it.
    problems: Sequence[str]
    notices: Sequence[str]
    tests: int
    passed_on_retry: int

    @property
    def is_passed(self) -> bool:
        return not self.problems and all(finding.is_excused for finding in self.findings)
