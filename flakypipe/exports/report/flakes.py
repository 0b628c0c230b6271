"""When tests flaked, and how many commits that touched."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.exports.report.period import Period
from flakypipe.exports.report.scan import parts, totals, with_columns
from flakypipe.history.breakages import keys_of
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import FAILURES
from flakypipe.warehouse import Snapshot

# A test is newly flaky only if it has no earlier flake in this many windows.
REMEMBERED_WINDOWS = 3


@dataclass(frozen=True)
class Flakes:
    # By `key`: `first_flake_at`, `last_flake_at` and `episodes`, the window's flakes, however long each lasted.
    by_test: pa.Table
    # Of the window's tested commits. Only the model tells which flakes turned a run red.
    commits: int
    red_commits: int


def read_flakes(snapshot: Snapshot, period: Period, by_model: bool) -> Flakes:
    since = period.end - REMEMBERED_WINDOWS * (period.end - period.window_start)
    touched: set[int] = set()
    red: set[int] = set()

    def dated() -> Iterator[pa.Table]:
        for part in (_judged if by_model else _by_rule)(snapshot, period):
            rows = part.filter(pc.field("at") >= since)
            touched.update(rows["position"].unique().to_pylist())
            if by_model:
                red.update(rows.filter(pc.field("red_runs") > 0)["position"].unique().to_pylist())
            is_episode = pc.and_(rows["is_first"], pc.greater_equal(rows["at"], period.window_start))
            times = {"first_flake_at": rows["at"], "last_flake_at": rows["at"]}
            yield pa.table({"key": keys_of(rows), **times, "episodes": is_episode.cast(pa.int64())})

    by_test = totals(dated(), ["key"], {"first_flake_at": "min", "last_flake_at": "max", "episodes": "sum"})
    window = set(period.tested_in_window["position"].to_pylist())
    return Flakes(by_test, len(touched & window), len(red & window))


def _judged(snapshot: Snapshot, _period: Period) -> Iterator[pa.Table]:
    columns = [*TEST, "position", "last_result_at", "cause", "is_first", "red_runs"]
    for rows in parts(snapshot, JUDGED_VERDICTS, columns, pc.field("cause") == "flake"):
        yield with_columns(rows, at=rows["last_result_at"])


def _by_rule(snapshot: Snapshot, period: Period) -> Iterator[pa.Table]:
    columns = [*TEST, "first_failed_commit", "first_failed_at", "cause"]
    for rows in parts(snapshot, FAILURES, columns, pc.field("cause") == "flake"):
        position = period.look_up(rows["first_failed_commit"], "position")
        yield with_columns(rows, position=position, at=rows["first_failed_at"], is_first=pa.repeat(True, len(rows)))
    for rows in period.history.non_passing("last_result_at", verdicts=[Outcome.FLAKY]):
        yield with_columns(rows, at=rows["last_result_at"], is_first=pa.repeat(True, len(rows)))
