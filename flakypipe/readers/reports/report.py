"""What every format is read into."""

from dataclasses import dataclass, field
from datetime import datetime

from flakypipe.model.outcomes import Outcome


@dataclass(slots=True)
class Case:
    """One attempt of one test."""

    test_id: str
    outcome: Outcome
    duration_s: float | None = None
    message: str = ""
    file: str = ""
    # Naive where the report names no zone.
    time: datetime | None = None
    variant: str = ""
    # 1, 2, ... for further distinct tests that the report gives the same name.
    occurrence: int = 0
    raw_name: str = ""
    # Replayed from a cache: it tells the test's state, but it is no new run.
    is_cached: bool = False


@dataclass
class Report:
    name: str
    runner: str = ""
    # A test's attempts come in the order they ran.
    cases: list[Case] = field(default_factory=list)
    # Why the report is partial or unreadable.
    problem: str | None = None
    notices: list[str] = field(default_factory=list)

    def note(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)
