"""What follows from the model's verdicts for failures, messages and open breakages."""

from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.analysis.rates import DECIMALS
from flakypipe.tables.columns import TEST

_IS_FLAKE = pc.field("cause") == "flake"


def judged_failures(rule_failures: pa.Table, verdicts: pa.Table) -> pa.Table:
    first = verdicts.filter(pc.field("is_first") & (pc.field("length") > 0))
    judged = first.select([*TEST, "position", "cause", "p_breakage", "breakage_id", "culprit", "reason", "hint"])
    judged = judged.append_column("signature", pc.if_else(pc.equal(first["signature"], ""), None, first["signature"]))
    # A left join, so that the audit sees a failure that the judge missed.
    return rule_failures.join(judged, [*TEST, "first_failed_position"], [*TEST, "position"], "left outer")


def flake_signatures(verdicts: pa.Table, since: datetime) -> pa.Table:
    """A failure that is still open may yet prove real, and must not teach anyone to excuse its message."""
    return _aggregate(
        verdicts.filter(_IS_FLAKE & ~pc.field("is_open") & (pc.field("last_result_at") >= since)),
        [*TEST, "signature", "hint"],
        flakes=("position", "count"),
        longest_failed_attempts=("failed_in_a_row", "max"),
        longest_failed_commits=("length", "max"),
        last_seen_at=("last_result_at", "max"),
    )


def message_groups(verdicts: pa.Table, since: datetime) -> pa.Table:
    recent = verdicts.filter((pc.field("signature") != "") & (pc.field("last_result_at") >= since))
    flakes = pc.equal(recent["cause"], "flake").cast(pa.int64())
    recent = recent.append_column("flakes", flakes).append_column("cost", pc.multiply(recent["red_runs"], flakes))
    sums = {"flakes": ("flakes", "sum"), "cost": ("cost", "sum")}
    return _aggregate(
        _aggregate(recent, [*TEST, "signature", "hint"], verdicts=("position", "count"), **sums),
        ["signature", "hint"],
        tests=("test_id", "count"),
        verdicts=("verdicts", "sum"),
        flakes=("flakes", "sum"),
        red_runs=("cost", "sum"),
        example_test_id=("test_id", "min"),
    )


def next_runs(open_failures: pa.Table, suspects: pd.DataFrame, tests: pa.Table, commits: pd.DataFrame) -> pd.DataFrame:
    """One step of a bisection weighted by blame. The last suspect is known to fail, so it is never the one to try."""
    preference = ["flake_rate", "mean_duration_s", *TEST]
    broken = open_failures.filter(pc.field("breakage_id").is_valid()).select([*TEST, "breakage_id"])
    candidates = tests.select(preference).join(broken, list(TEST), join_type="inner").to_pandas()
    witnesses = candidates.sort_values(preference).drop_duplicates("breakage_id")

    splits = suspects.merge(witnesses, on="breakage_id").merge(commits[["commit", "position"]], on="commit")
    blame = splits.sort_values("position").groupby("breakage_id")["blame"]
    splits = splits.assign(p_fails=blame.cumsum().round(DECIMALS), suspects=blame.transform("size"))
    splits = splits[splits["position"] < splits.groupby("breakage_id")["position"].transform("max")]
    unevenness = (splits["p_fails"] - 0.5).abs().round(DECIMALS)
    return splits.assign(unevenness=unevenness).sort_values(["unevenness", "position"]).drop_duplicates("breakage_id")


def _aggregate(rows: pa.Table, by: list[str], **columns: tuple[str, str]) -> pa.Table:
    names = {f"{source}_{function}": name for name, (source, function) in columns.items()}
    return rows.group_by(by).aggregate(list(columns.values())).rename_columns(names)
