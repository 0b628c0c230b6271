"""Gather the events, and give each its id and its owners."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.arrow import texts
from flakypipe.core.marks import Mark
from flakypipe.core.packages import Shard
from flakypipe.core.privacy import MASKING_VERSION, mask_text
from flakypipe.core.text import printable
from flakypipe.errors import ConfigError, StorageError
from flakypipe.history.months import month_digests
from flakypipe.history.owners import Owners
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.checkpoints import Checkpoints
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.events import Partition
from flakypipe.pipeline.events.breakages import breakage_partitions
from flakypipe.pipeline.events.outages import outage_partitions
from flakypipe.pipeline.events.quarantine import forced_events, mute_events, onset_events, quarantine_partitions
from flakypipe.tables.inputs import MARKS
from flakypipe.tables.judged import TESTS
from flakypipe.tables.news import EVENTS
from flakypipe.warehouse import Draft


def record_events(context: Context, periods: pa.Table) -> None:
    draft, settings, history = context.draft, context.settings.of_tables(), Timeline.of(context.draft)
    digests = month_digests(history)
    mutes = mute_events([Mark(**row) for row in draft.read(MARKS).to_pylist()], draft.release)
    partitions = [
        *outage_partitions(history, digests, settings),
        *breakage_partitions(context, history, digests),
        *quarantine_partitions(history, digests, periods, settings),
        Partition.of("others", [*mutes, *onset_events(draft, settings), *forced_events(draft)]),
    ]
    known = _owners(draft, settings, {test_id for each in partitions for test_id in each.test_ids})
    owners = {each.name: {name: known[name] for name in sorted(known.keys() & each.test_ids)} for each in partitions}
    of_all = settings.model_dump_json(), MASKING_VERSION
    inputs = {each.name: (each.given, owners[each.name], of_all) for each in partitions}
    kept = Checkpoints(context, "events").restore([EVENTS], inputs)
    context.run([(partial(_write, each, owners[each.name]), Shard()) for each in partitions if each.name not in kept])


def _write(partition: Partition, owners: Mapping[str, Sequence[str]], draft: Draft) -> None:
    rows = {}
    for event in partition.events(draft):
        event_id = hashlib.sha256(json.dumps([event.kind, *event.identity]).encode()).hexdigest()[:16]
        owner = " ".join(sorted({name for test_id in event.test_ids for name in owners.get(test_id, ())}))
        text = "\n".join(printable(mask_text(line)) for line in event.lines)
        rows[event_id] = vars(event) | {"event_id": event_id, "owner": mask_text(owner), "text": mask_text(text)}
    draft.add(EVENTS, list(rows.values()), (partition.name,))


def _owners(draft: Draft, settings: Settings, test_ids: Collection[str]) -> dict[str, Sequence[str]]:
    """Return each test's owners. An unreadable CODEOWNERS file only adds a notice, so the night still publishes."""
    try:
        if settings.codeowners:
            owners = Owners(settings.codeowners, draft)
            tests = draft.read_where(TESTS, ["test_id", "file", "runner"], pc.field("test_id").isin(texts(test_ids)))
            known = tests.group_by("test_id").aggregate([("file", "max"), ("runner", "max")])
            origins = {test_id: origin for test_id, *origin in zip(*known.to_pydict().values(), strict=True)}
            return {test_id: owners.of(test_id, *origins.get(test_id, ())) for test_id in test_ids}
    except (ConfigError, StorageError) as error:
        draft.note(f"Events have no owners. {error}")
    return {}
