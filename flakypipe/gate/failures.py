"""The failures in a run's reports, under the names that the tables use."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from flakypipe.config import Settings
from flakypipe.model.outcomes import Outcome
from flakypipe.readers.reports import Report
from flakypipe.readers.reports.folding import FoldedTest, fold_reports

PASSING = (Outcome.PASSED, Outcome.FLAKY)
NO_FAILURE = (*PASSING, Outcome.SKIPPED)


def troubled_ids(reports: Sequence[Report], settings: Settings) -> set[str]:
    quiet = {Outcome.PASSED, Outcome.SKIPPED}
    ids = {case.test_id for report in reports for case in report.cases if case.outcome not in quiet}
    return {settings.aliases.get(test_id, test_id) for test_id in ids}


def fold_only(
    reports: Sequence[Report], test_ids: Collection[str], variant: str, settings: Settings
) -> list[FoldedTest]:
    """Nearly every test just passes, and folding those would be most of the work."""
    names = {*test_ids, *(old for old, new in settings.aliases.items() if new in test_ids)}
    parts = [replace(report, cases=[case for case in report.cases if case.test_id in names]) for report in reports]
    tests = fold_reports(parts, settings.aliases, settings.infrastructure_patterns)
    return [replace(test, variant="/".join(dict.fromkeys(filter(None, (variant, test.variant))))) for test in tests]
