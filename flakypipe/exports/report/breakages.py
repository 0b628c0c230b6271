"""Breakages with their tests and suspects: those still open first, then the newest."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.exports.report.period import Period
from flakypipe.exports.report.scan import Row, first_of_each, keys_of, matching, parts, totals, with_columns
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import NEXT_RUNS
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import FAILURES, SUSPECTS, TESTS
from flakypipe.warehouse import Snapshot

_SHOWN_OF_EACH_STATE, _TESTS_SHOWN, _SUSPECTS_SHOWN, _FILES_SHOWN = 25, 5, 3, 3
_FOLDED = {"tests": "sum", "unfixed": "sum", "failing": "sum", "began_at": "min", "fixed_at": "max"}


@dataclass(frozen=True)
class Breakages:
    # Each has a `state`: `open`, `fixed`, or `abandoned` if the tests that were not fixed no longer run.
    shown: list[Row]
    total: int
    new: int
    recently_fixed: int


def read_open_failures(snapshot: Snapshot) -> pa.Table:
    """By `key`, for tests that still run. The last failure of a deleted test stays open for ever."""
    columns = [*TEST, "fixed_commit", "first_failed_at", "cause", "breakage_id"]
    unfixed = pa.concat_tables(
        with_columns(rows, key=keys_of(rows)).drop_columns(list(TEST))
        for rows in parts(snapshot, FAILURES, columns, pc.field("fixed_commit").is_null())
    ).combine_chunks()
    running = (matching(rows, unfixed).filter(pc.field("key").is_valid()) for rows in parts(snapshot, TESTS, TEST))
    return pa.concat_tables(running).combine_chunks()


def read_breakages(snapshot: Snapshot, period: Period, open_failures: pa.Table) -> Breakages:
    every = totals(_failures(snapshot, period, open_failures), ["breakage_id"], _FOLDED)
    ended = pc.if_else(pc.greater(every["unfixed"], 0), "abandoned", "fixed")
    every = with_columns(every, state=pc.if_else(pc.greater(every["failing"], 0), "open", ended))
    is_open = pc.field("state") == "open"
    is_recently_fixed = (pc.field("state") == "fixed") & (pc.field("fixed_at") >= period.news_start)
    shown = [
        row
        for group in (is_open, is_recently_fixed, ~is_open & ~is_recently_fixed)
        for row in every.filter(group)
        .sort_by([("began_at", "descending"), ("breakage_id", "ascending")])[:_SHOWN_OF_EACH_STATE]
        .to_pylist()
    ]
    _add_details(snapshot, shown)
    new = every.filter(pc.field("began_at") >= period.news_start)
    return Breakages(shown, len(every), len(new), len(every.filter(is_recently_fixed)))


def _failures(snapshot: Snapshot, period: Period, open_failures: pa.Table) -> Iterator[pa.Table]:
    columns = [*TEST, "breakage_id", "first_failed_at", "fixed_commit"]
    for rows in parts(snapshot, FAILURES, columns, pc.field("breakage_id").is_valid()):
        is_unfixed = rows["fixed_commit"].is_null()
        yield with_columns(
            rows,
            tests=pa.repeat(1, len(rows)),
            unfixed=is_unfixed.cast(pa.int64()),
            failing=pc.and_(is_unfixed, pc.is_in(keys_of(rows), open_failures["key"])).cast(pa.int64()),
            began_at=rows["first_failed_at"],
            fixed_at=period.look_up(rows["fixed_commit"], "time"),
        )


def _add_details(snapshot: Snapshot, breakages: list[Row]) -> None:
    is_shown = pc.field("breakage_id").isin(pa.array([row["breakage_id"] for row in breakages], pa.string()))
    failures = parts(snapshot, FAILURES, [*TEST, "breakage_id", "fixed_commit", "reason", "signature"], is_shown)
    failures = (with_columns(rows, is_fixed=rows["fixed_commit"].is_valid()) for rows in failures)
    examples = _grouped(first_of_each(failures, "breakage_id", ["is_fixed", *TEST], _TESTS_SHOWN), "breakage_id")

    blamed = pa.concat_tables(parts(snapshot, SUSPECTS, where=is_shown))
    suspect_counts = {each["values"]: each["counts"] for each in pc.value_counts(blamed["breakage_id"]).to_pylist()}
    likeliest = first_of_each([blamed[:0], blamed], "breakage_id", ["-blame", "commit"], _SUSPECTS_SHOWN)
    suspects = _grouped(likeliest, "breakage_id")
    is_suspect = pc.field("commit").isin(likeliest["commit"].combine_chunks())  # An empty chunked array loses its type.
    changes = pa.concat_tables(parts(snapshot, CHANGES, where=is_suspect))
    files = _grouped(changes.sort_by("path"), "commit")
    next_runs = _grouped(pa.concat_tables(parts(snapshot, NEXT_RUNS, where=is_shown)), "breakage_id")

    for breakage in breakages:
        name = breakage["breakage_id"]
        for suspect in suspects[name]:
            paths = [row["path"] for row in files[suspect["commit"]]]
            suspect.update(files=paths[:_FILES_SHOWN], file_count=len(paths))
        breakage.update(
            examples=examples[name],
            suspects=suspects[name],
            suspect_count=suspect_counts.get(name, 0),
            next_run=next(iter(next_runs[name]), None),
        )


def _grouped(rows: pa.Table, column: str) -> defaultdict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows.to_pylist():
        groups[row[column]].append(row)
    return groups
