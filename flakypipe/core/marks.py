"""Describe marks, which record people's decisions, and decide which marks hold at a time. See docs/gate.md."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from flakypipe.core.lookup import names_test


class Kind(StrEnum):
    MUTED = "muted"
    UNMUTED = "unmuted"
    FIXED = "fixed"
    OUTAGE = "outage"
    CULPRIT = "culprit"


# The latest mark of these kinds says whether a test is muted.
_SET_OR_END_A_MUTE = (Kind.MUTED, Kind.UNMUTED, Kind.FIXED)


@dataclass(frozen=True, kw_only=True)
class Mark:
    """A mark is one row of the table `marks`. It names no author."""

    kind: str
    test_id: str | None = None
    # A variant of None stands for every variant.
    variant: str | None = None
    run_id: str | None = None
    commit: str | None = None
    reason: str
    marked_at: datetime
    expires_at: datetime | None = None

    def covers(self, test_id: str, variant: str) -> bool:
        """Say whether the mark applies. `linux` covers `linux/chromium`, as a report can extend its run's variant."""
        is_variant = self.variant is None or f"{variant}/".startswith(f"{self.variant}/")
        return is_variant and names_test(self.test_id or "", test_id)

    def renamed(self, aliases: Mapping[str, str]) -> "Mark":
        return replace(self, test_id=aliases[self.test_id]) if self.test_id and self.test_id in aliases else self


def latest_mark(marks: Iterable[Mark], kinds: Iterable[str], test_id: str, variant: str) -> Mark | None:
    """Return the latest mark of these kinds that covers the test. In a tie, a mute loses to any other kind."""
    wanted = set(kinds)
    found = (mark for mark in marks if mark.kind in wanted and mark.covers(test_id, variant))
    return max(found, key=lambda mark: (mark.marked_at, mark.kind != Kind.MUTED, mark.reason), default=None)


def mute_of(marks: Iterable[Mark], test_id: str, variant: str, at: datetime) -> Mark | None:
    """Return the mute that holds for the test. Every mark given counts: `at` only decides which mutes have expired."""
    latest = latest_mark(marks, _SET_OR_END_A_MUTE, test_id, variant)
    return latest if latest and latest.kind == Kind.MUTED and latest.expires_at and at < latest.expires_at else None


def mutes_in_force(marks: Iterable[Mark], at: datetime) -> list[Mark]:
    """Return the mutes that hold, oldest first. A mute of every variant is listed while it holds for any variant."""
    by_test: dict[str, list[Mark]] = {}
    for mark in marks:
        by_test.setdefault(mark.test_id or "", []).append(mark)
    holding = {
        mark
        for test_id, of_test in by_test.items()
        for mark in of_test
        # No variant has a NUL in its name, so only marks of every variant cover the variant "\0".
        if mark == mute_of(of_test, test_id, "\0" if mark.variant is None else mark.variant, at)
    }
    return sorted(holding, key=lambda mark: (mark.marked_at, mark.test_id, mark.variant or ""))
