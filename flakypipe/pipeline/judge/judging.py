"""Run the model judge: one Spark task for each part of the tests, in each batch of months that is new or has changed.

A part is a sample of whole packages, large enough to learn the model from and to show an outage. Blame needs all
parts, since one commit can break tests in each, so their real failures are then blamed together.
"""

from functools import partial
from itertools import islice

from flakypipe.config.night import RuleSettings
from flakypipe.core.packages import Part
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.judge.batches import Batch, batches_of
from flakypipe.pipeline.judge.joining import Findings, blame_together
from flakypipe.pipeline.judge.stored import assemble
from flakypipe.pipeline.judge.trial import trial_of
from flakypipe.pipeline.judge.verdicts import judge_verdicts
from flakypipe.pipeline.keeping import files_of
from flakypipe.tables.flakes import JUDGED_SUSPECTS, JUDGED_TRIALS, JUDGED_VERDICTS
from flakypipe.warehouse import Draft


def judge_by_model(context: Context) -> int:
    """Returns the first position that was judged anew."""
    draft, history = context.draft, Timeline.of(context.draft)
    batches = batches_of(draft, context.settings)
    reused = {batch.fingerprint for batch in batches} & {
        piece for file in context.base.files(JUDGED_VERDICTS) for piece in file.pieces
    }
    for table in (JUDGED_VERDICTS, JUDGED_SUSPECTS, JUDGED_TRIALS):
        draft.set_files(table, files_of(reused, context.base.files(table)))

    new = [(batch, context.parts(history.only(batch.seen))) for batch in batches if batch.fingerprint not in reused]
    judge = partial(_judge, rules=context.settings.only(RuleSettings))
    found = iter(context.run([(partial(judge, batch=batch), part) for batch, parts in new for part in parts]))
    of_batches = [(batch, list(filter(None, islice(found, len(parts))))) for batch, parts in new]
    context.run([(partial(blame_together, batch=batch, parts=each), Part()) for batch, each in of_batches if each])
    return min((batch.judged.start for batch, _ in new), default=len(history))


def _judge(draft: Draft, batch: Batch, rules: RuleSettings) -> Findings | None:
    """Only a part of the tests has findings to hand on. Its verdicts wait in a file that the draft does not list."""
    history, pieces = assemble(draft, batch), (batch.fingerprint,)
    verdicts, suspects, real = judge_verdicts(history, batch.judged)
    draft.add(JUDGED_TRIALS, trial_of(history, batch.judged, rules), pieces)
    if draft.part:
        return Findings(draft.part, draft.writer.write(JUDGED_VERDICTS, [verdicts]), real)
    draft.add(JUDGED_VERDICTS, verdicts, pieces)
    draft.add(JUDGED_SUSPECTS, suspects, pieces)
    return None
