"""What `select` decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Pick(NamedTuple):
    """A test to run. `runner` and `file` are empty where unknown."""

    test_id: str
    variant: str
    runner: str
    file: str
    reason: str
    p_transition: float | None = None
    expected_duration_s: float | None = None


class Skip(NamedTuple):
    """A known test that need not run. `runner` and `file` are empty where unknown."""

    test_id: str
    variant: str
    runner: str
    file: str


@dataclass(frozen=True)
class Selection:
    """A test in neither list has never been seen, and should run.

    Unless one variant was asked for, an id can be picked in one variant and skipped in another.
    """

    # Best first.
    picks: Sequence[Pick] = ()
    skipped: Sequence[Skip] = ()
    # The tables are missing or stale. Nothing is skipped, and `picks` holds whatever tests are known, perhaps none.
    runs_everything: bool = False
    # For standard error. When everything runs, the first says why.
    notices: Sequence[str] = ()
