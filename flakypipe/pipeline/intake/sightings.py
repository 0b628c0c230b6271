"""Keep up when each test of the history's reports first and last ran, to find the variants that carry another on."""

from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.history.heirs import find_heirs, merged_sightings
from flakypipe.pipeline.context import Context
from flakypipe.storage import Store
from flakypipe.tables.declaration import TEST
from flakypipe.tables.store import HEIRS, READ_RESULTS, SIGHTED_BATCHES, SIGHTINGS
from flakypipe.warehouse.files import projected, read_batches


def update_heirs(context: Context, batches: pd.DataFrame) -> pa.Table:
    draft, base = context.draft, context.base
    of_reports = batches.loc[batches["is_history"] & batches["is_report"], ["batch_id", "commit", "file"]]
    covered = base.read(SIGHTED_BATCHES)
    is_covered = of_reports.set_index(SIGHTED_BATCHES.names).index.isin(
        list(zip(*covered.to_pydict().values(), strict=True))
    )
    parts = [SIGHTINGS.schema.empty_table()]
    if is_covered.sum() == len(covered):  # Otherwise some no longer count, and all are read again.
        parts.append(base.read(SIGHTINGS))
        unread = of_reports[~is_covered]
    else:
        unread = of_reports
    files = [(str(key), _to_arrow(rows)) for key, rows in unread.groupby("file")]
    sightings = merged_sightings(pa.concat_tables([*parts, *context.map(partial(_sight, draft.store), files)]))
    heirs = find_heirs(sightings)
    for table, rows in ((SIGHTINGS, sightings), (SIGHTED_BATCHES, _to_arrow(of_reports)), (HEIRS, heirs)):
        draft.put(table, rows)
    return heirs


def _to_arrow(batches: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(batches[SIGHTED_BATCHES.names], SIGHTED_BATCHES.schema, preserve_index=False)


def _sight(store: Store, file: tuple[str, pa.Table]) -> pa.Table:
    key, batches = file
    schema = projected(READ_RESULTS, ["batch_id", *TEST, "timestamp"])
    rows = pa.Table.from_batches(read_batches(store, key, schema), schema)
    commit = batches["commit"].take(pc.index_in(rows["batch_id"], batches["batch_id"]))
    seen = pa.table([*rows.select(TEST).columns, *[rows["timestamp"], commit] * 2], schema=SIGHTINGS.schema)
    return merged_sightings(seen.drop_null())
