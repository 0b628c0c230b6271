"""Describe what experiments found out about a test, as the gate and `diagnose` pass it to the nightly run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Kind(StrEnum):
    POLLUTED = "polluted"
    NEEDS_OTHER = "needs_other"
    NOT_REPEATABLE = "not_repeatable"
    RANDOM = "random"
    BROKEN = "broken"
    NOT_REPRODUCED = "not_reproduced"
    # `verify` and `bisect` give these two kinds.
    FIXED = "fixed"
    BISECTED = "bisected"


@dataclass(frozen=True, kw_only=True)
class StoredDiagnosis:
    """An instance is one row of the table `diagnoses`."""

    test_id: str
    variant: str
    commit: str
    found_at: datetime
    found_by: str
    kind: str
    # These are the ids of the other tests that are involved, one on each line.
    tests: str = ""
    summary: str
    # The gate sets these two fields.
    run_id: str = ""
    is_excused: bool = False


def latest_cause(found: Sequence[StoredDiagnosis]) -> StoredDiagnosis | None:
    """Return the latest diagnosis of a cause. Those by the gate rank last, as they say only that order matters."""
    causes = [each for each in found if each.kind not in (Kind.FIXED, Kind.BISECTED, Kind.NOT_REPRODUCED)]
    return max(causes, key=lambda each: (each.found_by != "gate", each.found_at, each.summary), default=None)
