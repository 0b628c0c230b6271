"""Gather the events, and give each its id and its owners."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.config.night import JudgingSettings
from flakypipe.core.arrow import texts
from flakypipe.core.marks import Mark
from flakypipe.core.privacy import mask_text
from flakypipe.core.text import printable
from flakypipe.errors import ConfigError, StorageError
from flakypipe.history.owners import Owners
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.events.holds import mute_events, quarantine_events, stays_of_part
from flakypipe.pipeline.events.trouble import breakage_events, outage_events
from flakypipe.tables.judged import TESTS
from flakypipe.tables.marks import MARKS
from flakypipe.tables.news import EVENTS
from flakypipe.warehouse import Draft


def record_events(context: Context) -> None:
    draft, settings = context.draft, context.settings
    history, marks = Timeline.of(draft), [Mark(**row) for row in draft.read(MARKS).to_pylist()]
    events = [
        *breakage_events(history, settings),
        *outage_events(history, settings),
        *mute_events(marks, draft.release),
    ]
    if settings.judge == "model":
        of_parts = context.in_parts(partial(stays_of_part, marks=marks, settings=settings.only(JudgingSettings)))
        events += quarantine_events(draft, [stay for stays in of_parts for stay in stays])
    owners_of = _owners(draft, settings, {each for event in events for each in event.test_ids})
    rows = {}
    for event in events:
        event_id = hashlib.sha256(json.dumps([event.kind, *event.identity]).encode()).hexdigest()[:16]
        rows[event_id] = vars(event) | {
            "event_id": event_id,
            "owner": mask_text(" ".join(sorted({owner for each in event.test_ids for owner in owners_of(each)}))),
            "text": mask_text("\n".join(printable(mask_text(line)) for line in event.lines)),
        }
    draft.put(EVENTS, pa.Table.from_pylist([rows[each] for each in sorted(rows)], EVENTS.schema))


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
