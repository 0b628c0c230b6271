"""Check that sums agree when computed two ways. They cover all history, kept files too, but read few columns."""

from collections.abc import Callable, Iterator
from datetime import timedelta

import great_expectations.expectations as gxe
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.audit.structure import pseudonym_check
from flakypipe.pipeline.audit.validation import Check, CheckSuite
from flakypipe.tables.declaration import Table
from flakypipe.tables.judged import FAILURES, SUSPECTS
from flakypipe.tables.published import EDGES, MONTHLY_TRANSITIONS, OUTCOMES
from flakypipe.tables.store import BATCHES, LEDGER, READ_COMMITS, READ_REJECTIONS
from flakypipe.warehouse import Snapshot

_DAYS_TO_KNOW_THE_USUAL = 7


def suites_across_tables(snapshot: Snapshot, settings: Settings) -> Iterator[CheckSuite]:
    yield CheckSuite("commits", snapshot.read(READ_COMMITS, ["author"]).to_pandas(), [pseudonym_check()])
    yield _objects(snapshot)
    yield _totals(snapshot)
    yield _blame(snapshot)
    yield from _volume(snapshot, settings.unusual_volume_factor)


def _objects(snapshot: Snapshot) -> CheckSuite:
    ledger = snapshot.read(LEDGER, ["read_id", "is_duplicate", "rows_read", "rows_rejected"]).to_pandas()
    batches = snapshot.read(BATCHES, ["read_id", "table", "rows"]).to_pandas()
    commits = snapshot.read(READ_COMMITS, ["read_id"]).to_pandas().assign(rows=1)
    stored_rows = pd.concat([batches.loc[batches["table"] != READ_REJECTIONS.name, ["read_id", "rows"]], commits])
    stored = ledger["read_id"].map(stored_rows.groupby("read_id")["rows"].sum()).fillna(0)
    kept, duplicate = stored.where(~ledger["is_duplicate"], 0), stored.where(ledger["is_duplicate"], 0)
    rows = ledger.assign(accounted_for=kept + duplicate + ledger["rows_rejected"])
    return CheckSuite(
        "objects", rows, [_equal("rows read = kept + duplicate + rejected", "rows_read", "accounted_for")]
    )


def _totals(snapshot: Snapshot) -> CheckSuite:
    timeline = Timeline.of(snapshot, with_others=True)

    def total(table: Table, column: str, of: Callable[[pa.Array], pa.Scalar] = pc.sum) -> int:
        return sum(of(rows[column]).as_py() or 0 for rows in snapshot.batches(table, [column]))

    totals = {
        "stored_results": pc.sum(timeline.commits["results"], min_count=0).as_py(),
        "folded_results": timeline.count_results(),
        "history_results": pc.sum(timeline.commits.filter(pc.field("is_history"))["results"], min_count=0).as_py(),
        "outcome_results": total(OUTCOMES, "results"),
        "transitions": total(MONTHLY_TRANSITIONS, "transitions"),
        "negative_edges": total(MONTHLY_TRANSITIONS, "negative_edges"),
        "failures_after_a_pass": total(FAILURES, "last_passed_commit", pc.count),
    }
    rows = pd.DataFrame([totals]).assign(edges=snapshot.count(EDGES))
    checks = [
        _equal("every stored result is in a verdict, once", "stored_results", "folded_results"),
        _equal("outcomes count every result of the history, once", "history_results", "outcome_results"),
        _equal("monthly transitions add up to the edges", "transitions", "edges"),
        _equal("each negative edge opens one failure", "negative_edges", "failures_after_a_pass"),
    ]
    return CheckSuite("totals", rows, checks)


def _blame(snapshot: Snapshot) -> CheckSuite:
    blame = snapshot.read(SUSPECTS).to_pandas().groupby("breakage_id")["blame"].sum()
    named = sorted(
        {
            each
            for rows in snapshot.batches(FAILURES, ["breakage_id"])
            for each in rows[0].drop_null().unique().to_pylist()
        }
    )
    rows = blame.reindex(blame.index.union(named), fill_value=0.0).to_frame()
    sums_to_one = gxe.ExpectColumnValuesToBeBetween(column="blame", min_value=1 - 1e-6, max_value=1 + 1e-6)
    return CheckSuite("breakages", rows, [Check("blame sums to 1 per breakage", sums_to_one)])


def _volume(snapshot: Snapshot, factor: float) -> Iterator[CheckSuite]:
    release = snapshot.release
    per_day = snapshot.read(OUTCOMES).to_pandas().groupby("day")["results"].sum()
    before = per_day[[release.window_start <= day <= release.as_of - timedelta(days=1) for day in per_day.index]]
    if len(before) >= _DAYS_TO_KNOW_THE_USUAL:
        usual = float(before.median())
        is_usual = gxe.ExpectColumnSumToBeBetween(column="results", min_value=usual / factor, max_value=usual * factor)
        check = Check(f"the last day has about the usual {usual:,.0f} results", is_usual, is_blocking=False)
        yield CheckSuite("volume", pd.DataFrame({"results": [per_day.get(release.as_of, 0)]}), [check])


def _equal(name: str, left: str, right: str) -> Check:
    return Check(name, gxe.ExpectColumnPairValuesToBeEqual(column_A=left, column_B=right))
