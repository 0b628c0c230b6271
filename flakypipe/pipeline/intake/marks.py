"""The marks that a run sees."""

from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.marks import Mark
from flakypipe.pipeline.intake.consolidate import counted_rows
from flakypipe.tables.marks import MARKS
from flakypipe.tables.store import READ_MARKS, READ_RESULTS
from flakypipe.warehouse import Draft
from flakypipe.warehouse.counted import counted_batches


def keep_marks(draft: Draft, settings: Settings) -> None:
    """Those up to the end of its day. If no result is later, all: a mark must not wait for the next commit."""
    release = draft.release
    marks = [Mark(**row) for rows in counted_rows(draft, READ_MARKS, MARKS) for row in rows.to_pylist()]
    is_later = (pc.field("day") > release.as_of) & (pc.field("first_at") <= release.created_at)
    if marks and len(counted_batches(draft, READ_RESULTS).filter(is_later)):
        marks = [mark for mark in marks if mark.marked_at.date() <= release.as_of]
    rows = [asdict(mark) for mark in dict.fromkeys(mark.renamed(settings.aliases) for mark in marks)]
    draft.put(MARKS, pa.Table.from_pylist(rows, MARKS.schema))
