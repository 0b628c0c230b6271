"""What every format is read into."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from flakypipe.model.identity import are_normal, normalise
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

    def set_tests(self, tests: Iterable[Attempts]) -> None:
        """Take the cases, and settle their ids and messages."""
        listed, limit = [], limits.ATTEMPTS
        cases = self.cases = []
        for attempts in filter(None, tests):
            listed.append(attempts)
            cases += attempts
            if len(cases) > limit:
                raise limits.PastLimit(limit, "attempts")
        names = [attempts[0].test_id for attempts in listed]
        if len(set(names)) < len(names) or not are_normal(names):
            _settle_ids(listed)
        for case in cases:
            if case.message:
                case.message = short_message(case.message)


def _settle_ids(tests: list[Attempts]) -> None:
    """Normalise ids, and number the distinct tests that then share one."""
    seen: Counter[tuple[str, str]] = Counter()
    for attempts in tests:
        raw_name, variant = attempts[0].test_id, attempts[0].variant
        test_id = normalise(raw_name)
        for case in attempts:
            case.occurrence += seen[test_id, variant]
            if test_id != raw_name:
                case.test_id, case.raw_name = test_id, short_message(raw_name)
        seen[test_id, variant] += 1
