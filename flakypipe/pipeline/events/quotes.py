"""The verdicts that events tell of. They are picked out by month, so that a night reads only those that changed."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import NOT_STARTED, Outcome
from flakypipe.core.packages import Shard
from flakypipe.history.breakages import QUOTED, Spans, earliest_verdicts
from flakypipe.history.months import month_digests, month_ranges
from flakypipe.history.numbering import in_large_chunks
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.checkpoints import Checkpoints
from flakypipe.pipeline.context import Context
from flakypipe.tables.declaration import TEST
from flakypipe.tables.news import QUOTED_VERDICTS, EventKind
from flakypipe.warehouse import Draft


def quote_verdicts(context: Context, history: Timeline, spans: Mapping[EventKind, pa.Table]) -> dict[str, pa.Table]:
    """Return the verdicts for each kind of event. A span is a test from position `first` up to `end`."""
    fewest, months = context.settings.shared_cause_tests, month_ranges(history)
    within = {month: {kind: _within(rows, at) for kind, rows in spans.items()} for month, at in months.items()}
    inputs = {
        month: (digest, fewest, [_digest(rows) for rows in within[month].values()])
        for month, digest in month_digests(history).items()
    }
    kept = Checkpoints(context, "quotes").restore([QUOTED_VERDICTS], inputs)
    changed = {month: within[month] for month in months if month not in kept}
    context.run([(partial(_quote, kind, {m: changed[m][kind] for m in changed}, fewest), Shard()) for kind in spans])
    quotes = context.draft.read(QUOTED_VERDICTS)
    return {kind: quotes.filter(pc.field("kind") == kind.value) for kind in spans}


def _within(spans: pa.Table, positions: range) -> pa.Table:
    rows = spans.filter((pc.field("first") < positions.stop) & (pc.field("end") > positions.start))
    return rows.drop_columns("end").append_column("end", pc.min_element_wise(rows["end"], positions.stop))


def _digest(rows: pa.Table) -> int:
    return int(pd.util.hash_pandas_object(rows.to_pandas(), index=False).sum())


def _quote(kind: EventKind, spans_by_month: Mapping[str, pa.Table], fewest_stopped: int, draft: Draft) -> None:
    history, empty = Timeline.of(draft), QUOTED_VERDICTS.schema.empty_table().drop_columns("kind")
    pickers: dict[EventKind, Callable[[Timeline, pa.Table], pa.Table]] = {
        EventKind.BREAKAGE: earliest_verdicts,
        EventKind.OUTAGE: partial(_stopped, fewest=fewest_stopped),
        EventKind.QUARANTINE: _in_spans,
    }
    positions = month_ranges(history)
    for month, spans in spans_by_month.items():
        found = pickers[kind](history.only(positions[month]), spans)
        rows = pa.concat_tables([empty, found], promote_options="default")
        draft.add(QUOTED_VERDICTS, rows.append_column("kind", pa.repeat(kind.value, len(rows))), (month,))


def _in_spans(history: Timeline, spans: pa.Table) -> pa.Table:
    """Each span is of one commit."""
    wanted = Spans(spans)
    parts = history.only(spans["first"].to_numpy()).non_passing(*QUOTED, test_ids=wanted.test_ids)
    return pa.concat_tables(part.filter(wanted.row_of(part) >= 0) for part in parts)


def _stopped(history: Timeline, failures: pa.Table, fewest: int) -> pa.Table:
    """Return the verdicts on commits where infrastructure stopped several tests, or a whole job."""
    spans, parts = Spans(failures), [next(history.non_passing("first_result_at"))]
    for part in in_large_chunks(history.non_passing("first_result_at", verdicts=[Outcome.FAILED, *NOT_STARTED])):
        has_failed = pc.equal(part["verdict"], Outcome.FAILED).to_numpy()
        failed = part.filter(has_failed)
        parts += [failed.filter(spans.row_of(failed) >= 0), part.filter(~has_failed)]
    stopped = pa.concat_tables(parts)
    position, is_job = stopped["position"].to_numpy(), np.asarray(pc.starts_with(stopped["test_id"], "(job)"))
    stopped = stopped.filter(np.bincount(position, np.where(is_job, fewest, 1))[position] >= fewest)

    # Only the first on each commit can be quoted, so no other's message is read.
    stopped = stopped.sort_by([(name, "ascending") for name in ("first_result_at", *TEST)])
    at, row = np.unique(stopped["position"], return_index=True)
    firsts = stopped.select(TEST).take(row).append_column("first", [at]).append_column("end", [at + 1])
    return pa.concat_tables([stopped, _in_spans(history, firsts)], promote_options="default")
