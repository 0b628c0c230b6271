"""Test reports as the pieces of an object."""

from collections.abc import Generator, Iterable

from flakypipe.core.run import RunMetadata
from flakypipe.readers.pieces import Rejection, Rows
from flakypipe.readers.reports import Report
from flakypipe.readers.reports.rows import new_attempts, rows_of
from flakypipe.tables.inputs import RESULTS

_BATCH_CASES = 100_000


def report_pieces(reports: Iterable[Report], run: RunMetadata) -> Generator[Rows | Rejection, None, int]:
    """Returns the number of rows read. What is lost of a damaged report cannot be counted, and stands as one row."""
    # Whether a case is a retry depends on the other reports, so all are read before any row is made.
    listed = list(reports)
    problems = [f"{report.name}: {report.problem}" for report in listed if report.problem]
    yield from map(Rejection, problems)
    attempts = new_attempts(listed, run)
    for start in range(0, len(attempts), _BATCH_CASES):
        yield Rows(RESULTS, rows_of(attempts[start : start + _BATCH_CASES], run))
    return len(attempts) + len(problems)
