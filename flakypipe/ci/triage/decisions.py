"""What people's marks mean for a gate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time

from flakypipe.ci.marks import current_marks, published_marks
from flakypipe.ci.triage.findings import Finding, Label
from flakypipe.ci.triage.main_line import Sighting
from flakypipe.ci.triage.quarantine import Quarantine
from flakypipe.ci.triage.tables import Test
from flakypipe.config import Settings
from flakypipe.core.marks import Kind, Mark, latest_mark, mute_of
from flakypipe.errors import StorageError
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.warehouse import Snapshot


@dataclass(frozen=True)
class Decisions:
    marks: Sequence[Mark]
    # Those that the night has not yet worked into the tables.
    recent: Sequence[Mark]
    at: datetime

    @staticmethod
    def read(settings: Settings, snapshot: Snapshot | None, day: date, warn: Callable[[str], None]) -> "Decisions":
        now, published = datetime.now(UTC), published_marks(snapshot)
        try:
            marks = current_marks(settings, snapshot, warn)
        except StorageError as error:
            # A mute that the tables hold may have been lifted since.
            warn(f"The marks cannot be read, so nothing counts as muted. {error}")
            marks = [mark for mark in published if mark.kind != Kind.MUTED]
        known = set(published)
        at = now if day <= now.date() else datetime.combine(day, time.max, UTC)
        return Decisions(marks, [mark for mark in marks if mark not in known], at)

    @property
    def outages(self) -> set[str]:
        return {mark.run_id for mark in self.marks if mark.kind == Kind.OUTAGE and mark.run_id}

    def muted(self, test: FoldedTest) -> Finding | None:
        if not (mute := mute_of(self.marks, test.test_id, test.variant, self.at)):
            return None
        return Finding(test, Label.MUTED, f"It is muted until {mute.expires_at:%Y-%m-%d}: {mute.reason}", True)

    def without_fixed(self, quarantine: Quarantine) -> Quarantine:
        """The manual list outranks a fix."""
        held = {
            test: rows
            for test, rows in quarantine.held.items()
            if rows[0]["is_forced"] or not latest_mark(self.recent, [Kind.FIXED], *test)
        }
        return replace(quarantine, held=held)

    def with_culprit(self, sighting: Sighting, test: Test) -> Sighting:
        named = latest_mark(self.recent, [Kind.CULPRIT], *test)
        return replace(sighting, culprit=named.commit) if named and named.commit else sighting
