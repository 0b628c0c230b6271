"""Order the commits, and fold the results that are new into verdicts."""

import logging
import math
import operator
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.packages import Shard, make_shards
from flakypipe.core.privacy import MASKING_VERSION
from flakypipe.core.text import counted
from flakypipe.history.new_variants import find_new_variants, first_and_last_seen
from flakypipe.history.ordering import visible_batches
from flakypipe.history.summaries import FoldSettings
from flakypipe.history.updating import SUMMARIES, Blocks, to_frame
from flakypipe.pipeline.checkpoints import Checkpoints
from flakypipe.pipeline.context import Context
from flakypipe.tables.declaration import TEST
from flakypipe.tables.store import FIRST_AND_LAST_SEEN, NEW_VARIANTS, READ_RESULTS, SEEN_BATCHES
from flakypipe.warehouse import Draft, Snapshot
from flakypipe.warehouse.counted import counted_batches, counted_commits
from flakypipe.warehouse.files import projected, read_batches

log = logging.getLogger("flakypipe")


def update_new_variants(context: Context, batches: pd.DataFrame) -> pa.Table:
    draft, base = context.draft, context.base
    of_reports = batches.loc[batches["is_history"] & batches["is_report"], ["batch_id", "commit", "file"]]
    covered = base.read(SEEN_BATCHES)
    is_covered = of_reports.set_index(SEEN_BATCHES.names).index.isin(
        list(zip(*covered.to_pydict().values(), strict=True))
    )
    is_same_version = bool(Checkpoints(context, "variants").restore([], {"all": None}))
    # If a batch that was read no longer counts, all are read again.
    holds = is_same_version and is_covered.sum() == len(covered)
    draft.put(SEEN_BATCHES, _to_arrow(of_reports))
    for table in (FIRST_AND_LAST_SEEN, NEW_VARIANTS):
        draft.set_files(table, base.files(table) if holds else [])
    if len(unread := of_reports[~is_covered] if holds else of_reports):
        context.run(
            [
                (partial(_note_first_and_last, str(key), _to_arrow(rows)), Shard())
                for key, rows in unread.groupby("file")
            ]
        )
        seen = draft.only([FIRST_AND_LAST_SEEN])
        for table in (FIRST_AND_LAST_SEEN, NEW_VARIANTS):
            draft.set_files(table, [])
        shards = make_shards(math.ceil(seen.count(FIRST_AND_LAST_SEEN) / context.settings.tests_per_task))
        context.run([(partial(_find_new_variants, seen.of_shard(shard)), shard) for shard in shards])
    return draft.read(NEW_VARIANTS).sort_by([(name, "ascending") for name in NEW_VARIANTS.names])


def _to_arrow(batches: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(batches[SEEN_BATCHES.names], SEEN_BATCHES.schema, preserve_index=False)


def _note_first_and_last(key: str, batches: pa.Table, draft: Draft) -> None:
    schema = projected(READ_RESULTS, ["batch_id", *TEST, "timestamp"])
    rows = pa.Table.from_batches(read_batches(draft.store, key, schema), schema)
    commit = batches["commit"].take(pc.index_in(rows["batch_id"], batches["batch_id"]))
    seen = pa.table([*rows.select(TEST).columns, *[rows["timestamp"], commit] * 2], schema=FIRST_AND_LAST_SEEN.schema)
    draft.add(FIRST_AND_LAST_SEEN, first_and_last_seen(seen.drop_null()))


def _find_new_variants(seen: Snapshot, draft: Draft) -> None:
    ends = first_and_last_seen(seen.read(FIRST_AND_LAST_SEEN))
    draft.add(FIRST_AND_LAST_SEEN, ends)
    draft.add(NEW_VARIANTS, find_new_variants(ends))


def fold_new_results(context: Context) -> None:
    draft, settings = context.draft, context.settings
    as_of = draft.release.as_of
    commits = to_frame(counted_commits(draft))
    batches = visible_batches(to_frame(counted_batches(draft, READ_RESULTS)), commits, settings.main_branch, as_of)
    if len(batches) and not batches["is_history"].any():
        busiest = batches.groupby("branch")["rows"].sum().idxmax()
        draft.note(f"No result is on branch {settings.main_branch}. If {busiest} is the main line, set main_branch.")
    fold_settings = FoldSettings(settings.aliases, settings.infrastructure_patterns, settings.publish_messages)
    checkpoints, new_variants = Checkpoints(context, "fold"), update_new_variants(context, batches).to_pylist()
    given = (
        MASKING_VERSION,
        sorted(fold_settings.aliases.items()),
        fold_settings.patterns,
        fold_settings.has_messages,
        new_variants,
    )
    # A release record can lack the cache keys, and then it does not say what each file holds either.
    base = context.base if checkpoints.earlier_keys else context.base.only(())
    blocks = Blocks(draft, base, batches, commits, checkpoints.key(given))
    kept = checkpoints.restore(SUMMARIES, {name: name for name in blocks.partitions})
    tasks, results = blocks.folding(kept, fold_settings)
    log.info("%-9s %s to fold", "classify", counted(results, "result"))
    for written in context.map(operator.call, [*tasks, *blocks.purging(kept)]):
        for table, files in written.items():
            draft.set_files(table, [*draft.files(table), *files])
    blocks.compact()
