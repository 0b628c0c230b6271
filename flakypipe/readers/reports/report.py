"""Define the reports and cases that every format is read into."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from flakypipe.core.identity import are_normal, normalise
from flakypipe.core.outcomes import NO_FAILURE, Outcome
from flakypipe.core.text import counted
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.values import in_utc, seconds, short_message

CUT_SHORT = "The report is cut short; its complete cases were kept."
_MOST_ERRORS = 20
MOST_RETRIES = 100
# Earlier times come from unset clocks and fixed build epochs (1970, 1980, 2000).
EARLIEST_IN_REPORT = datetime(2001, 1, 1, tzinfo=UTC)


@dataclass(slots=True)
class Case:
    """A case is one attempt of one test."""

    test_id: str
    outcome: Outcome
    duration_s: float | None = None
    message: str = ""
    file: str = ""
    # The time is naive where the report names no zone.
    time: datetime | None = None
    variant: str = ""
    # The occurrence is 1, 2, ... for further distinct tests, or configurations, that have the same name.
    occurrence: int = 0
    raw_name: str = ""
    # A cached result shows the test's state, but is not a new run.
    is_cached: bool = False
    # Further messages come from the attempt's other failures, in subtests, soft assertions or teardown.
    further_messages: tuple[str, ...] = ()
    # A final failure fails the run even if the test also passed: the runner was repeating the test, not retrying it.
    is_final: bool = False
    # Id parts are set where the runner's JUnit report may spell the id differently. The JUnit id contains each part.
    id_parts: tuple[str, ...] = ()


# A reader yields one list per test, in the order the attempts ran. That separates retries from other tests.
Attempts = list[Case]


@dataclass
class Report:
    name: str
    runner: str = ""
    # A test's attempts come in the order they ran.
    cases: list[Case] = field(default_factory=list)
    # The problem says why the report is partial or unreadable.
    problem: str | None = None
    notices: list[str] = field(default_factory=list)
    # An authoritative report is the runner's own record of each test's end. It overrides the XML that the tests wrote.
    is_authoritative: bool = False
    # Errors are what the report says went wrong outside its cases. Each fails the gate.
    errors: list[str] = field(default_factory=list)
    # The doubt says why this report may hide a problem, beyond the limits of every report from its runner.
    doubt: str = ""
    # This flag is set if the format can hold errors outside any test, which the runner's other formats cannot.
    shows_errors: bool = False
    format: str = ""
    # The origin names the binary and the machine, if known. A later report of the same origin is a retry.
    origin: str = ""
    # The run's start time is set if the report gives it, and is naive where the report names no zone.
    started: datetime | None = None

    def note(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def add_error(self, where: str, message: str = "") -> None:
        first_line = short_message(message).partition("\n")[0]
        error = f"{short_message(where)}: {first_line}" if first_line else f"{short_message(where)}."
        if error not in self.errors and len(self.errors) < _MOST_ERRORS:
            self.errors.append(error)

    def check_count(self, where: str, stated: Iterable[object], shown: int) -> None:
        """Add an error if a header counts more failures than the cases show. Too few is common and harmless."""
        if (count := int(sum(seconds(number) or 0 for number in stated))) > shown:
            self.add_error(f"{where} counts {counted(count, 'failure')}, and its cases show {shown:,}")

    def mark_partial(self, problem: str = CUT_SHORT) -> None:
        self.problem = self.problem or problem

    def set_tests(self, tests: Iterable[Attempts]) -> None:
        """Store the tests' cases, normalise their ids and shorten their messages."""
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
        times = filter(None, {case.time for case in cases if not case.is_cached})
        plausible = (time for time in times if in_utc(time) >= EARLIEST_IN_REPORT)
        self.started = self.started or min(plausible, key=in_utc, default=None)
        for case in cases:
            if case.message:
                case.message = short_message(case.message)
            if case.further_messages:
                case.further_messages = tuple(dict.fromkeys(map(short_message, case.further_messages)))


def with_retries(last: Case, retries: int, messages: Iterable[str] = ()) -> Attempts:
    """Put failed attempts before the last one, for formats that give only their number and perhaps their messages."""
    texts = iter(messages)
    failed = replace(last, outcome=Outcome.FAILED, duration_s=None, further_messages=()) if retries else last
    return [*(replace(failed, message=next(texts, "")) for _ in range(min(retries, MOST_RETRIES))), last]


def as_repetition(attempts: Attempts) -> Attempts:
    """Mark a failed last attempt as final, for a test that the runner repeats whatever the outcome."""
    if attempts and attempts[-1].outcome not in NO_FAILURE:
        attempts[-1].is_final = True
    return attempts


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
