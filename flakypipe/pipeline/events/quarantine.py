"""Make the events of flaky tests: onsets, quarantine and mutes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import partial

import pandas as pd
import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.core.marks import Kind, Mark, mutes_in_force
from flakypipe.core.text import counted, named
from flakypipe.history.breakages import verdicts_at
from flakypipe.history.causes import Causes
from flakypipe.history.formatting import format_failure, format_onset
from flakypipe.history.names import Names
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.events import Event, Partition, digest_of
from flakypipe.pipeline.status.quarantine import listed_among
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import TESTS
from flakypipe.tables.news import EventKind
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.release import Release

_WARNING_AHEAD = timedelta(days=3)


def quarantine_partitions(
    history: Timeline, digests: Mapping[str, str], periods: pa.Table, settings: Settings
) -> Iterator[Partition]:
    """Yield each month's entries and releases. Each row of `PERIODS` keeps the id that its test entered under."""
    snapshot, commits = history.snapshot, history.commits.select(["commit", "time", "month"]).to_pandas()
    periods = periods.filter(~listed_among(periods, [*settings.quarantine_force, *settings.quarantine_forbid]))
    # A real break only suspends a quarantine period.
    holding = snapshot.read(QUARANTINE, TEST), snapshot.read(TESTS, [*TEST, "status"], status="broken").select(TEST)
    rows = periods.to_pandas().join(commits, on="entry")
    passed_at = commits["time"].reindex(rows["end"]).set_axis(rows.index)
    rows["is_fixed"] = rows["fixed_at"].notna() & ~(passed_at <= rows["fixed_at"])
    rows["left_at"] = rows["fixed_at"].where(rows["is_fixed"], passed_at)
    entered = rows[rows["left_at"].notna() | (Names(pa.concat_tables(holding)).number(periods) >= 0)]

    for month, own in entered.groupby("month"):
        own = own[["reported_id", "variant", "entry", "commit", "time"]]
        given = digests[str(month)], digest_of(own)
        yield Partition(f"{month} entries", given, partial(_entries, own, settings), set(own["reported_id"]))
    for month, own in rows.groupby(rows["left_at"].dt.tz_localize(None).dt.to_period("M")):
        own = own[["reported_id", "variant", "commit", "left_at", "is_fixed", "demanded"]]
        yield Partition(f"{month} releases", digest_of(own), partial(_releases, own), set(own["reported_id"]))


def _entries(periods: pd.DataFrame, settings: Settings, snapshot: Snapshot) -> Iterator[Event]:
    wanted = pa.table(periods.rename(columns={"reported_id": "test_id", "entry": "position"}))
    quotes = verdicts_at(Timeline.of(snapshot), wanted)
    for test_id, variant, position, commit, entered_at in periods.itertuples(index=False):
        lines = [f"{named(test_id, variant)} entered quarantine.", f"It flaked again on commit {commit}."]
        lines += format_failure(quotes[test_id, variant, position], commit, settings)
        yield _of_test(EventKind.QUARANTINE, test_id, variant, [test_id, variant, commit], entered_at.date(), lines)


def _releases(periods: pd.DataFrame, _snapshot: Snapshot) -> Iterator[Event]:
    for test_id, variant, commit, left_at, is_fixed, demanded in periods.itertuples(index=False):
        reason = "It was marked as fixed." if is_fixed else f"It passed {counted(demanded, 'time')} in a row."
        lines = [f"{named(test_id, variant)} left quarantine.", reason]
        yield _of_test(EventKind.RELEASE, test_id, variant, [test_id, variant, commit], left_at.date(), lines)


def forced_events(snapshot: Snapshot) -> Iterator[Event]:
    for row in snapshot.read(QUARANTINE, is_forced=True).to_pylist():
        test_id, variant = row["test_id"], row["variant"]
        lines = [f"{named(test_id, variant)} is in quarantine.", row["reason"]]
        yield _of_test(EventKind.QUARANTINE, test_id, variant, [test_id, variant], row["since"], lines)


def _of_test(
    kind: EventKind, test_id: str, variant: str | None, identity: list[str], day: date, lines: list[str]
) -> Event:
    return Event(kind, identity, day, lines, [test_id], None, test_id, variant)


def onset_events(snapshot: Snapshot, settings: Settings) -> Iterator[Event]:
    """Yield one event for each test that became flaky, however many of its variants did."""
    for test_id, rows in Causes(snapshot).onsets.items():
        first, lines = rows[0], format_onset(rows, settings)
        identity, variant = [test_id, first["first_flake_commit"]], first["variant"]
        summary = f"{named(test_id, variant)} became flaky."
        yield _of_test(EventKind.FLAKE_ONSET, test_id, variant, identity, first["known_on"], [summary, *lines])


def mute_events(marks: Sequence[Mark], release: Release) -> Iterator[Event]:
    """Yield an event for each mute that will expire by itself, a few days before it does."""
    end = datetime.combine(release.as_of, time.max, UTC)
    by_id = defaultdict(list)
    for mark in marks:
        by_id[mark.test_id].append(mark)
    for mute in marks:
        if mute.kind != Kind.MUTED or not mute.test_id or not mute.expires_at or mute.expires_at - _WARNING_AHEAD > end:
            continue
        earlier = [mark for mark in by_id[mute.test_id] if mark.marked_at < mute.expires_at]
        if mute in mutes_in_force(earlier, mute.expires_at - timedelta.resolution):
            name, day = named(mute.test_id, mute.variant), max(mute.marked_at, mute.expires_at - _WARNING_AHEAD).date()
            lines = [f"The mute of {name} ends on {mute.expires_at:%Y-%m-%d}.", f"Its reason: {mute.reason}"]
            identity = [name, mute.expires_at.isoformat()]
            yield _of_test(EventKind.MUTE_EXPIRING, mute.test_id, mute.variant, identity, day, lines)
