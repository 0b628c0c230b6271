"""Describe each breakage by its tests, message, runs and suspects, for the report, `explain` and events."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Ints, flags, kept, longs, numbers, texts
from flakypipe.core.outcomes import LETTERS, NO_FAILURE, Outcome
from flakypipe.history.arrays import pair
from flakypipe.history.timeline import Timeline
from flakypipe.tables.declaration import TEST, Row, Table
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import BUILD_FAILURES, FAILURES, SUSPECTS, TESTS
from flakypipe.tables.news import COMMIT_TITLES
from flakypipe.warehouse import Snapshot

# These count back from the newest run, so that a quiet week hides nothing. A whole variant may run only weekly.
STILL_RUNS_WITHIN, _VARIANT_RUNS_WITHIN = timedelta(days=3), timedelta(days=8)
# These columns of a verdict are shown to people.
QUOTED = ("first_result_at", "message", "attempts", "run_ids")
_UNTROUBLED = {LETTERS[outcome] for outcome in NO_FAILURE} - {LETTERS[Outcome.FLAKY]}


def keys_of(rows: pa.Table) -> pa.ChunkedArray:
    """Return one string for each row that identifies its test and variant."""
    return pc.binary_join_element_wise(rows["test_id"], rows["variant"], texts(["\0"])[0])


def is_judged_by_model(snapshot: Snapshot) -> bool:
    """Under the rule judge, tests have a label and no status."""
    return not any(rows["status"].null_count for rows in snapshot.batches(TESTS, ["status"]))


def running_tests(snapshot: Snapshot, among: pa.Table | None = None) -> pa.Array:
    """Return the keys of the tests that still run. A removed or skipped test's last failure stays open for ever."""
    newest, parts = defaultdict[str, float](float), []
    for batch in snapshot.batches(TESTS, [*TEST, "is_gone", "status", "last_ran_at", "last_result_at"]):
        # A blocked test is still tried, and the rule judge does not say when a test last passed or failed.
        is_blocked = pc.is_in(batch["status"], texts(["blocked"]))
        ran_at = pc.if_else(is_blocked, batch["last_result_at"], batch["last_ran_at"])
        ran_us = pc.coalesce(ran_at, batch["last_result_at"]).cast(pa.int64())
        tests = pa.Table.from_batches([batch]).append_column("ran_us", ran_us)
        for row in tests.group_by("variant").aggregate([("ran_us", "max")]).to_pylist():
            newest[row["variant"]] = max(newest[row["variant"]], row["ran_us_max"] / 1e6)
        parts.append(tests if among is None else tests.filter(pc.is_in(tests["test_id"], among["test_id"].unique())))
    if not parts:
        return texts([])
    tests, of_variants = pa.concat_tables(parts), np.array(list(newest.values()))
    of_variant = of_variants[numbers(pc.index_in(tests["variant"], texts(newest)))]
    runs = numbers(tests["ran_us"]) / 1e6 >= of_variant - STILL_RUNS_WITHIN.total_seconds()
    runs &= of_variant >= of_variants.max() - _VARIANT_RUNS_WITHIN.total_seconds()
    is_gone = flags(pc.and_kleene(tests["is_gone"].is_valid(), tests["is_gone"]))
    return keys_of(kept(tests, runs & ~is_gone)).combine_chunks()


@dataclass(frozen=True)
class Suspect:
    commit: str
    blame: float
    title: str
    pull_request: int | None


@dataclass(frozen=True)
class FailedVerdict:
    time: datetime
    commit: str
    test_id: str
    variant: str
    message: str
    run_ids: tuple[str, ...]


@dataclass
class Breakage:
    # The name is the `breakage_id`. A break from outside has none, and is named after the commit that had passed.
    name: str
    is_from_outside: bool
    # `first` and `end` are positions; `is_failing` is false once a test has passed again or no longer runs.
    failures: pa.Table
    first_commit: str
    began_at: datetime
    # The fix is that of the last test to pass again. It is None while some tests still fail.
    fixed_commit: str | None
    fixed_at: datetime | None
    # `Breakages.describe` fills these two, with the likeliest suspect and the earliest verdict first.
    suspects: list[Suspect] = field(default_factory=list)
    failed_verdicts: list[FailedVerdict] = field(default_factory=list)

    @cached_property
    def failing(self) -> pa.Table:
        return self.failures.filter(self.failures["is_failing"])

    @property
    def state(self) -> Literal["open", "fixed", "abandoned"]:
        return "open" if len(self.failing) else "fixed" if self.fixed_at else "abandoned"

    @cached_property
    def test_ids(self) -> list[str]:
        """Return the ids of the broken tests, with the tests that still fail first."""
        return list(dict.fromkeys(self.failures["test_id"].to_pylist()))

    @cached_property
    def size(self) -> tuple[int, int]:
        return count_tests(self.failures)

    @cached_property
    def failing_size(self) -> tuple[int, int]:
        return count_tests(self.failing)

    @property
    def example(self) -> FailedVerdict | None:
        """Return the first failed verdict that has a message."""
        return next((each for each in self.failed_verdicts if each.message), None)

    @property
    def runs(self) -> list[tuple[str, str]]:
        """Return the id and the commit of each failing run, earliest first."""
        return list({run: each.commit for each in self.failed_verdicts for run in each.run_ids if run}.items())


def count_tests(rows: pa.Table) -> tuple[int, int]:
    """Count the distinct test ids, and the distinct pairs of test id and variant."""
    return len(rows["test_id"].unique()), len(keys_of(rows).unique())


def troubled_runs(verdict: Row) -> tuple[str, ...]:
    attempts = zip(verdict["attempts"] or "", verdict["run_ids"] or (), strict=False)
    return tuple(dict.fromkeys(run for letter, run in attempts if letter not in _UNTROUBLED))


class Spans:
    """Spans find the failure that a verdict belongs to. `failures` has the test, and positions `first` and `end`."""

    def __init__(self, failures: pa.Table) -> None:
        self.test_ids = failures["test_id"].unique().to_pylist()
        self._keys, self._end = keys_of(failures).unique(), numbers(failures["end"])
        self._test = self._number(failures)
        starts = pair(self._test, numbers(failures["first"]))
        self._order = np.argsort(starts)
        self._starts = starts[self._order]

    def row_of(self, verdicts: pa.Table) -> Ints:
        """Return each verdict's row in `failures`, or -1 if it belongs to no failure."""
        if not len(self._order):
            return np.full(len(verdicts), -1)
        test, position = self._number(verdicts), numbers(verdicts["position"])
        before = np.searchsorted(self._starts, pair(test, position), "right") - 1
        row = self._order[before]
        return np.where((before >= 0) & (self._test[row] == test) & (position < self._end[row]), row, -1)

    def _number(self, rows: pa.Table) -> Ints:
        return _index_in(keys_of(rows), self._keys, len(self._keys))


def failures_with_cause(history: Timeline, cause: str) -> pa.Table:
    columns = [*TEST, "last_passed_commit", "first_failed_commit", "fixed_commit", "breakage_id"]
    return _with_positions(
        _having(history.snapshot, FAILURES, [*columns, "reason", "cause"], "cause", [cause]), history
    )


def _with_positions(rows: pa.Table, history: Timeline) -> pa.Table:
    for name, column in (("first", "first_failed_commit"), ("end", "fixed_commit")):
        rows = rows.append_column(name, longs(_index_in(rows[column], history.commits["commit"], len(history))))
    return rows


class Breakages:
    def __init__(self, history: Timeline, running: pa.Array | None = None) -> None:
        self._history, self._snapshot = history, history.snapshot
        self._commits, self._times = history.commits["commit"].to_pylist(), history.commits["time"]
        rows = pa.concat_tables([self._of_failures(), self._of_passed_commits()])
        is_open = longs(numbers(rows["end"]) == len(history)).cast(pa.bool_())
        running = running_tests(self._snapshot, rows.filter(is_open)) if running is None else running
        rows = rows.append_column("is_failing", pc.and_(is_open, pc.is_in(keys_of(rows), running)))
        self.failures = rows.sort_by(
            [("name", "ascending"), ("is_failing", "descending"), *((n, "ascending") for n in TEST)]
        )

    def all(self, test_id: str | None = None) -> list[Breakage]:
        """Return every breakage, or only the breakages that broke `test_id`."""
        rows = self.failures
        if test_id is not None:
            own = rows.filter(pc.is_in(rows["test_id"], texts([test_id])))
            rows = rows.filter(pc.is_in(rows["name"], own["name"].combine_chunks()))
        _, starts, sizes = np.unique(
            _index_in(rows["name"], rows["name"].unique(), 0), return_index=True, return_counts=True
        )
        return [self._breakage(rows.slice(start, size)) for start, size in zip(starts, sizes, strict=True)]

    def describe(self, breakages: Sequence[Breakage], verdicts: pa.Table | None = None) -> None:
        """Fill in the breakages' suspects and failed verdicts.

        This reads more than `all`, so pass only the breakages to be shown, and their `earliest_verdicts` if at hand.
        """
        if verdicts is None:
            own = pc.is_in(self.failures["name"], texts([each.name for each in breakages]))
            verdicts = earliest_verdicts(self._history, self.failures.filter(own))
        blamed = _having(self._snapshot, SUSPECTS, SUSPECTS.names, "breakage_id", [each.name for each in breakages])
        titled = _having(self._snapshot, COMMIT_TITLES, COMMIT_TITLES.names, "commit", blamed["commit"].to_pylist())
        titles = {row["commit"]: (row["title"], row["pull_request"]) for row in titled.to_pylist()}
        suspects, failed_verdicts = defaultdict(list), defaultdict(list)
        for row in blamed.to_pylist():
            suspect = Suspect(row["commit"], row["blame"], *titles.get(row["commit"], ("", None)))
            suspects[row["breakage_id"]].append(suspect)
        for row in verdicts.to_pylist():
            commit, time = (
                self._commits[row["position"]],
                row["first_result_at"] or self._times[row["position"]].as_py(),
            )
            failed = FailedVerdict(
                time, commit, row["test_id"], row["variant"], row["message"] or "", troubled_runs(row)
            )
            failed_verdicts[row["name"]].append(failed)
        for each in breakages:
            culprit = each.first_commit  # This commit wins a tie, as under the rule judge.
            each.suspects = sorted(suspects[each.name], key=lambda it: (-it.blame, it.commit != culprit, it.commit))
            each.failed_verdicts = sorted(
                failed_verdicts[each.name], key=lambda it: (it.time, it.test_id, it.variant, it.commit)
            )

    def _of_failures(self) -> pa.Table:
        builds = _with_positions(self._snapshot.read(BUILD_FAILURES), self._history)
        builds = builds.append_column("reason", texts(["It stopped building."] * len(builds)))
        rows = pa.concat_tables(
            [builds, failures_with_cause(self._history, "breakage").select(builds.column_names).cast(builds.schema)]
        )
        # A failure with an earlier pass but no suspects is a break from outside.
        rows = rows.append_column("name", pc.coalesce(rows["breakage_id"], _outside_name(rows["last_passed_commit"])))
        return rows.filter(rows["name"].is_valid()).select([*TEST, "name", "reason", "first", "end"])

    def _of_passed_commits(self) -> pa.Table:
        """Return the breaks from outside that are still only a FLAKY verdict, since no later commit has failed yet."""
        columns = [*TEST, "reason", "position", "length", "is_open", "cause", "is_from_outside"]
        rows = _having(self._snapshot, JUDGED_VERDICTS, columns, "cause", ["breakage"])
        rows = rows.filter(rows["is_open"])
        has_failure = pc.is_in(keys_of(rows), keys_of(kept(rows, numbers(rows["length"]) > 0)).combine_chunks())
        # Where `is_from_outside` is null, every FLAKY verdict that is called a breakage is from outside.
        is_outside = pc.or_kleene(rows["is_from_outside"].is_null(), rows["is_from_outside"])
        rows = kept(rows, flags(is_outside) & ~flags(has_failure)).sort_by("position")
        rows = rows.take(longs(np.unique(_index_in(keys_of(rows), keys_of(rows), 0))))
        name, end = (
            _outside_name(self._history.commits["commit"].take(rows["position"])),
            np.full(len(rows), len(self._commits)),
        )
        columns_made = [*rows.select(TEST).columns, name, rows["reason"], rows["position"], longs(end)]
        return pa.Table.from_arrays(columns_made, [*TEST, "name", "reason", "first", "end"])

    def _breakage(self, failures: pa.Table) -> Breakage:
        name, first, ends = failures["name"][0].as_py(), numbers(failures["first"]).min(), numbers(failures["end"])
        end = -1 if flags(failures["is_failing"]).any() else ends[ends < len(self._commits)].max(initial=-1)
        fix = (self._commits[end], self._times[end].as_py()) if end >= 0 else (None, None)
        return Breakage(
            name, name.startswith("outside-"), failures, self._commits[first], self._times[first].as_py(), *fix
        )


def earliest_verdicts(history: Timeline, failures: pa.Table) -> pa.Table:
    """Return the first failing verdict in view for each breakage, commit and variant, with the breakage's `name`."""

    def earliest(rows: pa.Table) -> pa.Table:
        rows = rows.sort_by([("first_result_at", "ascending"), ("test_id", "ascending")])
        cell = pc.binary_join_element_wise(
            rows["name"], rows["position"].cast(pa.string()), rows["variant"], texts(["\0"])[0]
        )
        return rows.take(longs(np.unique(_index_in(cell, cell, 0))))

    spans, verdicts, parts = Spans(failures), [Outcome.FAILED, Outcome.FLAKY, Outcome.FAILED_TO_BUILD], []
    for part in history.non_passing(*QUOTED, verdicts=verdicts, test_ids=spans.test_ids):
        row = spans.row_of(part)
        parts.append(earliest(kept(part, row >= 0).append_column("name", failures["name"].take(longs(row[row >= 0])))))
    return earliest(pa.concat_tables(parts))


def verdicts_at(history: Timeline, wanted: pa.Table) -> dict[tuple[str, str, int], Row]:
    """Return the non-passing verdicts that `wanted` names by test and `position`, with the columns to quote."""
    key, view = [*TEST, "position"], history.only(numbers(wanted["position"]))
    spans = Spans(pa.table([*wanted.select(key).columns, pc.add(wanted["position"], 1)], [*TEST, "first", "end"]))
    parts = (kept(part, spans.row_of(part) >= 0) for part in view.non_passing(*QUOTED, test_ids=spans.test_ids))
    return {(row["test_id"], row["variant"], row["position"]): row for part in parts for row in part.to_pylist()}


def _outside_name(commits: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_replace_slice(commits, 0, 0, "outside-")


def _index_in(values: pa.ChunkedArray, among: pa.Array | pa.ChunkedArray, missing: int) -> Ints:
    """Return the index at which each value first appears in `among`, or `missing`."""
    found = pc.index_in(values, among).cast(pa.int64())
    return numbers(pc.coalesce(found, longs(np.array([missing]))[0]))


def _having(snapshot: Snapshot, table: Table, columns: Sequence[str], column: str, values: Sequence[str]) -> pa.Table:
    wanted, schema = texts(values), pa.schema(map(table.schema.field, columns))
    parts = (part.filter(pc.is_in(part[column], wanted)) for part in snapshot.batches(table, columns))
    return pa.Table.from_batches(parts, schema)
