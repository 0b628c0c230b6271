"""Read all that a release knows of one test."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import numbers, texts
from flakypipe.core.lookup import near, same_as, spellings
from flakypipe.core.outcomes import Outcome
from flakypipe.errors import FlakypipeError
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.tables.declaration import TEST, Row, Table
from flakypipe.tables.flakes import FLAKE_SIGNATURES, NEXT_RUNS, QUARANTINE
from flakypipe.tables.judged import FAILURES, TESTS


@dataclass(frozen=True)
class Record:
    test_id: str
    variant: str
    # Each commit of the history that ran the test gives a time and a verdict, oldest first.
    verdicts: list[tuple[datetime, Outcome]]
    # These are the test's rows in `tests` and `quarantine`. The first is None if it has no result in the window.
    status_row: Row | None
    quarantine: Row | None
    failures: list[Row]
    signatures: list[Row]
    next_run: Row | None
    # This is the time, the commit and the row of the newest verdict that has a message.
    last_message: tuple[datetime, str, Row] | None


def find_test(history: Timeline, typed: str, aliases: Mapping[str, str]) -> str:
    """Return the id that the tables use for a typed id, which may be in a runner's own form."""
    for each in dict.fromkeys(aliases.get(each, each) for each in spellings(typed)):
        if any(map(len, history.summaries("test_id", test_ids=[each]))):
            return each
    known = history.snapshot.read(TESTS, ["test_id"])["test_id"].unique().sort().to_pylist()
    if len(same := same_as(typed, known)) == 1:
        return same[0]
    similar = same[:5] or near(typed, known)
    advice = f" Did you mean {' or '.join(similar)}?" if similar else ""
    raise FlakypipeError(f"The history has no test {typed}.{advice}")


def read_records(history: Timeline, test_id: str, variant: str | None = None) -> list[Record]:
    """Return a record for each of the test's variants, or only for `variant`."""
    snapshot = history.snapshot

    def rows(table: Table) -> list[Row]:
        parts = (part.filter(pc.is_in(part["test_id"], texts([test_id]))) for part in snapshot.batches(table))
        return [row for part in parts for row in part.to_pylist()]

    verdicts = _verdicts(history, test_id)
    variants = list(verdicts)
    if variant is not None and variant not in variants:
        raise FlakypipeError(f"{test_id} has no variant {variant!r}. It has {', '.join(map(repr, variants))}.")

    status_row, held = ({row["variant"]: row for row in rows(table)} for table in (TESTS, QUARANTINE))
    failures = sorted(rows(FAILURES), key=lambda row: row["first_failed_at"], reverse=True)
    signatures = sorted(rows(FLAKE_SIGNATURES), key=lambda row: (-row["flakes"], row["signature"]))
    next_runs = {row["breakage_id"]: row for row in snapshot.read(NEXT_RUNS).to_pylist()}

    non_passing = pa.concat_tables(
        history.non_passing("message", "attempts", "run_ids", test_ids=[test_id])
    ).to_pylist()
    last_messages = {
        row["variant"]: (*(history.commits[name][row["position"]].as_py() for name in ("time", "commit")), row)
        for row in sorted(non_passing, key=lambda row: row["position"])
        if row["message"]
    }

    def record(name: str) -> Record:
        own_failures = [row for row in failures if row["variant"] == name]
        still_open = next((row["breakage_id"] for row in own_failures if row["fixed_commit"] is None), None)
        own_signatures = [row for row in signatures if row["variant"] == name and row["signature"]]
        return Record(
            test_id,
            name,
            verdicts[name],
            status_row.get(name),
            held.get(name),
            own_failures,
            own_signatures,
            next_runs.get(still_open),
            last_messages.get(name),
        )

    return [record(name) for name in variants if variant in (None, name)]


def _verdicts(history: Timeline, test_id: str) -> dict[str, list[tuple[datetime, Outcome]]]:
    """Return the test's times and verdicts by variant, with the variants in order of name."""
    rows = pa.concat_tables(history.summaries(*TEST, "ran", "passing", test_ids=[test_id]))
    variants = sorted(set(rows["variant"].to_pylist()))
    stored = Verdicts.among(history, rows, numbers(pc.index_in(rows["variant"], texts(variants))), len(variants))
    found: dict[str, dict[int, Outcome]] = {name: {} for name in variants}
    for verdict, each in ((Outcome.SKIPPED, stored.having("ran")), (Outcome.PASSED, stored.having("passing"))):
        for number, position in np.transpose(each.each()).tolist():
            found[variants[number]][position] = verdict
    for row in pa.concat_tables(history.non_passing(test_ids=[test_id])).to_pylist():
        found[row["variant"]][row["position"]] = Outcome(row["verdict"])
    times = history.commits["time"].to_pylist()
    return {name: [(times[at], verdict) for at, verdict in sorted(own.items())] for name, own in found.items()}
