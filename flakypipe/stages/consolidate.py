"""Reduce what was read besides results to the rows that count: changed files, authors and rejected inputs."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from flakypipe.stages.context import Context
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import AUTHORS, READ_CHANGES, READ_REJECTIONS
from flakypipe.warehouse.counted import counted_batches, counted_commits
from flakypipe.warehouse.frames import to_frame


def consolidate(context: Context) -> None:
    _keep_authors(context)
    _derive(context, READ_CHANGES, CHANGES, unique_by=CHANGES.names)
    _derive(context, READ_REJECTIONS, REJECTED_INPUTS)


def _keep_authors(context: Context) -> None:
    draft, anonymizer, commits = context.draft, context.settings.anonymizer, counted_commits(context.draft)
    is_usable = pc.field("author").is_valid() & (pc.field("key_id") == (anonymizer.key_id if anonymizer else ""))
    authors = commits.filter(is_usable).group_by("commit").aggregate([("author", "min")])
    draft.put(AUTHORS, authors.rename_columns({"author_min": "author"}))
    if anonymizer is None and len(commits):
        draft.note("Authors are left out, because FLAKYPIPE_ANONYMIZATION_KEY is not set.")
    elif anonymizer and len(commits.filter(pc.field("key_id") != anonymizer.key_id)):
        draft.note("Some authors were pseudonymized with another key and are left out.")


def _derive(context: Context, stored: Table, derived: Table, unique_by: Sequence[str] = ()) -> None:
    draft, base = context.draft, context.base
    batch_ids = _batch_ids(counted_batches(draft, stored))
    if not len(batch_ids):
        draft.set_files(derived, [])
    elif batch_ids == _batch_ids(counted_batches(base, stored)) and base.has(derived):
        draft.set_files(derived, base.files(derived))
    else:
        frames = context.frames()
        rows: DataFrame = frames.read(stored).join(
            F.broadcast(to_frame(frames.spark, batch_ids)), "batch_id", "left_semi"
        )
        frames.write(derived, rows.dropDuplicates(list(unique_by)) if unique_by else rows)


def _batch_ids(batches: pa.Table) -> pa.Table:
    return batches.select(["batch_id"]).sort_by("batch_id")
