"""Test reports as the pieces of an object."""

from collections.abc import Generator, Iterable

from flakypipe.model.run import RunMetadata
from flakypipe.readers.pieces import Rejection, Rows
from flakypipe.readers.reports import Report, result_rows
from flakypipe.tables.inputs import RESULTS

_BATCH_CASES = 100_000


def report_pieces(reports: Iterable[Report], run: RunMetadata) -> Generator[Rows | Rejection, None, int]:
    """Returns the number of rows read. What is lost of a damaged report cannot be counted, and stands as one row."""
    waiting: list[Report] = []
    cases = cases_sent = problems = 0
    for report in reports:
        if report.problem:
            problems += 1
            yield Rejection(f"{report.name}: {report.problem}")
        waiting.append(report)
        cases += sum(not case.is_cached for case in report.cases)
        if cases - cases_sent >= _BATCH_CASES:
            yield Rows(RESULTS, result_rows(waiting, run))
            waiting, cases_sent = [], cases
    if cases > cases_sent:
        yield Rows(RESULTS, result_rows(waiting, run))
    return cases + problems
