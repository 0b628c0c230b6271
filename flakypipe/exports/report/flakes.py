"""Find when tests flaked, and how many commits the flakes affected."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.exports.report.period import Period
from flakypipe.exports.report.scan import in_batches, totals, with_columns
from flakypipe.history.breakages import keys_of
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import FAILURES
from flakypipe.warehouse import Snapshot

# A test is newly flaky only if it has no earlier flake in this many windows.
_REMEMBERED_WINDOWS = 3
_FEWEST_COMMITS = 5


@dataclass(frozen=True)
class Flakes:
    # For each `key`, this has `first_flake_at`, `last_flake_at` and `episodes`: the window's flakes, of any length.
    by_test: pa.Table
    # These count the window's tested commits that had a flake. Only the model knows which flakes turned a run red.
    commits: int
    red_commits: int
    # `trend` is a sentence that says whether flakiness is rising or falling.
    trend: str


def read_flakes(snapshot: Snapshot, period: Period, by_model: bool) -> Flakes:
    since = period.end - _REMEMBERED_WINDOWS * (period.end - period.window_start)
    flakes_at = Counter[int]()
    red: set[int] = set()

    def dated() -> Iterator[pa.Table]:
        for batch in _by_model(snapshot) if by_model else _by_rule(snapshot, period):
            rows = batch.filter(pc.field("at") >= since)
            flakes_at.update({each["values"]: each["counts"] for each in pc.value_counts(rows["position"]).to_pylist()})
            if by_model:
                red.update(rows.filter(pc.field("red_runs") > 0)["position"].unique().to_pylist())
            is_episode = pc.and_(rows["is_first"], pc.greater_equal(rows["at"], period.window_start))
            times = {"first_flake_at": rows["at"], "last_flake_at": rows["at"]}
            yield pa.table({"key": keys_of(rows), **times, "episodes": is_episode.cast(pa.int64())})

    by_test = totals(dated(), ["key"], {"first_flake_at": "min", "last_flake_at": "max", "episodes": "sum"})
    window = set(period.tested_in_window["position"].to_pylist())
    return Flakes(by_test, len(flakes_at.keys() & window), len(red & window), _trend(period, flakes_at))


def _trend(period: Period, flakes: Counter[int]) -> str:
    """Compare the window with the one before, or a short history's two halves. Each commit is one sample."""
    start = period.window_start - (period.end - period.window_start)
    before = period.tested.filter((pc.field("time") >= start) & (pc.field("time") < period.window_start))
    after, spans = period.tested_in_window, "in this window, against {} in the one before"
    if len(before) < _FEWEST_COMMITS:
        before, after = after[: len(after) // 2], after[len(after) // 2 :]
        spans = "in the later half of this window, against {} in the earlier"
    if min(len(before), len(after)) < _FEWEST_COMMITS:
        return "There are too few commits to tell whether flakiness is rising or falling."
    old, new = (np.array([flakes[at] for at in rows["position"].to_pylist()]) for rows in (before, after))
    rise, error = new.mean() - old.mean(), np.sqrt(old.var(ddof=1) / len(old) + new.var(ddof=1) / len(new))
    direction = "neither clearly rising nor falling" if abs(rise) <= 2 * error else "rising" if rise > 0 else "falling"
    return f"Flakiness is {direction}: {new.mean():,.2f} flakes a commit {spans.format(f'{old.mean():,.2f}')}."


def _by_model(snapshot: Snapshot) -> Iterator[pa.Table]:
    columns = [*TEST, "position", "last_result_at", "cause", "is_first", "red_runs"]
    for rows in in_batches(snapshot, JUDGED_VERDICTS, columns, pc.field("cause") == "flake"):
        yield with_columns(rows, at=rows["last_result_at"])


def _by_rule(snapshot: Snapshot, period: Period) -> Iterator[pa.Table]:
    columns = [*TEST, "first_failed_commit", "first_failed_at", "cause"]
    for rows in in_batches(snapshot, FAILURES, columns, pc.field("cause") == "flake"):
        position = period.position_of(rows["first_failed_commit"])
        yield with_columns(rows, position=position, at=rows["first_failed_at"], is_first=pa.repeat(True, len(rows)))
    for rows in period.history.non_passing("last_result_at", verdicts=[Outcome.FLAKY]):
        yield with_columns(rows, at=rows["last_result_at"], is_first=pa.repeat(True, len(rows)))
