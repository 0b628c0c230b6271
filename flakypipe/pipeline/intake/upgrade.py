"""Bring what an earlier flakypipe stored up to date: the ledger's and the index's newer columns, and the masks."""

from dataclasses import replace
from datetime import datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.privacy import MASKING_VERSION
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.intake.buffers import masked
from flakypipe.storage import Store
from flakypipe.tables.declaration import Table
from flakypipe.tables.store import BATCHED_TABLES, BATCHES, LEDGER, READ_RESULTS, SPARES, UNREAD_OBJECTS
from flakypipe.warehouse.files import projected, read_batches
from flakypipe.warehouse.release import DataFile


def fill_new_columns(context: Context) -> None:
    """Fill in `is_report` and `received_at` where they are missing.

    A report's rows show when its object arrived, if the upload dated them. For other objects, any later time will do.
    """
    draft = context.draft
    ledger = draft.read(LEDGER)
    if not ledger["received_at"].null_count:
        return
    batches = draft.read(BATCHES).to_pylist()
    found = context.map(partial(_report_batches, draft.store), draft.files(READ_RESULTS))
    of_reports = {batch_id: time for of_file in found for batch_id, time in of_file.items()}
    received = {row["read_id"]: time for row in batches if (time := of_reports.get(row["batch_id"]))}
    rows = [row | {"is_report": row["batch_id"] in of_reports} for row in batches]
    draft.put(BATCHES, rows)
    rows = [
        row | {"received_at": row["received_at"] or received.get(row["read_id"], row["read_at"])}
        for row in ledger.to_pylist()
    ]
    draft.put(LEDGER, rows)


def mask_again(context: Context) -> set[DataFile]:
    """Mask the index and the commits again, and return the other files that hold text to mask, for compaction."""
    draft = context.draft
    if draft.release.masking == MASKING_VERSION:
        return set()
    draft.release.masking = MASKING_VERSION
    earlier = [(table, file) for table in BATCHED_TABLES for file in draft.files(table)]
    earlier = [(table, file) for table, file in earlier if file.written_by != draft.release.release_id]
    for table in (*SPARES, UNREAD_OBJECTS) if context.base.count(LEDGER) else ():
        draft.put(table, masked(table, draft.read(table)))
    needs = context.map(partial(_needs_masking, draft.store), earlier)
    return {file for (_, file), is_needed in zip(earlier, needs, strict=True) if is_needed}


def _report_batches(store: Store, file: DataFile) -> dict[int, datetime | None]:
    found: dict[int, datetime | None] = {}
    for rows in read_batches(store, file.key, projected(READ_RESULTS, ["batch_id", "time_source", "timestamp"])):
        of_reports = pa.table(rows).filter(pc.field("time_source") != "")
        for row in of_reports.group_by(["batch_id", "time_source"]).aggregate([("timestamp", "min")]).to_pylist():
            time = row["timestamp_min"] if row["time_source"] == "upload" else None
            found[row["batch_id"]] = found.get(row["batch_id"]) or time
    return found


def _needs_masking(store: Store, stored: tuple[Table, DataFile]) -> bool:
    table, file = stored
    text = replace(table, columns=tuple(column for column in table.columns if column.is_free_text))
    parts = map(pa.table, read_batches(store, file.key, text.schema)) if text.columns else ()
    return any(masked(text, rows) != rows for rows in parts)
