"""Excuse a failure of a test in quarantine only if it is like the test's known flakes, since flaky tests break too."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from flakypipe.core.arrow import texts
from flakypipe.core.outcomes import CONTRADICT_A_PASS
from flakypipe.core.patterns import matches_any
from flakypipe.core.signatures import as_stored, signature, wording
from flakypipe.core.templates import fits
from flakypipe.core.text import counted
from flakypipe.experiments.runs import Test
from flakypipe.gate.findings import Finding, Label
from flakypipe.gate.messages import messages_of
from flakypipe.gate.tables import rows_by_test
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.tables.declaration import Row
from flakypipe.tables.flakes import FLAKE_SIGNATURES, QUARANTINE
from flakypipe.warehouse import Snapshot


@dataclass(frozen=True)
class Quarantine:
    entries: dict[Test, list[Row]]
    signatures: dict[Test, list[Row]]
    forbidden: Sequence[str] = ()

    @staticmethod
    def read(snapshot: Snapshot, forbidden: Sequence[str], test_ids: Collection[str] | None = None) -> "Quarantine":
        """Read the quarantine and the flake signatures of the given tests, or else of all tests in quarantine."""
        entries = rows_by_test(snapshot, QUARANTINE, ["since", "is_forced"], test_ids)
        columns = ["signature", "template", "flakes", "longest_failed_attempts", "last_seen_at"]
        ids = {name for name, _ in entries} if test_ids is None else test_ids
        return Quarantine(entries, rows_by_test(snapshot, FLAKE_SIGNATURES, columns, ids), forbidden)

    def judge(self, test: FoldedTest, key: Test) -> Finding | None:
        """Judge a failure by its test's quarantine, or return None if none applies. The caller must check for edits."""
        if key not in self.entries or test.verdict not in CONTRADICT_A_PASS or self._is_forbidden(test.test_id):
            return None
        entry, known = self.entries[key][0], self.signatures.get(key, [])
        if test.is_collision:
            return Finding(
                test, Label.UNKNOWN, "It is in quarantine, but several tests or configurations have its name."
            )
        if known:
            return _against_flakes(test, known, f"It has been in quarantine since {entry['since']}")
        if entry["is_forced"]:
            return Finding(
                test, Label.KNOWN_FLAKY, "It is on the manual list, with no flake on record to compare.", True
            )
        return Finding(test, Label.UNKNOWN, "It is in quarantine, but has no recent flake to compare this with.")

    def _is_forbidden(self, test_id: str) -> bool:
        """Say whether the test is barred from quarantine. The tables honour the list only from the next night."""
        return bool(matches_any(texts([test_id]), self.forbidden)[0])


def flakes_like(test: FoldedTest, known: list[Row]) -> list[Row]:
    """Return the rows of `flake_signatures` that match the test's messages, or no rows if any message is new."""
    stored, alike = {row["signature"] for row in known}, dict[str, Row]()
    for message in messages_of(test):
        text, fresh = wording(message), as_stored(signature(message), stored)
        found = {row["signature"]: row for row in known if _accounts_for(row, text, fresh)}
        if not found:
            return []
        alike |= found
    return list(alike.values())


def _accounts_for(row: Row, text: str, fresh_signature: str) -> bool:
    # Older tables have no template, and the template of a withheld message is its signature.
    if row.get("template") in (None, row["signature"]):
        return bool(row["signature"] == fresh_signature)
    return fits(text, row["template"])


def _against_flakes(test: FoldedTest, known: list[Row], opening: str) -> Finding:
    alike, likeness = known, "with no message on record"
    if any(row["signature"] for row in known):
        alike, likeness = flakes_like(test, known), "with this message"
        if not alike:
            return Finding(test, Label.NEW, f"{opening}, but none of its flakes had this message.")
    attempts = sum(attempt.outcome in CONTRADICT_A_PASS for attempt in test.attempts)
    longest = max(1, *(row["longest_failed_attempts"] for row in alike))
    if attempts > longest:
        return Finding(
            test, Label.NEW, f"{opening}, but it failed {attempts} attempts, and no flake lasted over {longest}."
        )
    flakes = counted(sum(row["flakes"] for row in alike), "flake")
    evidence = (
        f"{opening} and had {flakes} {likeness}. It failed {counted(attempts, 'attempt')}; they lasted up to {longest}."
    )
    return Finding(test, Label.KNOWN_FLAKY, evidence, True)
