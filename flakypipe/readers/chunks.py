"""Define the chunks that reading an object yields, so that a large table is never in memory whole."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from flakypipe.core.run import RunMetadata
from flakypipe.readers.content import Content
from flakypipe.readers.reports import Report
from flakypipe.readers.reports.rows import new_attempts, rows_of
from flakypipe.readers.uploads.manifest import Lineage
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import RESULTS


@dataclass(frozen=True)
class SourceObject:
    key: str
    modified_at: datetime
    local_copy: Path

    @cached_property
    def content(self) -> Content:
        return Content.of(self.local_copy)


@dataclass(frozen=True)
class Rows:
    """This chunk holds valid rows of one input table. A test's attempts come in the order that they ran."""

    table: Table
    rows: pa.Table


@dataclass(frozen=True)
class Rejection:
    """A rejection names an unread row or, with no `row`, a part of the object, such as a truncated report's end."""

    reason: str
    row: int | None = None
    rows_lost: int = 1


@dataclass(frozen=True)
class Provenance:
    """This chunk holds an upload's time and the identity of its repository."""

    uploaded_at: datetime | None
    lineage: Lineage | None


@dataclass(frozen=True)
class Tally:
    """A tally is the last chunk of every object."""

    # Objects with the same content and run metadata, gzipped or not, share a fingerprint. Later ones are duplicates.
    fingerprint: str
    # Rows are counted during parsing, separately from kept and lost rows, so that the audit can reconcile the three.
    rows_read: int


Chunk = Rows | Rejection | Provenance | Tally


_BATCH_CASES = 100_000


def report_chunks(reports: Iterable[Report], run: RunMetadata) -> Generator[Rows | Rejection, None, int]:
    """Yield the chunks and return the number of rows read. A damaged report's unknown loss counts as one row."""
    # Whether a case is a retry depends on the other reports, so all are read before any row is made.
    listed = list(reports)
    problems = [f"{report.name}: {report.problem}" for report in listed if report.problem]
    yield from map(Rejection, problems)
    attempts = new_attempts(listed, run)
    for start in range(0, len(attempts), _BATCH_CASES):
        yield Rows(RESULTS, rows_of(attempts[start : start + _BATCH_CASES], run))
    return len(attempts) + len(problems)
