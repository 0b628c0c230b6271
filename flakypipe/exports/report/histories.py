"""Build each listed test's strip, which has one cell for each column of commits, and find its latest events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Ints
from flakypipe.core.outcomes import Outcome
from flakypipe.exports.report.period import Period
from flakypipe.exports.report.scan import in_batches, with_columns
from flakypipe.history.arrays import pair
from flakypipe.history.breakages import keys_of
from flakypipe.history.verdicts import read_verdicts
from flakypipe.tables.declaration import TEST, Row, Table
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import FAILURES
from flakypipe.warehouse import Snapshot

EVENTS_SHOWN = 10


class Cell(IntEnum):
    """What one cell of a strip shows. Where commits share a column the highest shows, so no flake hides a breakage."""

    absent = 0
    passed = 1
    blocked = 2
    infrastructure = 3
    flake = 4
    unknown = 5
    # An edge passed and failed on one commit, as a breakage began or ended. No row of `failures` holds it.
    edge = 6
    breakage = 7


class Histories:
    def __init__(self, snapshot: Snapshot, period: Period, keys: list[str]) -> None:
        """Each of `keys` names one test on one variant."""
        self._snapshot, self._period, self._keys = snapshot, period, pa.array(keys, pa.string())
        self._ids = {key.partition("\0")[0] for key in keys}
        self._cells = np.zeros((len(keys), len(period.columns)), np.uint8)
        self._draw_passes()
        # Keys are test ids. An event is a failure's start, or a non-passing verdict that is not part of a failure.
        self.events: defaultdict[str, list[Row]] = defaultdict(list)
        newest = _newest_of_each_test(self._draw_non_passing())
        for event in newest.to_pylist():
            self.events[event["test_id"]].append(event)
        self._rows = {key: row for row, key in enumerate(keys)}

    def strip(self, keys: Iterable[str]) -> str:
        """Return a strip that has, in each column, the worst cell of the given tests."""
        cells = self._cells[[self._rows[key] for key in keys]].max(axis=0, initial=0)
        return str((cells + ord("0")).tobytes().decode())

    def _own(self, table: Table, *columns: str, where: pc.Expression | None = None) -> Iterator[pa.Table]:
        """Yield the table's rows for the listed tests, with each test's number in the column `test`."""
        for rows in in_batches(self._snapshot, table, [*TEST, *columns], where):
            test = pc.index_in(keys_of(rows), self._keys)
            yield with_columns(rows.select(columns), test=test).filter(test.is_valid())

    def _number(self, rows: pa.Table) -> Ints:
        return np.asarray(pc.index_in(keys_of(rows), self._keys).fill_null(-1).to_numpy(), np.int64)

    def _draw_passes(self) -> None:
        positions, columns = (self._period.drawn[name].to_numpy() for name in ("position", "column"))
        drawn = self._period.history.only(positions)
        for verdicts in read_verdicts(drawn, self._ids, self._number, len(self._keys), "passing"):
            test, position = verdicts.having("passing").each()
            self._cells[test, columns[positions.searchsorted(position)]] = Cell.passed

    def _draw_non_passing(self) -> Iterator[pa.Table]:
        failures, from_outside = self._failures(), self._breaks_from_outside()
        began = _verdict_keys(failures)
        for batch in self._period.history.non_passing("attempts", "run_ids", "message", test_ids=self._ids):
            own = with_columns(batch, test=self._number(batch))
            rows = own.filter((pc.field("test") >= 0) & (pc.field("verdict") != Outcome.PASSED))
            of_commit = {name: self._period.at(rows["position"], name) for name in ("commit", "time", "column")}
            rows = with_columns(rows, **of_commit)
            is_failed, is_flaky = (pc.equal(rows["verdict"], each) for each in (Outcome.FAILED, Outcome.FLAKY))
            latest = np.searchsorted(began, _verdict_keys(rows), "right") - 1
            failure = failures.take(pa.array(latest, mask=(latest < 0) | ~is_failed.to_numpy()))
            outside = from_outside.take(pc.index_in(_verdict_keys(rows), pa.array(_verdict_keys(from_outside))))
            of_flaky = pc.replace_substring(outside["cause"], "breakage", "edge")
            cause = pc.coalesce(failure["cause"], of_flaky, pc.if_else(is_flaky, "flake", "blocked"))

            cells = pc.index_in(cause, pa.array(Cell.__members__)).to_numpy().astype(np.uint8)
            test, column = rows["test"].to_numpy(), rows["column"].to_numpy()
            np.maximum.at(self._cells, (test[column >= 0], column[column >= 0]), cells[column >= 0])
            events = with_columns(
                rows,
                cause=cause,
                reason=pc.coalesce(failure["reason"], outside["reason"]),
                **{name: failure[name] for name in ("fixed_commit", "culprit", "breakage_id")},
            )
            yield events.filter(pc.equal(failure["position"], rows["position"]).fill_null(True))

    def _failures(self) -> pa.Table:
        columns = ("first_failed_commit", "fixed_commit", "cause", "breakage_id", "culprit", "reason")
        failures = pa.concat_tables(self._own(FAILURES, *columns))
        position = self._period.position_of(failures["first_failed_commit"])
        return with_columns(failures, position=position).sort_by([("test", "ascending"), ("position", "ascending")])

    def _breaks_from_outside(self) -> pa.Table:
        """Return the FLAKY verdicts whose cause, according to the judge, is not a flake."""
        is_outside = (pc.field("length") == 0) & (pc.field("cause") != "flake")
        return pa.concat_tables(self._own(JUDGED_VERDICTS, "position", "length", "cause", "reason", where=is_outside))


def _verdict_keys(rows: pa.Table) -> Ints:
    return pair(rows["test"].to_numpy(), rows["position"].to_numpy())


def _newest_of_each_test(batches: Iterator[pa.Table]) -> pa.Table:
    order = [("test_id", "ascending"), ("position", "descending"), ("variant", "ascending")]
    kept = next(batches)
    for batch in filter(len, batches):
        both = pa.concat_tables([kept, batch])
        in_order = pc.sort_indices(both, order)
        ids = both["test_id"].take(in_order)
        newer = pc.subtract(pc.rank(ids, tiebreaker="first"), pc.rank(ids, tiebreaker="min"))
        kept = both.take(in_order.filter(pc.less(newer, EVENTS_SHOWN)))
    return kept
