"""Compute the figures that the charts show."""

import math
from collections import Counter
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import OWNERS, Outcome
from flakypipe.exports.report.scan import in_batches, totals
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.status.rates import Z_95
from flakypipe.tables.declaration import TEST, Row
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import EXTENSION_ATTRIBUTION, FAILURES
from flakypipe.tables.published import FAILED_ATTEMPTS, MONTHLY_TRANSITIONS, OUTCOMES
from flakypipe.warehouse import Snapshot

MONTHS_SHOWN, MONTHS_POOLED = 24, 12
RETRIED = "passed on a retry"
_EXTENSIONS_SHOWN, _LEAST_COMMITS = 12, 10


def daily_outcomes(snapshot: Snapshot) -> list[Row]:
    rows: list[Row] = snapshot.read(OUTCOMES).filter(pc.field("day") >= snapshot.release.window_start).to_pylist()
    return rows


def daily_trouble(history: Timeline, daily: list[Row]) -> Counter[tuple[date, str]]:
    """Count results by day and by who can fix them. A failure judged to be an outage counts as infrastructure."""
    snapshot, counts = history.snapshot, Counter[tuple[date, str]]()
    for row in (row for row in daily if row["owner"]):
        counts[row["day"], row["owner"]] += row["results"]
    is_outage = pc.field("cause") == "infrastructure"
    outages = snapshot.read_where(JUDGED_VERDICTS, [*TEST, "position", "cause"], is_outage)
    outages = outages.select(TEST).append_column("commit", history.commits["commit"].take(outages["position"]))
    is_moved = pc.field("outcome").isin([each.value for each, owner in OWNERS.items() if owner == "development"])
    is_moved &= pc.field("timestamp") >= snapshot.release.window_starts_at
    columns = [*TEST, "commit", "timestamp", "outcome"]
    for rows in in_batches(snapshot, FAILED_ATTEMPTS, columns, is_moved) if outages else ():
        days = rows.join(outages, [*TEST, "commit"], join_type="left semi")["timestamp"].cast(pa.date32())
        for each in pc.value_counts(days).to_pylist():
            counts[each["values"], "development"] -= each["counts"]
            counts[each["values"], "infrastructure"] += each["counts"]
    return +counts


def outcomes_by_owner(daily: list[Row]) -> list[Row]:
    def total(outcome: Outcome, column: str) -> float:
        return float(sum(row[column] for row in daily if row["outcome"] == outcome))

    return [
        {"outcome": each, "owner": OWNERS.get(each), **{name: total(each, name) for name in ("results", "duration_s")}}
        for each in (*OWNERS, Outcome.PASSED, Outcome.SKIPPED)
    ]


def last_months(snapshot: Snapshot, count: int) -> list[str]:
    last = snapshot.release.as_of.year * 12 + snapshot.release.as_of.month - 1
    return [f"{month // 12}-{month % 12 + 1:02}" for month in range(last - count + 1, last + 1)]


def monthly_failures(history: Timeline, by_model: bool) -> list[Row]:
    """Count each month's failures by cause, and the flakes that are in no failure because a retry passed."""
    snapshot, months = history.snapshot, history.commits["month"]
    counts: Counter[tuple[str, str]] = Counter()
    for rows in in_batches(snapshot, FAILURES, ["first_failed_at", "cause"]):
        for each in rows.group_by(rows.column_names).aggregate([([], "count_all")]).to_pylist():
            counts[f"{each['first_failed_at']:%Y-%m}", each["cause"]] += each["count_all"]
    is_retried = (pc.field("length") == 0) & (pc.field("cause") == "flake")
    judged = in_batches(snapshot, JUDGED_VERDICTS, ["position", "length", "cause"], is_retried)
    for rows in judged if by_model else history.non_passing(verdicts=[Outcome.FLAKY]):
        for each in pc.value_counts(months.take(rows["position"])).to_pylist():
            counts[each["values"], RETRIED] += each["counts"]
    shown = last_months(snapshot, MONTHS_SHOWN)
    return [{"month": month, "cause": cause, "failures": n} for (month, cause), n in counts.items() if month in shown]


def monthly_rates(snapshot: Snapshot, failures: list[Row]) -> list[Row]:
    """Return each month's flakes, retried or not, and its transitions, each as a `count` among the month's `steps`."""
    kinds = ("keep_succeed", "keep_failed", "transitions")
    is_shown = pc.field("month").isin(last_months(snapshot, MONTHS_SHOWN))
    sums = totals(
        in_batches(snapshot, MONTHLY_TRANSITIONS, ["month", *kinds], is_shown), ["month"], dict.fromkeys(kinds, "sum")
    )
    flakes: Counter[str] = Counter()
    for row in failures:
        flakes[row["month"]] += row["failures"] * (row["cause"] in ("flake", RETRIED))
    return [
        {"month": row["month"], "series": series, "count": count, "steps": sum(row[name] for name in kinds)}
        for row in sums.sort_by("month").to_pylist()
        for series, count in (("flakes", flakes[row["month"]]), ("transitions", row["transitions"]))
    ]


def extension_rates(snapshot: Snapshot) -> tuple[list[Row], int]:
    """Return the breakage rates of the most often changed extensions, and the number of extensions.

    Months are pooled, because one month has too few breakages to compare.
    """
    is_pooled = pc.field("month").isin(pa.array(last_months(snapshot, MONTHS_POOLED)))
    months = in_batches(snapshot, EXTENSION_ATTRIBUTION, where=is_pooled)
    pooled = totals(months, ["extension"], {"commits": "sum", "blame": "sum"})
    rows = pooled.sort_by([("commits", "descending"), ("extension", "ascending")])[:_EXTENSIONS_SHOWN].to_pylist()
    # The interval of a rare extension is so wide that it would flatten the rest.
    common = [row for row in rows if row["commits"] >= _LEAST_COMMITS] or rows
    return list(map(_with_rate, common)), len(pooled)


def _with_rate(row: Row) -> Row:
    """Add the breakage rate and its Poisson score interval to the row, as in `extension_attribution`."""
    blame, commits = row["blame"], row["commits"]
    centre, margin = blame + Z_95**2 / 2, Z_95 * math.sqrt(blame + Z_95**2 / 4)
    return row | {
        "rate": blame / commits,
        "low": max(centre - margin, 0) / commits,
        "high": (centre + margin) / commits,
    }
