"""The events of flaky tests: onsets, quarantine and mutes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta

import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.core.marks import Kind, Mark, mutes_in_force
from flakypipe.core.text import counted, named
from flakypipe.history.causes import Causes
from flakypipe.history.formatting import format_failure, format_onset
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.events import Event
from flakypipe.pipeline.status.quarantine import listed_among
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import TESTS
from flakypipe.tables.news import EventKind
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.release import Release

_WARNING_AHEAD = timedelta(days=3)


def quarantine_events(history: Timeline, periods: pa.Table, quotes: pa.Table, settings: Settings) -> Iterator[Event]:
    """`periods` are as `entries_and_releases` gives them. A period keeps the id that its test entered under."""
    snapshot = history.snapshot
    held = {(row["test_id"], row["variant"]): row for row in snapshot.read(QUARANTINE).to_pylist()}
    for test, row in held.items():
        if row["is_forced"]:
            lines = [f"{named(*test)} is in quarantine.", row["reason"]]
            yield Event(EventKind.QUARANTINE, test, row["since"], lines, test[:1], None, *test)
    # A real break only suspends a quarantine period.
    broken = {
        (row["test_id"], row["variant"]) for row in snapshot.read(TESTS, [*TEST, "status"], status="broken").to_pylist()
    }
    commits, times = (history.commits[name].to_pylist() for name in ("commit", "time"))
    verdicts = {(row["test_id"], row["variant"], row["position"]): row for row in quotes.to_pylist()}
    by_hand = [*settings.quarantine_force, *settings.quarantine_forbid]
    for period in periods.filter(~listed_among(periods, by_hand)).to_pylist():
        test, commit, end = (period["reported_id"], period["variant"]), commits[period["entry"]], period["end"]
        endings = [(period["fixed_at"], "It was marked as fixed.")] if period["fixed_at"] else []
        endings += [(times[end], f"It passed {counted(period['demanded'], 'time')} in a row.")] if end >= 0 else []
        if endings or (today := (period["test_id"], period["variant"])) in held or today in broken:
            lines = [f"{named(*test)} entered quarantine.", f"It flaked again on commit {commit}."]
            lines += format_failure(verdicts[*test, period["entry"]], commit, settings)
            day = times[period["entry"]].date()
            yield Event(EventKind.QUARANTINE, [*test, commit], day, lines, test[:1], None, *test)
        for left_at, reason in sorted(endings)[:1]:
            lines = [f"{named(*test)} left quarantine.", reason]
            yield Event(EventKind.RELEASE, [*test, commit], left_at.date(), lines, test[:1], None, *test)


def onset_events(snapshot: Snapshot, settings: Settings) -> Iterator[Event]:
    """A test has one, however many of its variants became flaky."""
    for test_id, rows in Causes(snapshot).onsets.items():
        first, lines = rows[0], format_onset(rows, settings)
        identity, summary = [test_id, first["first_flake_commit"]], f"{named(test_id, first['variant'])} became flaky."
        yield Event(
            EventKind.FLAKE_ONSET,
            identity,
            first["known_on"],
            [summary, *lines],
            [test_id],
            None,
            test_id,
            first["variant"],
        )


def mute_events(marks: Sequence[Mark], release: Release) -> Iterator[Event]:
    """Of the mutes that run out by themselves, some days before they do."""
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
            yield Event(EventKind.MUTE_EXPIRING, identity, day, lines, [mute.test_id], None, mute.test_id, mute.variant)
