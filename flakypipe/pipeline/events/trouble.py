"""The events of breakages, their fixes, and outages."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.text import counted, counted_tests
from flakypipe.history.breakages import (
    Breakage,
    Breakages,
    count_tests,
)
from flakypipe.history.formatting import format_breakage, format_failure, listed
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.events import Event
from flakypipe.tables.declaration import TEST
from flakypipe.tables.news import EventKind

_LIKELY = 0.8


def breakage_events(history: Timeline, breakages: Breakages, quotes: pa.Table, settings: Settings) -> Iterator[Event]:
    """A breakage is known by the commit on which it was first seen to fail.

    That stays as more tests join it, as the blame moves, and as runs on earlier commits narrow it down.
    """
    breakages.describe(every := breakages.all(), quotes)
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
        lines = [summary, *listed(breakage.test_ids), *format_breakage(breakage, settings, message_lines=3)]
        yield Event(EventKind.BREAKAGE, identity, time.date(), lines, breakage.test_ids, name)
        if breakage.fixed_at:
            mended = breakage.failures.filter(pc.field("end") < len(history))
            summary = f"Fixed by commit {breakage.fixed_commit}: {counted_tests(*count_tests(mended))}."
            lines = [summary, *listed(sorted(set(mended["test_id"].to_pylist()))), f"Broken since {time:%Y-%m-%d}."]
            yield Event(EventKind.FIX, identity, max(breakage.fixed_at, time).date(), lines, breakage.test_ids, name)


def _first_seen(breakage: Breakage) -> tuple[datetime, str]:
    first = next(iter(breakage.failed_verdicts), None)
    return (first.time, first.commit) if first else (breakage.began_at, breakage.first_commit)


def outage_events(history: Timeline, stopped: pa.Table, settings: Settings) -> Iterator[Event]:
    """An outage lasts for one tested commit, or for several in a row."""
    stopped, tested = stopped.sort_by("position"), np.flatnonzero(history.is_tested)
    positions, starts = np.unique(stopped["position"], return_index=True)
    begins = np.flatnonzero(np.diff(tested.searchsorted(positions), prepend=-2) > 1)
    for first_run, end_run in pairwise([*begins, len(positions)]):
        rows = stopped[starts[first_run] : np.append(starts, len(stopped))[end_run]]
        quoted = rows.filter(pc.field("attempts").is_valid())
        [first] = quoted.sort_by([(name, "ascending") for name in ("first_result_at", *TEST)])[:1].to_pylist()
        commit, tests = history.commits["commit"][positions[first_run]].as_py(), counted_tests(*count_tests(rows))
        lines = [f"An outage stopped {tests} on {counted(end_run - first_run, 'commit')}, from {commit}."]
        if variants := sorted(filter(None, rows["variant"].unique().to_pylist())):
            lines += ["Variants:", *listed(variants)]
        lines += format_failure(first, commit, settings)
        yield Event(EventKind.OUTAGE, [commit], first["first_result_at"].date(), lines)
