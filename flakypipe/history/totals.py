"""Condense each test's verdicts for the rules into its streaks, its activity in the window, and its all-time totals.

A test that passed all month is one count. Unchanged months are not read again: their totals and last streaks carry on.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, kept, numbers
from flakypipe.core.outcomes import UNFINISHED
from flakypipe.history.arrays import Array, extreme_by, low_of, pair
from flakypipe.history.months import Months
from flakypipe.history.names import Names
from flakypipe.history.packing import CLOSED_STREAKS, CLOSED_TOTALS, VERDICT_BITS
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.tables.declaration import TEST, TIME, Table
from flakypipe.tables.store import ACTIVITY, STREAKS

_ACTIVITY = [name for name in VERDICT_BITS.names if name in ACTIVITY.names or name.endswith("_at")]
_STEP_TIMES = ("last_passed_at", "last_flaky_at", "last_failed_at")


@dataclass(frozen=True)
class Condensed:
    # The totals are as in `closed_totals`, but up to the last commit, and in order of name.
    totals: pa.Table
    # Tests that failed have their streaks here: the last ones before `read_from`, and all from then on.
    streaks: pa.Table
    # Other tests need no sorting. Each has a row per `month`, whose `steps` all go from passing to passing.
    quiet_months: pa.Table
    activity: pa.Table
    # Later nights start from these rows, which are keyed by table and by the month that they lead up to.
    closed: dict[tuple[Table, str], pa.Table]


def condense(history: Timeline, totals: pa.Table, streaks: pa.Table, months: Months) -> Condensed:
    """Condense the history, starting from the `totals` and `streaks` that were kept up to `months.read_from`."""
    month, closed = history.commits["month"].to_numpy(), dict[tuple[Table, str], pa.Table]()
    for each in months.to_read:
        if each in months.lack_totals:
            closed |= {(CLOSED_TOTALS, each): totals, (CLOSED_STREAKS, each): _endings(streaks)}
        span = _Span(history, month == each)
        totals, streaks = _merged(totals, span.totals()), pa.concat_tables([streaks, span.streaks()])
    return Condensed(totals, *_set_quiet_apart(streaks), _activity(history), closed)


class _Span:
    """A span holds the verdicts of one month."""

    def __init__(self, history: Timeline, is_within: Flags) -> None:
        self._history = history = history.only(np.flatnonzero(is_within))
        rows = pa.concat_tables(history.summaries(*TEST, "ran", "passing", "flaky", "failed", "file", *_STEP_TIMES))
        self._names = names = Names(rows)
        self._tests = names.table()
        self._verdicts = Verdicts.among(history, rows, names.of_rows, len(names))

    def totals(self) -> pa.Table:
        verdicts, listed = self._verdicts, self._verdicts.having("ran")
        last_bad = verdicts.having("failed").latest()
        stopped = pa.concat_tables(self._history.non_passing(verdicts=UNFINISHED))
        np.maximum.at(last_bad, self._names.number(stopped), numbers(stopped["position"]))
        columns = {
            "file": listed.latest_text("file"),
            "commits": listed.count(),
            "passes": verdicts.having("passing").count(),
            "first": listed.earliest(),
            "last": listed.latest(),
            "last_bad": last_bad,
            "last_step": verdicts.steps.latest(),
            "last_step_us": verdicts.steps.latest_time(*_STEP_TIMES),
        }
        return _table(CLOSED_TOTALS, self._tests, columns)

    def streaks(self) -> pa.Table:
        return streaks_of(self._verdicts, self._tests, self._history.commits["month"].combine_chunks())


def _activity(history: Timeline) -> pa.Table:
    release = history.snapshot.release
    recent = history.only(np.flatnonzero(history.has_results_since(release.window_start)))

    def is_recent(rows: pa.Table, kind: str) -> Flags:
        return np.asarray(pc.greater_equal(rows[f"last_{kind}_at"], release.window_starts_at).fill_null(False))

    rows = pa.concat_tables(kept(part, is_recent(part, "result")) for part in recent.summaries(*_ACTIVITY))
    names, at = Names(rows), numbers(rows["last_result_at"].cast(pa.int64()))
    test, tests = names.of_rows, len(names)

    def newest_known(name: str) -> pa.ChunkedArray:
        known = pa.table({"test": test, "at": at, "text": rows[name]}).filter(pc.field("text") != "")
        known = known.sort_by([("at", "descending"), ("text", "descending")])
        return known["text"].take(pc.index_in(np.arange(tests), known["test"]))

    columns = {
        "last_result_at": pa.array(extreme_by(np.maximum, test, at, tests), TIME),
        **{name: _sums(test, numbers(rows[name]), tests) for name in ("duration_us", "timed_results")},
        **{name: newest_known(name) for name in ("file", "runner")},
        **{
            f"has_{kind}": _sums(test, is_recent(rows, kind), tests) > 0
            for kind in ("passed", "flaky", "failed", "collided")
        },
    }
    return _table(ACTIVITY, names.table(), columns)


def streaks_of(verdicts: Verdicts, tests: pa.Table, month_of_commit: pa.Array) -> pa.Table:
    months = month_of_commit.dictionary_encode()
    month = numbers(months.indices).astype(np.int64)
    test, first, last, length, is_failing = verdicts.streaks(month)
    flaked, flaked_at = verdicts.having("flaky").each()
    columns = {
        "month": months.dictionary.take(month[first]),
        "is_failing": is_failing,
        "length": length,
        "first_position": first,
        "last_position": last,
        "has_flaked": np.isin(pair(test, month[first]), pair(flaked, month[flaked_at])),
    }
    return _table(STREAKS, tests.take(test), columns)


def _merged(earlier: pa.Table, later: pa.Table) -> pa.Table:
    if not len(earlier):
        return later
    rows = pa.concat_tables([earlier, later])
    names = Names(rows)

    def of_tests(pick: np.ufunc, values: Array) -> Array:
        return extreme_by(pick, names.of_rows, values, len(names))

    row = np.arange(len(rows))
    has_file = np.asarray(pc.not_equal(rows["file"], ""))
    columns = {
        "file": rows["file"].take(low_of(of_tests(np.maximum, pair(has_file, row)))),
        "first": of_tests(np.minimum, numbers(rows["first"])),
        **{name: _sums(names.of_rows, numbers(rows[name]), len(names)) for name in ("commits", "passes")},
        **{name: of_tests(np.maximum, numbers(rows[name])) for name in rows.column_names if name.startswith("last")},
    }
    return _table(CLOSED_TOTALS, names.table(), columns)


def _endings(streaks: pa.Table) -> pa.Table:
    """Keep each test's last passing streak and the failing ones after it. Later steps and failures need no others."""
    names, first = Names(streaks), numbers(streaks["first_position"])
    passed = np.where(np.asarray(streaks["is_failing"]), -1, first)
    return kept(streaks, first >= extreme_by(np.maximum, names.of_rows, passed, len(names))[names.of_rows])


def _set_quiet_apart(streaks: pa.Table) -> tuple[pa.Table, pa.Table]:
    names, first = Names(streaks), numbers(streaks["first_position"])
    has_failed = (_sums(names.of_rows, np.asarray(streaks["is_failing"]), len(names)) > 0)[names.of_rows]
    # A test's first verdict is no step.
    steps = numbers(streaks["length"]) - (
        first == extreme_by(np.minimum, names.of_rows, first, len(names))[names.of_rows]
    )
    quiet = streaks.select([*TEST, "month"]).append_column("steps", [steps])
    return kept(streaks, has_failed), kept(quiet, ~has_failed & (steps > 0))


def _sums(group: Array, values: Array, groups: int) -> Array:
    """Sum each group in whole numbers, which add up the same in any order."""
    sums = np.zeros(groups, np.int64)
    np.add.at(sums, group, values.astype(np.int64))
    return sums


def _table(table: Table, tests: pa.Table, columns: dict[str, object]) -> pa.Table:
    return pa.table({name: tests[name] for name in TEST} | columns).select(table.names).cast(table.schema)
