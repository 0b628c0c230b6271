"""One failure against the evidence. Whatever is in doubt is not excused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from flakypipe.ci.change import Change
from flakypipe.ci.triage.completeness import what_it_stopped
from flakypipe.ci.triage.findings import Finding, Label
from flakypipe.ci.triage.main_line import MainLine, Sighting
from flakypipe.ci.triage.quarantine import Quarantine, failure_signatures
from flakypipe.ci.triage.tables import Row, Test
from flakypipe.core.edits import Edits
from flakypipe.core.outcomes import OWNERS
from flakypipe.core.signatures import as_stored
from flakypipe.readers.reports.folding import FoldedTest

_SHORT_ID = 12


@dataclass(frozen=True)
class Evidence:
    # What the tables call the test.
    key: Test
    at_base: Sighting | None
    # Its row in `tests`.
    standing: Row | None
    # False where the tables cannot say how the test stood at the merge base.
    is_base_known: bool


@dataclass(frozen=True)
class Vetoes:
    """What withholds an excuse, however well the failure fits."""

    change: Change
    # There is a change, and we cannot see it.
    is_blind: bool
    # By runner, why its reports may not show all that went wrong.
    doubts: Mapping[str, str]

    @staticmethod
    def of(change: Change, main_line: MainLine, doubts: Mapping[str, str] | None = None) -> "Vetoes":
        is_proposed = change.is_pull_request or (change.is_stated and not main_line.is_placed)
        return Vetoes(change, is_proposed and change.paths is None, doubts or {})

    @cached_property
    def edits(self) -> Edits:
        return Edits(self.change.paths or ())

    @property
    def notices(self) -> list[str]:
        if self.is_blind:
            return ["The merge base is not in this clone. Fetch more history, or list the changed paths."]
        if self.change.paths is None:
            return ["The changed paths are unknown, so a test that was edited can be excused."]
        return []

    def apply(self, finding: Finding, file: str = "") -> Finding:
        veto = self._veto(finding.test, file) if finding.is_excused else None
        return unless_it_hides(_withheld(finding, veto), self.doubts)

    def _veto(self, test: FoldedTest, file: str) -> str | None:
        if self.is_blind:
            return "the changed paths are unknown, and may include this test"
        path = self.edits.editing_path(test.test_id, test.file or file)
        return path and f"the change edits {path}"


def unless_it_hides(finding: Finding, doubts: Mapping[str, str]) -> Finding:
    """Not even a mute excuses a failure that may hide others."""
    return _withheld(finding, what_it_stopped(finding.test) or doubts.get(finding.test.runner))


def _withheld(finding: Finding, veto: str | None) -> Finding:
    if not veto or not finding.is_excused:
        return finding
    label = Label.UNKNOWN if finding.label is Label.KNOWN_FLAKY else finding.label
    return replace(finding, label=label, is_excused=False, evidence=f"{finding.evidence.rstrip('.')}. But {veto}.")


def judge(test: FoldedTest, quarantine: Quarantine, evidence: Evidence) -> Finding:
    if OWNERS[test.verdict] == "infrastructure":
        return Finding(test, Label.UNKNOWN, f"It did not run ({test.verdict}), so nothing is known of it.")
    as_flake = quarantine.judge(test, evidence.key)
    if evidence.at_base and evidence.at_base.is_failing:
        if not _is_a_break(evidence.at_base, quarantine, evidence):
            where = evidence.at_base.commit[:_SHORT_ID]
            return as_flake or Finding(test, Label.UNKNOWN, f"It failed on main at {where} too, but may not be broken.")
        as_broken = _against_main(test, evidence.at_base)
        # It can flake on main with one of its messages, and here with another.
        return as_flake if as_flake and as_flake.is_excused and not as_broken.is_excused else as_broken
    return as_flake or _unexcused(test, evidence)


def _is_a_break(at_base: Sighting, quarantine: Quarantine, evidence: Evidence) -> bool:
    """As the night judged it. Until it has, a failure is a break only if the test's flakes cannot account for it."""
    if at_base.cause != "unknown":
        return at_base.cause == "breakage"
    if flakes := {row["signature"] for row in quarantine.signatures.get(evidence.key, ())}:
        return "" not in {*flakes, *at_base.signatures} and any(
            as_stored(text, flakes) not in flakes for text in at_base.signatures
        )
    return evidence.key not in quarantine.held and not has_flaked(evidence.standing or {})


def has_flaked(standing: Row) -> bool:
    status = standing.get("status")
    return status == "flaky" or (standing.get("rule_label") == "flaky" and status is None)


def _against_main(test: FoldedTest, at_base: Sighting) -> Finding:
    evidence = f"It was failing on main at {at_base.commit[:_SHORT_ID]}"
    if at_base.since and at_base.since != at_base.commit:
        evidence += f", and had been since {at_base.since[:_SHORT_ID]}"
    known = set(at_base.signatures) - {""}
    if (
        at_base.verdict is not test.verdict
        or test.is_collision
        or (known and not failure_signatures(test, known) <= known)
    ):
        return Finding(test, Label.UNKNOWN, f"{evidence}, but not in the same way.")
    blame = f" The likeliest culprit is {at_base.culprit[:_SHORT_ID]}." if at_base.culprit else ""
    return Finding(test, Label.ALREADY_BROKEN, f"{evidence}.{blame}", True)


def _unexcused(test: FoldedTest, evidence: Evidence) -> Finding:
    standing = evidence.standing or {}
    status = standing.get("status")
    if has_flaked(standing):
        return Finding(
            test, Label.UNKNOWN, f"It has flaked, but is not in quarantine. {standing['reason'] or ''}".strip()
        )
    if evidence.at_base:
        return Finding(test, Label.NEW, f"It passed on main at {evidence.at_base.commit[:_SHORT_ID]}.")
    if not standing:
        return Finding(test, Label.UNKNOWN, "The tables have no recent result of this test in this variant.")
    if status in ("broken", "blocked"):
        return Finding(test, Label.UNKNOWN, f"It is {status} on main, but is not known to fail at the merge base.")
    where = "at the merge base" if evidence.is_base_known else "on main last night"
    return Finding(
        test, Label.NEW, f"It was not failing {where}, as far as is known. {standing['reason'] or ''}".strip()
    )
