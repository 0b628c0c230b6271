"""Make the events of breakages and of their fixes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.arrow import kept, numbers
from flakypipe.core.packages import Shard
from flakypipe.core.text import counted, counted_tests
from flakypipe.history.breakages import Breakage, Breakages, count_tests, earliest_verdicts
from flakypipe.history.formatting import format_breakage, listed
from flakypipe.history.months import month_ranges
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.checkpoints import Checkpoints
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.events import Event, Partition, digest_of
from flakypipe.tables.declaration import TEST
from flakypipe.tables.news import QUOTED_VERDICTS, EventKind
from flakypipe.warehouse import Draft

_LIKELY = 0.8


def breakage_partitions(context: Context, history: Timeline, digests: Mapping[str, str]) -> Iterator[Partition]:
    breakages, by_month = Breakages(history), defaultdict(list)
    quotes = _quote_verdicts(context, history, digests, breakages.failures.select([*TEST, "first", "end", "name"]))
    for event in _breakage_events(history, breakages, quotes, context.settings):
        by_month[f"{event.day:%Y-%m}"].append(event)
    return (Partition.of(f"{month} breakages", events) for month, events in by_month.items())


def _quote_verdicts(context: Context, history: Timeline, digests: Mapping[str, str], failures: pa.Table) -> pa.Table:
    """Return the verdicts that events quote. A breakage may last for months, so only changed months are read."""
    within = {}
    for month, positions in month_ranges(history).items():
        rows = failures.filter((pc.field("first") < positions.stop) & (pc.field("end") > positions.start))
        within[month] = rows.drop_columns("end").append_column("end", pc.min_element_wise(rows["end"], positions.stop))
    inputs = {month: (digests[month], digest_of(rows.to_pandas())) for month, rows in within.items()}
    unchanged = Checkpoints(context, "quotes").restore([QUOTED_VERDICTS], inputs)
    context.run([(partial(_quote, month, rows), Shard()) for month, rows in within.items() if month not in unchanged])
    return context.draft.read(QUOTED_VERDICTS)


def _quote(month: str, failures: pa.Table, draft: Draft) -> None:
    history = Timeline.of(draft)
    draft.add(QUOTED_VERDICTS, earliest_verdicts(history.only(month_ranges(history)[month]), failures), (month,))


def _breakage_events(history: Timeline, breakages: Breakages, quotes: pa.Table, settings: Settings) -> Iterator[Event]:
    """Yield the events of each breakage and its fix, identified by the commit on which it was first seen to fail.

    That commit stays the same as more tests join, as the blame moves, and as runs on earlier commits narrow it down.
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
            fixed = kept(breakage.failures, numbers(breakage.failures["end"]) < len(history))
            summary = f"Fixed by commit {breakage.fixed_commit}: {counted_tests(*count_tests(fixed))}."
            lines = [summary, *listed(sorted(set(fixed["test_id"].to_pylist()))), f"Broken since {time:%Y-%m-%d}."]
            yield Event(EventKind.FIX, identity, max(breakage.fixed_at, time).date(), lines, breakage.test_ids, name)


def _first_seen(breakage: Breakage) -> tuple[datetime, str]:
    first = next(iter(breakage.failed_verdicts), None)
    return (first.time, first.commit) if first else (breakage.began_at, breakage.first_commit)
