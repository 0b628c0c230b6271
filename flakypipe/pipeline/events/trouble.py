"""The events of breakages, their fixes, and outages."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.outcomes import Outcome
from flakypipe.core.text import counted, counted_tests
from flakypipe.history.breakages import (
    Breakage,
    Breakages,
    Row,
    Spans,
    count_tests,
    failures_with_cause,
)
from flakypipe.history.formatting import listed, told, told_failure
from flakypipe.history.numbering import in_large_chunks
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.events.event import Event
from flakypipe.tables.declaration import TEST
from flakypipe.tables.news import EventKind

_LIKELY = 0.8
_NEVER_RAN = (Outcome.INTERNAL_ERROR, Outcome.PENDING)


def breakage_events(history: Timeline, settings: Settings) -> Iterator[Event]:
    """A breakage is known by the commit on which it was first seen to fail.

    That stays as more tests join it, as the blame moves, and as runs on earlier commits narrow it down.
    """
    breakages = Breakages(history)
    breakages.describe(every := breakages.all())
    seen: Counter[str] = Counter()
    for breakage in sorted(every, key=lambda each: (_first_seen(each), each.failures["test_id"][0].as_py())):
        time, commit = _first_seen(breakage)
        anchor = breakage.name if breakage.is_from_outside else commit
        seen[anchor] += 1
        identity, tests = [anchor, str(seen[anchor])], counted_tests(*breakage.size)
        name = None if breakage.is_from_outside else breakage.name
        if breakage.is_from_outside:
            summary = f"Something outside the repository broke {tests}."
        elif len(breakage.suspects) == 1:
            summary = f"Commit {breakage.suspects[0].commit} broke {tests}."
        elif breakage.suspects[0].blame >= _LIKELY:
            summary = f"Commit {breakage.suspects[0].commit} probably broke {tests}."
        else:
            summary = f"One of {counted(len(breakage.suspects), 'commit')} broke {tests}."
        lines = [summary, *listed(breakage.test_ids), *told(breakage, settings, message_lines=3)]
        yield Event(EventKind.BREAKAGE, identity, time.date(), lines, breakage.test_ids, name)
        if breakage.fixed_at:
            mended = breakage.failures.filter(pc.field("end") < len(history))
            summary = f"Fixed by commit {breakage.fixed_commit}: {counted_tests(*count_tests(mended))}."
            lines = [summary, *listed(sorted(set(mended["test_id"].to_pylist()))), f"Broken since {time:%Y-%m-%d}."]
            yield Event(EventKind.FIX, identity, max(breakage.fixed_at, time).date(), lines, breakage.test_ids, name)


def _first_seen(breakage: Breakage) -> tuple[datetime, str]:
    first = next(iter(breakage.failed_verdicts), None)
    return (first.time, first.commit) if first else (breakage.began_at, breakage.first_commit)


def outage_events(history: Timeline, settings: Settings) -> Iterator[Event]:
    """Infrastructure stopped several tests, or a whole job, on one tested commit or on several in a row."""
    spans = Spans(failures_with_cause(history, "infrastructure"))
    parts = []
    for part in in_large_chunks(history.non_passing("first_result_at", verdicts=[Outcome.FAILED, *_NEVER_RAN])):
        has_failed = pc.equal(part["verdict"], Outcome.FAILED).to_numpy()
        failed = part.filter(has_failed)
        parts += [failed.filter(spans.row_of(failed) >= 0), part.filter(~has_failed)]
    if not parts:
        return
    stopped = pa.concat_tables(parts).drop_columns("verdict")
    position = stopped["position"].to_numpy()
    is_job = pc.starts_with(stopped["test_id"], "(job)").to_numpy(zero_copy_only=False)
    weight = np.bincount(position, np.where(is_job, settings.shared_cause_tests, 1), len(history))
    tested = np.flatnonzero(history.is_tested)
    is_out = weight[tested] >= settings.shared_cause_tests
    stretches: defaultdict[int, list[int]] = defaultdict(list)
    for stretch, at in zip(np.cumsum(~is_out)[is_out].tolist(), tested[is_out].tolist(), strict=True):
        stretches[stretch].append(at)
    for positions in stretches.values():
        rows = stopped.filter((position >= positions[0]) & (position <= positions[-1]))
        first = _earliest(history, rows)
        commit, tests = history.commits["commit"][positions[0]].as_py(), counted_tests(*count_tests(rows))
        lines = [
            f"An outage stopped {tests} on {counted(len(positions), 'commit')}, from {commit}.",
            *_where(sorted(filter(None, rows["variant"].unique().to_pylist())), first, commit, settings),
        ]
        yield Event(EventKind.OUTAGE, [commit], first["first_result_at"].date(), lines)


def _earliest(history: Timeline, stopped: pa.Table) -> Row:
    """Only its message and its runs are told, so no other's are read."""
    order = [(name, "ascending") for name in ("first_result_at", *TEST)]
    [first] = stopped.take(pc.select_k_unstable(stopped, 1, order)).to_pylist()
    columns = ("first_result_at", "message", "attempts", "run_ids")
    parts = history.only([first["position"]]).non_passing(*columns, test_ids=[first["test_id"]])
    rows: list[Row] = pa.concat_tables(parts).to_pylist()
    return next(row for row in rows if row["variant"] == first["variant"])


def _where(variants: Sequence[str], first: Row, commit: str, settings: Settings) -> Iterator[str]:
    if variants:
        yield "Variants:"
        yield from listed(variants)
    yield from told_failure(first, commit, settings)
