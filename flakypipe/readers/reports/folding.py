"""Fold the reports of one run into one verdict per test, as the pipeline would."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from flakypipe.core.infrastructure import MAY_BE_INFRASTRUCTURE, is_infrastructure
from flakypipe.core.outcomes import NO_FAILURE, PASSING, Outcome, fold, fold_same_named
from flakypipe.readers.reports.report import Case, Report
from flakypipe.readers.reports.retries import reconciled


@dataclass(frozen=True)
class FoldedTest:
    test_id: str
    variant: str
    verdict: Outcome
    # The attempts have aliases and infrastructure patterns applied.
    attempts: tuple[Case, ...]
    runner: str
    # The run's variant leaves out the part that the report adds. Older results may be stored under it.
    run_variant: str = ""

    @property
    def is_collision(self) -> bool:
        """Say whether several distinct tests or configurations ran under this name."""
        return len({attempt.occurrence for attempt in self.attempts if attempt.outcome is not Outcome.SKIPPED}) > 1

    @property
    def failure(self) -> Outcome | None:
        """Return how the test failed, unless a retry passed. A repeated test can be FLAKY and still fail."""
        failures = []
        for attempts in _by_occurrence(self.attempts):
            has_passed_since = False
            for attempt in reversed(attempts):
                has_passed_since |= attempt.outcome in PASSING
                if attempt.outcome not in NO_FAILURE and (attempt.is_final or not has_passed_since):
                    failures.append(attempt.outcome)
        return fold(failures) if failures else None

    @property
    def is_cached(self) -> bool:
        return self.attempts[0].is_cached

    @property
    def messages(self) -> list[str]:
        texts = (text for attempt in self.attempts for text in (attempt.message, *attempt.further_messages))
        return list(dict.fromkeys(filter(None, texts)))

    @property
    def file(self) -> str:
        return next((attempt.file for attempt in self.attempts if attempt.file), "")

    @property
    def duration_s(self) -> float | None:
        known = [attempt.duration_s for attempt in self.attempts if attempt.duration_s is not None]
        return round(sum(known), 6) if known else None


def fold_reports(
    reports: Iterable[Report],
    aliases: Mapping[str, str] | None = None,
    infrastructure_patterns: Sequence[str] = (),
    only: Callable[[Case], bool] | None = None,
) -> list[FoldedTest]:
    """Fold all the reports of a run, and list the tests in order of first appearance.

    `only` saves work by keeping just the tests with an attempt that it accepts. Never filter the cases beforehand:
    whether one is a retry can depend on the other tests.
    """
    attempts: dict[tuple[str, str], list[Case]] = defaultdict(list)
    runners: dict[tuple[str, str], str] = {}
    # Aliases come first: an old name and a new one in one run are two tests.
    run = reconciled(_renamed(report, aliases) if aliases else report for report in reports)
    wanted = {case.test_id for _, cases in run for case in cases if only is None or only(case)}
    for report, cases in run:
        for reported in (case for case in cases if case.test_id in wanted):
            case = _interpreted(reported, infrastructure_patterns)
            attempts[case.test_id, case.variant].append(case)
            runners[case.test_id, case.variant] = report.runner
    tests = []
    for test, cases in attempts.items():
        # A real run replaces a cached pass. A cached failure stays, as it may be from another configuration.
        ran = [case for case in cases if not case.is_cached or case.outcome not in NO_FAILURE] or cases
        verdict = fold_same_named([case.outcome for case in same] for same in _by_occurrence(ran))
        tests.append(FoldedTest(*test, verdict, tuple(ran), runners[test]))
    return tests


def _renamed(report: Report, aliases: Mapping[str, str]) -> Report:
    """Apply the aliases. A renamed test gets an unused occurrence, so it is no retry of one with the new name."""
    occurrences: dict[tuple[str, int], int] = {}

    def renamed(case: Case) -> Case:
        unused = occurrences.setdefault((case.test_id, case.occurrence), len(report.cases) + len(occurrences))
        return replace(case, test_id=aliases[case.test_id], occurrence=unused)

    return replace(report, cases=[renamed(case) if case.test_id in aliases else case for case in report.cases])


def _interpreted(case: Case, patterns: Sequence[str]) -> Case:
    is_environment = case.outcome in MAY_BE_INFRASTRUCTURE and is_infrastructure(case.message, patterns)
    return replace(case, outcome=Outcome.INTERNAL_ERROR) if is_environment else case


def _by_occurrence(attempts: Iterable[Case]) -> list[list[Case]]:
    tests: dict[int, list[Case]] = defaultdict(list)
    for attempt in attempts:
        tests[attempt.occurrence].append(attempt)
    return list(tests.values())
