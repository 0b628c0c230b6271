"""Run the model judge: one task for each shard of the tests, in each batch of months that is new or has changed.

A shard is a sample of whole packages, large enough to learn the model from and to show an outage. Blame needs all
shards, since one commit can break tests in each, so their real failures are then blamed together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config.night import RuleSettings
from flakypipe.core.packages import Shard
from flakypipe.history.arrays import Array
from flakypipe.history.names import Names
from flakypipe.history.timeline import Timeline
from flakypipe.judge import RealFailures
from flakypipe.judge.blame import BreakRates, Culprits, find_culprits
from flakypipe.judge.changes import Changes
from flakypipe.judge.cohorts import assign_windows
from flakypipe.judge.episodes import Bounds
from flakypipe.judge.hierarchy import relate
from flakypipe.judge.history import Codebase
from flakypipe.judge.priors import PRIORS
from flakypipe.pipeline.checkpoints import Checkpoints
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.judging.batches import Batch, batches_of
from flakypipe.pipeline.judging.loading import assemble, codebase_of
from flakypipe.pipeline.judging.scorecard import trial_of
from flakypipe.pipeline.judging.storing import judge_verdicts, named_breakages
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import JUDGED_SUSPECTS, JUDGED_TRIALS, JUDGED_VERDICTS
from flakypipe.warehouse import Draft
from flakypipe.warehouse.release import DataFile


@dataclass(frozen=True)
class ShardVerdicts:
    shard: Shard
    # The files hold the shard's rows of `judged_verdicts`, with the culprits that it would name alone.
    files: list[DataFile]
    real: RealFailures | None


def judge_by_model(context: Context) -> dict[str, str]:
    """Judge the new and changed batches, and return every batch's cache key by its first month."""
    history, checkpoints = Timeline.of(context.draft), Checkpoints(context, "judge")
    batches = batches_of(context.draft, context.settings)
    tables = JUDGED_VERDICTS, JUDGED_SUSPECTS, JUDGED_TRIALS
    kept = checkpoints.restore(tables, {batch.month: batch.fingerprint for batch in batches})

    new = [(batch, context.shards_of(history.only(batch.seen))) for batch in batches if batch.month not in kept]
    judge = partial(_judge, rules=context.settings.only(RuleSettings))
    found = iter(context.run([(partial(judge, batch=batch), shard) for batch, shards in new for shard in shards]))
    of_batches = [(batch, list(filter(None, islice(found, len(shards))))) for batch, shards in new]
    context.run([(partial(blame_together, batch=batch, shards=each), Shard()) for batch, each in of_batches if each])
    return checkpoints.keys


def _judge(draft: Draft, batch: Batch, rules: RuleSettings) -> ShardVerdicts | None:
    """Judge a shard's batch. With several shards, the verdicts wait outside the draft for `blame_together`."""
    history, partitions = assemble(draft, batch), (batch.month,)
    verdicts, suspects, real = judge_verdicts(history, batch.judged)
    draft.add(JUDGED_TRIALS, trial_of(history, batch.judged, rules), partitions)
    if draft.shard:
        return ShardVerdicts(draft.shard, draft.writer.write(JUDGED_VERDICTS, [verdicts]), real)
    draft.add(JUDGED_VERDICTS, verdicts, partitions)
    draft.add(JUDGED_SUSPECTS, suspects, partitions)
    return None


def blame_together(draft: Draft, batch: Batch, shards: Sequence[ShardVerdicts]) -> None:
    partitions, blamed = (batch.month,), None
    if found := [each.real for each in shards if each.real and len(each.real.rows)]:
        real = pd.concat(each.rows for each in found).sort_values([*TEST, "first"], ignore_index=True)
        codebase = codebase_of(draft, batch, real.drop_duplicates(list(TEST), ignore_index=True))
        culprits = culprits_of(codebase, real, [each.rates for each in found], np.zeros(len(real), bool))
        is_judged = real["first"].between(batch.judged.start, batch.judged.stop - 1).to_numpy()
        ids, suspects = named_breakages(
            codebase, codebase.commits["commit"][batch.judged.start], culprits.culprit[is_judged], culprits.suspects
        )
        commits = codebase.commits["commit"].to_numpy()[culprits.culprit[is_judged]]
        blamed = real.loc[is_judged, [*TEST, "first"]].assign(breakage_id=ids, culprit=commits)
        draft.add(JUDGED_SUSPECTS, suspects, partitions)
    for each in shards:
        rows = draft.read(JUDGED_VERDICTS, files=each.files)
        draft.of_shard(each.shard).add(
            JUDGED_VERDICTS, rows if blamed is None else _with_blame(rows, blamed), partitions
        )


def culprits_of(codebase: Codebase, real: pd.DataFrame, rates: list[BreakRates], is_outside: Array) -> Culprits:
    real = real.assign(test=Names(pa.table(real[list(TEST)])).of_rows)
    bounds = Bounds(**{field.name: real[field.name].to_numpy() for field in fields(Bounds)})
    hierarchy = relate(codebase.tests, Changes(codebase).of_code)
    per_commit, per_touch = (np.mean(each, axis=0) for each in zip(*rates, strict=True))
    window, everything = assign_windows(bounds, hierarchy, PRIORS.reach), np.ones(len(real), bool)
    mean = BreakRates(per_commit, per_touch)
    return find_culprits(codebase, bounds, hierarchy, window, mean, everything, is_outside, PRIORS.blame)


def _with_blame(verdicts: pa.Table, blamed: pd.DataFrame) -> pa.Table:
    """Replace the `breakage_id` and `culprit` of each verdict that opens a breakage."""
    opens = verdicts["breakage_id"].is_valid()
    keys = verdicts.filter(opens).select([*TEST, "position"]).to_pandas()
    found = keys.merge(
        blamed.astype(dict.fromkeys(TEST, object)), "left", left_on=list(keys), right_on=[*TEST, "first"]
    )
    for name in ("breakage_id", "culprit"):
        column = pc.replace_with_mask(
            verdicts[name].combine_chunks(), opens.combine_chunks(), pa.array(found[name], pa.string())
        )
        verdicts = verdicts.set_column(verdicts.column_names.index(name), name, column)
    return verdicts
