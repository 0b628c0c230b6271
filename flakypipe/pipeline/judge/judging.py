"""Run the model judge: one Spark task for each batch of months that is new or has changed.

The model weighs a batch's tests against each other, so a task needs all of them. It reads their summaries straight from
the warehouse and writes its verdicts back, which spares a shuffle to a single partition.
"""

from functools import partial

import pyarrow as pa

from flakypipe.config.night import RuleSettings
from flakypipe.pipeline.context import Context, Tables, run_tasks
from flakypipe.pipeline.judge.batches import Batch, batches_of
from flakypipe.pipeline.judge.stored import assemble
from flakypipe.pipeline.judge.trial import trial_of
from flakypipe.pipeline.judge.verdicts import judge_verdicts
from flakypipe.tables.flakes import JUDGED_BATCHES, JUDGED_SUSPECTS, JUDGED_TRIALS, JUDGED_VERDICTS
from flakypipe.warehouse import Snapshot

_OUTPUTS = (JUDGED_VERDICTS, JUDGED_SUSPECTS, JUDGED_TRIALS)


def judge_by_model(context: Context) -> None:
    draft, base = context.draft, context.base
    batches = batches_of(draft, context.settings)
    rules = RuleSettings(**context.settings.model_dump(include=set(RuleSettings.model_fields)))
    earlier = {file.key: file for table in _OUTPUTS for file in base.files(table)}
    wanted = set() if context.rebuild else {batch.fingerprint for batch in batches}
    written = [
        (row["fingerprint"], earlier[row["file"]])
        for row in base.read(JUDGED_BATCHES).to_pylist()
        if row["fingerprint"] in wanted
    ]
    reused = {fingerprint for fingerprint, _ in written}
    new = [batch for batch in batches if batch.fingerprint not in reused]
    for batch, tables in zip(
        new, run_tasks(context, [partial(_judge, batch=batch, rules=rules) for batch in new]), strict=True
    ):
        written += [(batch.fingerprint, file) for files in tables.values() for file in files]
    for table in _OUTPUTS:
        draft.set_files(table, [file for _, file in written if file.key.startswith(f"{table.folder}/")])
    index = [{"fingerprint": fingerprint, "file": file.key} for fingerprint, file in written]
    draft.put(JUDGED_BATCHES, pa.Table.from_pylist(index, JUDGED_BATCHES.schema))


def _judge(snapshot: Snapshot, batch: Batch, rules: RuleSettings) -> Tables:
    history = assemble(snapshot, batch)
    tables = (*judge_verdicts(history, batch.judged), trial_of(history, batch.judged, rules))
    return dict(zip(_OUTPUTS, tables, strict=True))
