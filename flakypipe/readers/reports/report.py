"""What every format is read into."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from flakypipe.model.identity import normalise
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.values import short_message

CUT_SHORT = "The report is cut short; its complete cases were kept."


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


# Of one test, in the order they ran. A format yields these, and so says what is a retry and what is another test.
Attempts = list[Case]


@dataclass
class Report:
    name: str
    runner: str = ""
    # A test's attempts come in the order they ran.
    cases: list[Case] = field(default_factory=list)
    # Why the report is partial or unreadable.
    problem: str | None = None
    notices: list[str] = field(default_factory=list)
    # The runner's own record of how each test ended, which outranks the XML that the tests wrote.
    is_authoritative: bool = False

    def note(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def mark_partial(self, problem: str = CUT_SHORT) -> None:
        self.problem = self.problem or problem

    def add_tests(self, tests: Iterable[Attempts]) -> None:
        """Settle ids and messages, and number the distinct tests that share a name."""
        last_occurrence: dict[str | tuple[str, str], int] = {}
        cases = self.cases
        for attempts in tests:
            if not attempts:
                continue
            raw_name, variant = attempts[0].test_id, attempts[0].variant
            test_id = normalise(raw_name)
            test = (test_id, variant) if variant else test_id
            occurrence = last_occurrence[test] = last_occurrence.get(test, -1) + 1
            for case in attempts:
                if occurrence:
                    case.occurrence += occurrence
                if case.message:
                    case.message = short_message(case.message)
                if test_id != raw_name:
                    case.test_id, case.raw_name = test_id, short_message(raw_name)
            cases += attempts
            if len(cases) > limits.ATTEMPTS:
                raise limits.PastLimit(limits.ATTEMPTS, "attempts")
