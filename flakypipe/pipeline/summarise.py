"""Order the commits, and fold the results that are new into verdicts."""

import logging
import operator
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.text import counted
from flakypipe.history.heirs import find_heirs, merged_sightings
from flakypipe.history.ordering import visible_batches
from flakypipe.history.summaries import Meaning
from flakypipe.history.updating import plan_update, to_frame
from flakypipe.pipeline.context import Context
from flakypipe.storage import Store
from flakypipe.tables.declaration import TEST
from flakypipe.tables.store import HEIRS, READ_RESULTS, SIGHTED_BATCHES, SIGHTINGS
from flakypipe.warehouse.counted import counted_batches, counted_commits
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


log = logging.getLogger("flakypipe")


def summarise(context: Context) -> None:
    draft, settings = context.draft, context.settings
    as_of = draft.release.as_of
    commits = to_frame(counted_commits(draft))
    batches = visible_batches(to_frame(counted_batches(draft, READ_RESULTS)), commits, settings.main_branch, as_of)
    if len(batches) and not batches["is_history"].any():
        busiest = batches.groupby("branch")["rows"].sum().idxmax()
        draft.note(f"No result is on branch {settings.main_branch}. If {busiest} is the main line, set main_branch.")
    meaning = Meaning(settings.aliases, settings.infrastructure_patterns, settings.publish_messages)
    update = plan_update(context.base, draft, batches, commits, update_heirs(context, batches), meaning)
    log.info("%-9s %s to fold", "classify", counted(update.results_to_fold, "result"))
    written = context.map(operator.call, update.tasks)
    for table, kept in update.kept.items():
        draft.set_files(table, [*kept, *(file for files in written for file in files.get(table, ()))])
