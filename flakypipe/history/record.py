"""All that a release knows of one test, read without Spark."""

import difflib
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.errors import FlakypipeError
from flakypipe.history.packing import INCIDENTS, TIMELINE, VERDICT_BITS
from flakypipe.tables.declaration import TEST, Table
from flakypipe.tables.flakes import FLAKE_SIGNATURES, NEXT_RUNS, QUARANTINE
from flakypipe.tables.judged import FAILURES, TESTS
from flakypipe.warehouse.snapshot import Snapshot

Row = dict[str, Any]

_NAMES_COMPARED = 20_000


@dataclass(frozen=True)
class Record:
    test_id: str
    variant: str
    # The timeline's row and the verdict, for each commit of the history that ran it, oldest first.
    verdicts: list[tuple[Row, Outcome]]
    # Its row in `tests`, unless it has no result in the window, and in `quarantine`.
    standing: Row | None
    quarantine: Row | None
    failures: list[Row]
    signatures: list[Row]
    next_run: Row | None


def read_records(snapshot: Snapshot, test_id: str, variant: str | None = None) -> list[Record]:
    """One for each variant."""

    def rows(table: Table, *columns: str) -> list[Row]:
        found: list[Row] = snapshot.read(table, [*TEST, *columns] if columns else None, test_id=test_id).to_pylist()
        return found

    timeline = snapshot.read(TIMELINE, ["commit", "is_history", "position", "time", "block", "slot"], is_history=True)
    commits = timeline.filter(pc.field("block").is_valid()).sort_by("position").to_pylist()
    blocks = {commit["block"] for commit in commits}
    ran = {
        (row["variant"], row["block"]): row
        for row in rows(VERDICT_BITS, "block", "ran", "passing")
        if row["block"] in blocks
    }
    variants = sorted({name for name, _ in ran})
    if not variants:
        raise FlakypipeError(f"The history has no test {test_id}.{_suggestion(snapshot, test_id)}")
    if variant is not None and variant not in variants:
        raise FlakypipeError(f"{test_id} has no variant {variant!r}. It has {', '.join(map(repr, variants))}.")

    incidents = {
        (row["variant"], row["block"], row["slot"]): row["verdict"]
        for row in rows(INCIDENTS, "block", "slot", "verdict")
    }

    def verdict(name: str, block: int, slot: int) -> Outcome | None:
        bits = ran.get((name, block))
        if not bits or not bits["ran"] >> slot & 1:
            return None
        quiet = Outcome.PASSED if bits["passing"] >> slot & 1 else Outcome.SKIPPED
        return Outcome(incidents.get((name, block, slot), quiet))

    standing, held = ({row["variant"]: row for row in rows(table)} for table in (TESTS, QUARANTINE))
    failures = sorted(rows(FAILURES), key=lambda row: row["first_failed_at"], reverse=True)
    signatures = sorted(rows(FLAKE_SIGNATURES), key=lambda row: (-row["flakes"], row["signature"]))
    next_runs = {row["breakage_id"]: row for row in snapshot.read(NEXT_RUNS).to_pylist()}

    def record(name: str) -> Record:
        own_failures = [row for row in failures if row["variant"] == name]
        still_open = next((row["breakage_id"] for row in own_failures if row["fixed_commit"] is None), None)
        verdicts = [(commit, found) for commit in commits if (found := verdict(name, commit["block"], commit["slot"]))]
        own_signatures = [row for row in signatures if row["variant"] == name and row["signature"]]
        return Record(
            test_id,
            name,
            verdicts,
            standing.get(name),
            held.get(name),
            own_failures,
            own_signatures,
            next_runs.get(still_open),
        )

    return [record(name) for name in variants if variant in (None, name)]


def _suggestion(snapshot: Snapshot, test_id: str) -> str:
    names = snapshot.read(TESTS, ["test_id"])["test_id"].unique().sort()
    containing = names.filter(pc.match_substring(names, test_id, ignore_case=True))[:3].to_pylist()
    similar = containing or difflib.get_close_matches(test_id[:300], names[:_NAMES_COMPARED].to_pylist(), cutoff=0.8)
    return f" Did you mean {' or '.join(similar)}?" if similar else ""
