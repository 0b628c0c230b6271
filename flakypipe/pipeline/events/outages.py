"""The events of outages. An outage lasts for tested commits in a row, and is kept with the month that it ends in."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.outcomes import NOT_STARTED, Outcome
from flakypipe.core.text import counted, counted_tests
from flakypipe.history.breakages import Spans, count_tests, failures_with_cause, verdicts_at
from flakypipe.history.formatting import format_failure, listed
from flakypipe.history.months import month_digests, month_ranges
from flakypipe.history.numbering import in_large_chunks
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.events import Event, Partition, digest_of
from flakypipe.tables.declaration import TEST
from flakypipe.tables.news import EventKind
from flakypipe.warehouse import Snapshot


def outage_partitions(history: Timeline, settings: Settings) -> Iterator[Partition]:
    """Whether an outage ended with its month depends on the first run after that."""
    failures = failures_with_cause(history, "infrastructure").select([*TEST, "first", "end"])
    began, tested = failures.drop_columns("end").to_pandas(), np.flatnonzero(history.is_tested)
    digests, so_far, until = month_digests(history), 0, 0
    for month, positions in month_ranges(history).items():
        next_run = tested[tested >= positions.stop][:1].tolist()
        since, until = until, next_run[0] + 1 if next_run else len(history)
        so_far += digest_of(began[began["first"].between(since, until - 1)])
        given = digests[month], so_far, [history.revisions[each].as_py() for each in next_run]
        events = partial(_outage_events, failures.filter(pc.field("first") < until), month, until, settings)
        yield Partition(f"{month} outages", given, events)


def _outage_events(
    failures: pa.Table, month: str, until: int, settings: Settings, snapshot: Snapshot
) -> Iterator[Event]:
    history, spans, fewest = Timeline.of(snapshot), Spans(failures), settings.shared_cause_tests
    months, tested = month_ranges(history), np.flatnonzero(history.is_tested)
    own = months[month]
    stopped = _stopped(history.only(range(own.start, until)), spans, fewest)
    last_runs = np.setdiff1d(runs := tested.searchsorted(stopped["position"].unique()), runs - 1)
    if not (last_runs := last_runs[tested[last_runs] < own.stop]).size:
        return
    # The first of them may have begun in an earlier month.
    for earlier in (each for each in reversed(months.values()) if each.stop <= own.start):
        if not np.isin(tested[tested.searchsorted(earlier.stop) : last_runs[0] + 1], stopped["position"]).all():
            break
        stopped = pa.concat_tables([_stopped(history.only(earlier), spans, fewest), stopped])

    stopped = stopped.sort_by("position")
    run = tested.searchsorted(stopped["position"])
    bounds = pairwise([*np.flatnonzero(np.diff(run, prepend=-2) > 1), len(run)])
    outages = [stopped[start:stop] for start, stop in bounds if run[stop - 1] in last_runs]
    firsts = pa.concat_tables(map(_first_to_stop, outages))
    quotes = verdicts_at(history, firsts)
    for rows, first in zip(outages, firsts.to_pylist(), strict=True):
        positions, tests = rows["position"].unique(), counted_tests(*count_tests(rows))
        commit = history.commits["commit"][positions[0].as_py()].as_py()
        lines = [f"An outage stopped {tests} on {counted(len(positions), 'commit')}, from {commit}."]
        if variants := sorted(filter(None, rows["variant"].unique().to_pylist())):
            lines += ["Variants:", *listed(variants)]
        lines += format_failure(quotes[first["test_id"], first["variant"], first["position"]], commit, settings)
        yield Event(EventKind.OUTAGE, [commit], first["first_result_at"].date(), lines)


def _stopped(history: Timeline, failures: Spans, fewest: int) -> pa.Table:
    """Return the verdicts on commits where infrastructure stopped several tests, or a whole job."""
    parts = [next(history.non_passing("first_result_at"))]
    for part in in_large_chunks(history.non_passing("first_result_at", verdicts=[Outcome.FAILED, *NOT_STARTED])):
        has_failed = pc.equal(part["verdict"], Outcome.FAILED).to_numpy()
        failed = part.filter(has_failed)
        parts += [failed.filter(failures.row_of(failed) >= 0), part.filter(~has_failed)]
    stopped = pa.concat_tables(parts)
    position, is_job = stopped["position"].to_numpy(), np.asarray(pc.starts_with(stopped["test_id"], "(job)"))
    return stopped.filter(np.bincount(position, np.where(is_job, fewest, 1))[position] >= fewest)


def _first_to_stop(rows: pa.Table) -> pa.Table:
    earliest = rows.filter(pc.equal(rows["first_result_at"], pc.min(rows["first_result_at"])))
    return earliest.sort_by([(name, "ascending") for name in (*TEST, "position")])[:1]
