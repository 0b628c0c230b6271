"""Gather the events, and give each its id and its owners."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.arrow import texts
from flakypipe.core.marks import Mark
from flakypipe.core.privacy import MASKING_VERSION, mask_text
from flakypipe.core.text import printable
from flakypipe.errors import ConfigError, StorageError
from flakypipe.history.breakages import Breakages, failures_with_cause
from flakypipe.history.owners import Owners
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.checkpoints import Checkpoints
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.events import Event
from flakypipe.pipeline.events.quarantine import mute_events, onset_events, quarantine_events
from flakypipe.pipeline.events.quotes import quote_verdicts
from flakypipe.pipeline.events.trouble import breakage_events, outage_events
from flakypipe.tables.declaration import TEST
from flakypipe.tables.inputs import MARKS
from flakypipe.tables.judged import TESTS
from flakypipe.tables.news import EVENTS, EventKind
from flakypipe.warehouse import Draft


def record_events(context: Context, periods: pa.Table) -> None:
    """Masking is most of the work, so a month whose events are as they were keeps its file."""
    draft, events = context.draft, _gather(context, periods)
    owners_of = _owners(draft, context.settings, {each for event in events.values() for each in event.test_ids})
    by_month: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for event_id, event in sorted(events.items()):
        owners = sorted({owner for each in event.test_ids for owner in owners_of(each)})
        by_month[f"{event.day:%Y-%m}"].append(vars(event) | {"event_id": event_id, "owners": owners})
    kept = Checkpoints(context, "events").restore(
        [EVENTS], {month: (rows, MASKING_VERSION) for month, rows in by_month.items()}
    )
    for month in sorted(by_month.keys() - kept):
        draft.add(EVENTS, pa.Table.from_pylist(list(map(_masked, by_month[month])), EVENTS.schema), (month,))


def _gather(context: Context, periods: pa.Table) -> dict[str, Event]:
    """By id."""
    draft, settings = context.draft, context.settings
    history, marks = Timeline.of(draft), [Mark(**row) for row in draft.read(MARKS).to_pylist()]
    breakages, entries = Breakages(history), periods["entry"]
    spans = {
        EventKind.BREAKAGE: breakages.failures.select([*TEST, "first", "end", "name"]),
        EventKind.OUTAGE: failures_with_cause(history, "infrastructure").select([*TEST, "first", "end"]),
        EventKind.QUARANTINE: pa.table(
            [periods["reported_id"], periods["variant"], entries, pc.add(entries, 1)], [*TEST, "first", "end"]
        ),
    }
    quotes = quote_verdicts(context, history, spans)
    events = chain(
        breakage_events(history, breakages, quotes[EventKind.BREAKAGE], settings),
        outage_events(history, quotes[EventKind.OUTAGE], settings),
        mute_events(marks, draft.release),
        onset_events(draft, settings),
        quarantine_events(history, periods, quotes[EventKind.QUARANTINE], settings),
    )
    return {hashlib.sha256(json.dumps([each.kind, *each.identity]).encode()).hexdigest()[:16]: each for each in events}


def _masked(row: dict[str, Any]) -> dict[str, Any]:
    text = "\n".join(printable(mask_text(line)) for line in row["lines"])
    return row | {"owner": mask_text(" ".join(row["owners"])), "text": mask_text(text)}


def _owners(draft: Draft, settings: Settings, test_ids: Collection[str]) -> Callable[[str], Sequence[str]]:
    """A CODEOWNERS file that cannot be read must not cost the night its tables."""
    try:
        if settings.codeowners:
            owners = Owners(settings.codeowners, draft)
            tests = draft.read_where(TESTS, ["test_id", "file", "runner"], pc.field("test_id").isin(texts(test_ids)))
            known = tests.group_by("test_id").aggregate([("file", "max"), ("runner", "max")])
            places = {test_id: place for test_id, *place in zip(*known.to_pydict().values(), strict=True)}
            return lambda test_id: owners.of(test_id, *places.get(test_id, ()))
    except (ConfigError, StorageError) as error:
        draft.note(f"Events have no owners. {error}")
    return lambda _test_id: ()
