"""The events of flaky tests: onsets, quarantine and mutes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, time, timedelta

import pandas as pd
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.config.night import JudgingSettings
from flakypipe.core.marks import Kind, Mark, mutes_in_force
from flakypipe.core.text import counted, named
from flakypipe.history.arrays import Array, pair
from flakypipe.history.breakages import Row
from flakypipe.history.causes import Causes
from flakypipe.history.formatting import told_failure, told_onset
from flakypipe.history.names import Names, clean_passes
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.events.event import Event
from flakypipe.pipeline.status.quarantine import IS_SETTLED_FLAKE, listed_among, quarantine_periods
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import JUDGED_VERDICTS, QUARANTINE
from flakypipe.tables.judged import TESTS
from flakypipe.tables.news import EventKind
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.release import Release

_WARNING_AHEAD = timedelta(days=3)


# The test; the commit that put it there, with its time and verdict; and when and why it left.
Period = tuple[tuple[str, str], str, datetime, Row | None, tuple[datetime, str] | None]


def quarantine_events(snapshot: Snapshot, periods: Iterable[Period], settings: Settings) -> Iterator[Event]:
    held = {(row["test_id"], row["variant"]): row for row in snapshot.read(QUARANTINE).to_pylist()}
    for test, row in held.items():
        if row["is_forced"]:
            lines = [f"{named(*test)} is in quarantine.", row["reason"]]
            yield Event(EventKind.QUARANTINE, test, row["since"], lines, test[:1], None, *test)
    # A real break only suspends a quarantine period.
    broken = {
        (row["test_id"], row["variant"]) for row in snapshot.read(TESTS, [*TEST, "status"], status="broken").to_pylist()
    }
    for test, commit, began_at, verdict, ending in periods:
        if ending or test in held or test in broken:
            lines = [f"{named(*test)} entered quarantine.", f"It flaked again on commit {commit}."]
            lines += told_failure(verdict, commit, settings) if verdict else ()
            yield Event(EventKind.QUARANTINE, [*test, commit], began_at.date(), lines, test[:1], None, *test)
        if ending:
            lines = [f"{named(*test)} left quarantine.", ending[1]]
            yield Event(EventKind.RELEASE, [*test, commit], ending[0].date(), lines, test[:1], None, *test)


def onset_events(snapshot: Snapshot, settings: Settings) -> Iterator[Event]:
    """A test has one, however many of its variants became flaky."""
    for test_id, rows in Causes(snapshot).onsets.items():
        first, lines = rows[0], told_onset(rows, settings)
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


def periods_of_shard(snapshot: Snapshot, marks: Sequence[Mark], settings: JudgingSettings) -> list[Period]:
    return list(_periods(Timeline.of(snapshot), marks, settings))


def _periods(history: Timeline, marks: Sequence[Mark], settings: JudgingSettings) -> Iterator[Period]:
    verdicts = history.snapshot.read(
        JUDGED_VERDICTS, [*TEST, "position", "last_result_at", "cause", "is_open", "is_first"]
    )
    verdicts = verdicts.filter(IS_SETTLED_FLAKE & pc.field("is_first"))
    verdicts = verdicts.filter(~listed_among(verdicts, [*settings.quarantine_force, *settings.quarantine_forbid]))
    if not len(verdicts):
        return
    names = Names(verdicts)
    tests = list(names.frame().itertuples(index=False, name=None))
    clean = clean_passes(history, names, {test_id for test_id, _ in tests})
    commits, times = (history.commits[name].to_pylist() for name in ("commit", "time"))

    flakes = verdicts.select(["position", "last_result_at"]).to_pandas().assign(test=names.of_rows)
    flakes = flakes.sort_values(["test", "position"], ignore_index=True)
    replayed = quarantine_periods(
        flakes, clean.count_before(flakes["test"].to_numpy(), flakes["position"].to_numpy()), settings
    )
    # A `fixed` mark ends a period, and the next flake starts another.
    fixes = _fixes(marks, tests)
    fixes_before = [
        bisect_left(fixes[test], at) for test, at in zip(flakes["test"], flakes["last_result_at"], strict=True)
    ]
    held = replayed.assign(position=flakes["position"], fixed=fixes_before)[flakes["position"] >= replayed["entry"]]
    held = held.assign(entry=held.groupby(["period", "fixed"])["position"].transform("min"))
    periods = held.drop_duplicates(["period", "fixed"], keep="last")

    test, due = periods["test"].to_numpy(), (periods["clean"] + periods["demanded"]).to_numpy()
    periods = periods.assign(end=clean.position_of(test, due - 1))
    flaked = _verdicts_at(history, names, test, periods["entry"].to_numpy(int))
    for number, fixed, entry, end, demanded in (
        periods[["test", "fixed", "entry", "end", "demanded"]].to_numpy(int).tolist()
    ):
        endings = [(at, "It was marked as fixed.") for at in fixes[number][fixed : fixed + 1]]
        endings += [(times[end], f"It passed {counted(demanded, 'time')} in a row.")] if end >= 0 else []
        yield (
            tests[number],
            commits[entry],
            times[entry],
            flaked.get((*tests[number], entry)),
            min(endings, default=None),
        )


def _verdicts_at(history: Timeline, names: Names, test: Array, position: Array) -> dict[tuple[str, str, int], Row]:
    ids, wanted = names.table()["test_id"].take(test).to_pylist(), pair(test, position)
    parts = history.only(position).non_passing("message", "attempts", "run_ids", test_ids=ids)
    found = (
        rows.filter(pd.Index(pair(names.number(rows), rows["position"].to_numpy())).isin(wanted)) for rows in parts
    )
    return {(row["test_id"], row["variant"], row["position"]): row for rows in found for row in rows.to_pylist()}


def _fixes(marks: Sequence[Mark], tests: Sequence[tuple[str, str]]) -> list[list[datetime]]:
    by_id = defaultdict(list)
    for mark in (mark for mark in marks if mark.kind == Kind.FIXED):
        by_id[mark.test_id].append(mark)
    return [sorted(mark.marked_at for mark in by_id.get(test[0], ()) if mark.covers(*test)) for test in tests]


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
