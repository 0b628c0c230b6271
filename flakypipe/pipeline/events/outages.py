"""Make the events of outages. An outage spans tested commits in a row, and is kept with the month that it ends in."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from flakypipe.config import Settings
from flakypipe.core.arrow import Flags, Ints
from flakypipe.core.outcomes import NOT_STARTED, Outcome
from flakypipe.core.text import counted, counted_tests
from flakypipe.history.breakages import Spans, count_tests, failures_with_cause, verdicts_at
from flakypipe.history.formatting import format_failure, listed
from flakypipe.history.months import month_ranges
from flakypipe.history.numbering import in_large_chunks
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.events import Event, Partition, digest_of
from flakypipe.tables.declaration import TEST
from flakypipe.tables.news import EventKind
from flakypipe.warehouse import Snapshot

# The usual number of stopped tests is the median of the `_USUAL_RUNS` runs before.
_USUAL_RUNS, _TIMES_THE_USUAL = 60, 3


def outage_partitions(history: Timeline, digests: Mapping[str, str], settings: Settings) -> Iterator[Partition]:
    """Yield a partition for each month. Its input includes the next run, which shows whether an outage ended."""
    failures = failures_with_cause(history, "infrastructure").select([*TEST, "first", "end"])
    began, tested = failures.drop_columns("end").to_pandas(), np.flatnonzero(history.is_tested)
    so_far = until = 0
    for month, positions in month_ranges(history).items():
        next_run = tested[tested >= positions.stop][:1].tolist()
        since, until = until, next_run[0] + 1 if next_run else len(history)
        so_far += digest_of(began[began["first"].between(since, until - 1)])
        given = digests[month], so_far, [history.revisions[each].as_py() for each in next_run]
        yield Partition(f"{month} outages", given, partial(_outage_events, failures, month, until, settings))


def _outage_events(
    failures: pa.Table, month: str, until: int, settings: Settings, snapshot: Snapshot
) -> Iterator[Event]:
    history = Timeline.of(snapshot)
    own, tested = month_ranges(history)[month], np.flatnonzero(history.is_tested[:until])
    # An outage may have begun before the month, and the runs that show what was usual then are earlier still.
    tested = tested[max(tested.searchsorted(own.start) - 2 * _USUAL_RUNS, 0) :]
    stopped = _stopped(history.only(tested), Spans(failures)).sort_by("position")
    run, is_job = tested.searchsorted(stopped["position"]), np.asarray(pc.starts_with(stopped["test_id"], "(job)"))
    is_outage = _is_unusual(np.bincount(run, minlength=len(tested)), settings.shared_cause_tests)
    is_outage |= _is_unusual(np.bincount(run[is_job], minlength=len(tested)), 1)
    bounds = np.flatnonzero(np.diff(is_outage, prepend=False, append=False)).reshape(-1, 2)
    outages = [stopped[slice(*run.searchsorted(each))] for each in bounds if tested[each[1] - 1] in own]
    if not outages:
        return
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


def _is_unusual(counts: Ints, fewest: int) -> Flags:
    """Flag counts far above the usual. A large CI loses tests in every run, and an endless outage would hide others."""
    earlier = sliding_window_view(np.pad(counts, (_USUAL_RUNS, 0)), _USUAL_RUNS)[:-1]
    return np.asarray(counts >= fewest + _TIMES_THE_USUAL * np.median(earlier, axis=1))


def _stopped(history: Timeline, failures: Spans) -> pa.Table:
    """Return the verdicts of the tests that infrastructure stopped."""
    parts = [next(history.non_passing("first_result_at"))]
    for part in in_large_chunks(history.non_passing("first_result_at", verdicts=[Outcome.FAILED, *NOT_STARTED])):
        has_failed = pc.equal(part["verdict"], Outcome.FAILED).to_numpy()
        failed = part.filter(has_failed)
        parts += [failed.filter(failures.row_of(failed) >= 0), part.filter(~has_failed)]
    return pa.concat_tables(parts)


def _first_to_stop(rows: pa.Table) -> pa.Table:
    earliest = rows.filter(pc.equal(rows["first_result_at"], pc.min(rows["first_result_at"])))
    return earliest.sort_by([(name, "ascending") for name in (*TEST, "position")])[:1]
