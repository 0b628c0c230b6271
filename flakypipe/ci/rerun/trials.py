"""One failure on its way to a verdict: what reruns have shown of it, and what they still must."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

from flakypipe.ci.rerun.records import Record
from flakypipe.ci.triage.findings import Finding, Label
from flakypipe.core.text import counted
from flakypipe.readers.reports.folding import FoldedTest


class Proof(Enum):
    """Where a test must pass, beyond passing alone."""

    # After the tests that its process ran before it.
    IN_ORDER = auto()
    # In a run of the whole command.
    WHOLE = auto()


@dataclass
class Trial:
    # What history and marks say of its first failure.
    finding: Finding
    record: Record
    is_known_flake: bool
    # How many reruns may fail to settle it.
    limit: int
    owes: set[Proof] = field(default_factory=set)
    # Why no rerun can settle it.
    obstacle: str = ""
    is_new: bool = False
    # Its latest result is a pass.
    is_passing: bool = False
    has_passed: bool = False
    can_run_alone: bool = True
    reruns: int = 0
    failed_reruns: int = 0
    spent: int = 0

    @property
    def is_waived(self) -> bool:
        """Quarantine is not enough here, since a rerun can tell."""
        return self.finding.is_excused and self.finding.label in (Label.MUTED, Label.ALREADY_BROKEN)

    @property
    def is_settled(self) -> bool:
        return self.is_waived or (self.is_passing and not self.owes)

    @property
    def is_open(self) -> bool:
        return not self.is_settled and not self.obstacle and self.spent < self.limit

    @property
    def is_lost(self) -> bool:
        return not self.is_waived and (self.is_new or not (self.is_settled or self.is_open))

    def hear(self, *, has_passed: bool, has_failed: bool, proves: set[Proof], was_aimed_at: bool) -> None:
        """Takes the result of a round. One that skipped the test, or did not run it, is neither pass nor failure."""
        if self.is_settled and has_failed:
            self.spent = 0
        is_first_pass = has_passed and not self.has_passed
        is_progress = is_first_pass or (has_passed and bool(self.owes & proves))
        self.reruns += has_passed or has_failed
        self.failed_reruns += has_failed
        if has_passed or has_failed:
            self.is_passing = has_passed
        if has_passed:
            self.has_passed, self.owes = True, self.owes - proves
        self.spent += was_aimed_at and not is_progress and not self.is_settled

    def verdict(self, folded: FoldedTest) -> Finding:
        """`folded` has all its attempts. The one rule for retries must agree that a pass answered its failures."""
        label, evidence = self._standing(is_answered=not folded.failure)
        is_excused = self.is_waived or label in (Label.KNOWN_FLAKY, Label.NEW_FLAKE)
        test = replace(folded, verdict=self.finding.test.verdict)
        return Finding(
            test, label, evidence, is_excused, self.reruns, test.file or self.record.standing.get("file") or ""
        )

    def _standing(self, *, is_answered: bool) -> tuple[Label, str]:
        finding, failed = self.finding, counted(self.failed_reruns + 1, "time")
        if self.is_waived:
            return finding.label, finding.evidence
        if self.obstacle:
            return Label.UNKNOWN, f"It was not rerun: {self.obstacle}."
        if self.is_new and self.has_passed:
            return Label.NEW, f"It is new or edited, and it flakes: it failed {failed}, and also passed."
        if self.is_settled and not is_answered:
            return Label.UNKNOWN, "A test of its name passed on a rerun, but nothing shows that it is the same one."
        if self.is_settled and self.is_known_flake:
            former = self.record.former_id and f", as {self.record.former_id}"
            return (
                Label.KNOWN_FLAKY,
                f"It failed {failed}, then passed on a rerun. It has flaked like this before{former}.",
            )
        if self.is_settled:
            past = "This is not like its known flakes" if self.record.is_flaky else "It has no flake on record"
            return Label.NEW_FLAKE, f"It is a new flake: it failed {failed}, and passed in its original order. {past}."
        if self.is_open or not self.failed_reruns:
            if self.has_passed:
                return Label.UNKNOWN, "It passed on a rerun, but was not confirmed in its original order."
            why = "Reruns ended before it passed" if self.is_open or not self.limit else "Its reruns did not run it"
            return Label.UNKNOWN, f"It failed {failed}. {why}."
        if self.has_passed and self.owes:
            return Label.NEW, f"It passes alone, but failed {failed} in all. Another test may spoil it."
        if finding.label in (Label.ALREADY_BROKEN, Label.MUTED):
            return finding.label, f"It failed {failed} in a row. {finding.evidence}"
        history = (
            "It has flaked before, but this is unlikely to be a flake." if self.record.is_flaky else finding.evidence
        )
        return Label.NEW, f"It failed {failed}{'' if self.has_passed else ' in a row'}. {history}"
