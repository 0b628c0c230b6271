"""Read what is known of why tests are flaky: their diagnoses and their onsets."""

from collections import defaultdict

from flakypipe.config import Settings
from flakypipe.core.diagnoses import Kind, StoredDiagnosis, latest_cause
from flakypipe.history.formatting import format_onset
from flakypipe.tables.declaration import Row
from flakypipe.tables.flakes import FLAKE_ONSETS
from flakypipe.tables.inputs import DIAGNOSES
from flakypipe.warehouse import Snapshot


class Causes:
    """An instance holds diagnoses and onsets by test id. A test keeps the onset of the variant that showed it first."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.found, self.onsets = defaultdict[str, list[StoredDiagnosis]](list), defaultdict[str, list[Row]](list)
        for row in snapshot.read(DIAGNOSES).sort_by("found_at").to_pylist():
            self.found[row["test_id"]].append(StoredDiagnosis(**row))
        for row in sorted(snapshot.read(FLAKE_ONSETS).to_pylist(), key=lambda row: (row["known_on"], row["variant"])):
            if all(row["variant"] == other["variant"] for other in self.onsets[row["test_id"]]):
                self.onsets[row["test_id"]].append(row)

    def polluters(self, test_id: str) -> list[str]:
        cause = latest_cause(self.found.get(test_id, ()))
        return cause.tests.splitlines() if cause and cause.kind == Kind.POLLUTED else []

    def of(self, test_id: str, settings: Settings) -> list[tuple[str, str]]:
        """Return a label and a text for the test's latest diagnosis, bisection and fix, and its onset, where known."""
        found = self.found.get(test_id, [])
        latest = {each.kind: each for each in found}
        latest_by_name = {
            "Diagnosis": latest_cause(found),
            "Bisection": latest.get(Kind.BISECTED),
            "Fix": latest.get(Kind.FIXED),
        }
        facts = [
            (name, f"{it.found_at:%Y-%m-%d}, by {it.found_by}. {it.summary}")
            for name, it in latest_by_name.items()
            if it
        ]
        onset = self.onsets.get(test_id)
        return [*facts, ("Onset", "\n".join(format_onset(onset, settings)))] if onset else facts
