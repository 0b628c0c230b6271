"""Define what the gate says about each failure, and about the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from flakypipe.readers.reports.folding import FoldedTest


class Label(StrEnum):
    """A label classifies a failure. The output lists the labels in this order."""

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
    # `flakypipe test` ran the test this many more times.
    reruns: int = 0
    # The file and line locate the test, if they are known.
    file: str = ""
    line: int | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.test.test_id, self.test.variant

    @property
    def always_fails(self) -> bool:
        """Say whether the test is expected to fail in every run."""
        return self.label in (Label.MUTED, Label.ALREADY_BROKEN)

    @property
    def rank(self) -> tuple[bool, int, str, str]:
        return self.is_excused, list(Label).index(self.label), *self.key


@dataclass(frozen=True)
class Triage:
    findings: Sequence[Finding]
    # Each problem says why the reports do not account for the run, and fails the gate.
    problems: Sequence[str]
    notices: Sequence[str]
    tests: int
    passed_on_retry: int

    @property
    def is_passed(self) -> bool:
        return not self.problems and all(finding.is_excused for finding in self.findings)
