"""Judge a failure by its test's history. A failure that is in doubt is not excused."""

import re
from dataclasses import dataclass, replace

from flakypipe.ci.change import Change
from flakypipe.core.hashes import short
from flakypipe.core.identity import SEPARATOR
from flakypipe.core.outcomes import OWNERS, Outcome
from flakypipe.core.signatures import as_stored
from flakypipe.experiments.runs import Test
from flakypipe.gate.findings import Finding, Label
from flakypipe.gate.main_line import BaseVerdict
from flakypipe.gate.messages import are_among, messages_of
from flakypipe.gate.quarantine import Quarantine
from flakypipe.gate.tables import has_flaked
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.tables.declaration import Row

# JUnit, Gradle and Mocha give these names to a failure that takes the place of a class's or a suite's tests.
_FAILED_SET_UP = re.compile(r'::(?:initializationError|executionError|classMethod)$|"(?:before \w+|after each)" hook')
# For these runners, an id with no test name is a whole class, file or package.
_NAME_GROUPS = ("go", "vitest", "maven", "gradle", "googletest")


@dataclass(frozen=True)
class Vetoes:
    """Vetoes withhold an excuse because of the change, however well the failure fits its test's history."""

    change: Change
    # The base is known if the tables hold the merge base or one of its ancestors.
    is_base_known: bool

    @property
    def _lacks_paths(self) -> bool:
        """Say whether the run tests a proposed change whose paths are unknown."""
        is_proposed = self.change.is_pull_request or (self.change.is_stated and not self.is_base_known)
        return is_proposed and self.change.paths is None

    @property
    def notices(self) -> list[str]:
        if self._lacks_paths:
            return ["The merge base is not in this clone. Fetch more history, or list the changed paths."]
        if self.change.paths is None:
            return ["The changed paths are unknown, so a test that was edited can be excused."]
        return []

    def of(self, test: FoldedTest, file: str = "") -> str:
        if self._lacks_paths:
            return "the changed paths are unknown, and may include this test"
        path = self.change.edits.editing_path(test.test_id, test.file or file)
        return f"the change edits {path}" if path else ""


def what_it_stopped(test: FoldedTest) -> str | None:
    """Say how the failure kept other tests from running, or return None. Not even a mute excuses such a failure."""
    if test.verdict is Outcome.FAILED_TO_BUILD:
        return "what does not build runs no tests"
    is_crash = test.verdict is Outcome.ABORTED_BY_TOOL or any(
        "panic: " in text or "fatal error: " in text for text in test.messages
    )
    if test.runner == "go" and is_crash:
        return "it stopped the rest of its package"
    if _FAILED_SET_UP.search(test.test_id) or (test.runner in _NAME_GROUPS and SEPARATOR not in test.test_id):
        return "it is a failure of a whole group, whose tests may not have run"
    return None


def withheld(finding: Finding, veto: str | None) -> Finding:
    if not veto or not finding.is_excused:
        return finding
    label = Label.UNKNOWN if finding.label is Label.KNOWN_FLAKY else finding.label
    return replace(finding, label=label, is_excused=False, evidence=f"{finding.evidence.rstrip('.')}. But {veto}.")


def by_history(test: FoldedTest, key: Test, row: Row, at_base: BaseVerdict | None, quarantine: Quarantine) -> Finding:
    """Judge a failure by the tables. `key` is the test's id and variant there, and `row` is its row in `tests`."""
    if OWNERS[test.verdict] == "infrastructure":
        return Finding(test, Label.UNKNOWN, f"It did not run ({test.verdict}), so nothing is known of it.")
    as_flake = quarantine.judge(test, key)
    if not at_base or not at_base.is_failing:
        return as_flake or _unexcused(test, row, at_base)
    if not _is_a_break(at_base, quarantine, key, row):
        where = short(at_base.commit)
        return as_flake or Finding(test, Label.UNKNOWN, f"It failed on main at {where} too, but may not be broken.")
    as_broken = _against_main(test, at_base)
    # A test can flake on main with one of its messages, and here with another.
    return as_flake if as_flake and as_flake.is_excused and not as_broken.is_excused else as_broken


def _is_a_break(at_base: BaseVerdict, quarantine: Quarantine, key: Test, row: Row) -> bool:
    """Say whether the failure on main is a breakage: by its cause or, if that is unknown, if no flake explains it."""
    if at_base.cause != "unknown":
        return at_base.cause == "breakage"
    if flakes := {flake["signature"] for flake in quarantine.signatures.get(key, ())}:
        return "" not in {*flakes, *at_base.signatures} and any(
            as_stored(text, flakes) not in flakes for text in at_base.signatures
        )
    return key not in quarantine.entries and not has_flaked(row)


def _against_main(test: FoldedTest, at_base: BaseVerdict) -> Finding:
    evidence = f"It was failing on main at {short(at_base.commit)}"
    if at_base.since and at_base.since != at_base.commit:
        evidence += f", and had been since {short(at_base.since)}"
    if at_base.verdict is not test.verdict or test.is_collision or not are_among(messages_of(test), at_base.messages):
        return Finding(test, Label.UNKNOWN, f"{evidence}, but is not known to have failed in the same way.")
    blame = f" The likeliest culprit is {short(at_base.culprit)}." if at_base.culprit else ""
    return Finding(test, Label.ALREADY_BROKEN, f"{evidence}.{blame}", True)


def _unexcused(test: FoldedTest, row: Row, at_base: BaseVerdict | None) -> Finding:
    reason, status = row.get("reason") or "", row.get("status")
    if has_flaked(row):
        return Finding(test, Label.UNKNOWN, f"It has flaked, but is not in quarantine. {reason}".strip())
    if at_base:
        return Finding(test, Label.NEW, f"It passed on main at {short(at_base.commit)}.")
    if not row:
        return Finding(test, Label.UNKNOWN, "The tables have no recent result of this test in this variant.")
    if status in ("broken", "blocked"):
        return Finding(test, Label.UNKNOWN, f"It is {status} on main, but is not known to fail at the merge base.")
    return Finding(test, Label.NEW, f"It was not failing on main, as far as the tables know. {reason}".strip())
