"""One verdict per test from the reports of one run, as the pipeline would give it, with no Spark."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from flakypipe.errors import ConfigError
from flakypipe.model.outcomes import CONTRADICT_A_PASS, Outcome, fold
from flakypipe.model.privacy import mask_addresses
from flakypipe.readers.reports.report import Case, Report

_MAY_BE_INFRASTRUCTURE = (Outcome.FAILED, Outcome.FAILED_TO_BUILD, Outcome.ABORTED_BY_TOOL)


@dataclass(frozen=True)
class FoldedTest:
    test_id: str
    variant: str
    verdict: Outcome
    # With aliases and infrastructure patterns applied, and addresses in messages masked.
    attempts: tuple[Case, ...]
    runner: str

    @property
    def is_collision(self) -> bool:
        """Several distinct tests have this name."""
        return len({attempt.occurrence for attempt in self.attempts}) > 1

    @property
    def is_cached(self) -> bool:
        return self.attempts[0].is_cached

    @property
    def messages(self) -> list[str]:
        return list(dict.fromkeys(attempt.message for attempt in self.attempts if attempt.message))

    @property
    def file(self) -> str:
        return next((attempt.file for attempt in self.attempts if attempt.file), "")

    @property
    def duration_s(self) -> float | None:
        known = [attempt.duration_s for attempt in self.attempts if attempt.duration_s is not None]
        return round(sum(known), 6) if known else None


def fold_reports(
    reports: Iterable[Report], aliases: Mapping[str, str] | None = None, infrastructure_patterns: Iterable[str] = ()
) -> list[FoldedTest]:
    """Tests in order of first appearance. Attempts fold across the reports."""
    patterns = [_compiled(pattern) for pattern in infrastructure_patterns]
    attempts: dict[tuple[str, str], list[Case]] = defaultdict(list)
    runners: dict[tuple[str, str], str] = {}
    for report, cases in reconciled(reports):
        for reported in cases:
            case = _interpreted(reported, aliases or {}, patterns)
            attempts[case.test_id, case.variant].append(case)
            runners[case.test_id, case.variant] = report.runner
    tests = []
    for test, cases in attempts.items():
        ran = [case for case in cases if not case.is_cached] or cases
        tests.append(FoldedTest(*test, _verdict(ran), tuple(ran), runners[test]))
    return tests


def reconciled(reports: Iterable[Report]) -> Iterator[tuple[Report, list[Case]]]:
    """Each report with its cases. A pass in XML yields to the runner's own record: it may have timed out afterwards."""
    reports = list(reports)
    recorded: dict[str, list[Outcome]] = defaultdict(list)
    for report in reports:
        for case in report.cases if report.is_authoritative else ():
            recorded[case.test_id].append(case.outcome)
    verdicts = {test_id: fold(outcomes) for test_id, outcomes in recorded.items()}
    failures = {test_id: verdict for test_id, verdict in verdicts.items() if verdict in CONTRADICT_A_PASS}
    for report in reports:
        yield report, [_outranked(case, failures) for case in report.cases] if failures else report.cases


def _outranked(case: Case, failures: Mapping[str, Outcome]) -> Case:
    is_outranked = case.outcome is Outcome.PASSED and case.test_id in failures
    return replace(case, outcome=failures[case.test_id]) if is_outranked else case


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ConfigError(f"Setting infrastructure_patterns: {pattern!r} is no regular expression ({error}).") from None


def _interpreted(case: Case, aliases: Mapping[str, str], patterns: list[re.Pattern[str]]) -> Case:
    if not case.message and case.test_id not in aliases:
        return case
    message = mask_addresses(case.message)
    is_infrastructure = case.outcome in _MAY_BE_INFRASTRUCTURE and any(pattern.search(message) for pattern in patterns)
    outcome = Outcome.INTERNAL_ERROR if is_infrastructure else case.outcome
    return replace(case, test_id=aliases.get(case.test_id, case.test_id), outcome=outcome, message=message)


def _verdict(attempts: list[Case]) -> Outcome:
    outcomes: dict[int, list[Outcome]] = defaultdict(list)
    for attempt in attempts:
        outcomes[attempt.occurrence].append(attempt.outcome)
    verdicts = [fold(of_one_test) for of_one_test in outcomes.values()]
    # A namesake's pass is no retry, so it cannot excuse a failure.
    return fold([verdict for verdict in verdicts if verdict in CONTRADICT_A_PASS] or verdicts)
