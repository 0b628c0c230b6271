"""Which results a run sees, and the order of commits (rules 1 and 2).

This works on the index of batches and never touches a result, so it is small enough for the driver.
"""

from datetime import date, timedelta

import pandas as pd

COMMIT_KEY = ["commit", "is_history"]


def visible_batches(batches: pd.DataFrame, commits: pd.DataFrame, main_branch: str, as_of: date) -> pd.DataFrame:
    """The batches of results dated up to `as_of`, and whether each is history."""
    seen = batches[batches["first_at"] < _end_of(as_of)]
    return seen.assign(is_history=seen["branch"].isin(["", main_branch]) | seen["commit"].isin(commits["commit"]))


def order_commits(batches: pd.DataFrame, commits: pd.DataFrame, as_of: date) -> pd.DataFrame:
    """Every commit that is tested or listed, and no later than `as_of`, with its position."""
    tested = batches.groupby(COMMIT_KEY, as_index=False).agg(first_at=("first_at", "min"), results=("rows", "sum"))
    listed = commits.groupby("commit", as_index=False).agg(listed_at=("timestamp", "min"), given=("position", "min"))
    known = tested.merge(listed.assign(is_history=True), on=COMMIT_KEY, how="outer")
    known["time"] = known["listed_at"].fillna(known["first_at"])
    ordered = known[known["time"] < _end_of(as_of)].sort_values(["time", "given", "commit"], na_position="last")
    return ordered.assign(
        position=ordered.groupby("is_history").cumcount(),
        month=ordered["time"].dt.strftime("%Y-%m"),
        is_listed=ordered["listed_at"].notna(),
        results=ordered["results"].fillna(0).astype("int64"),
    )[[*COMMIT_KEY, "position", "time", "month", "is_listed", "results"]]


def _end_of(day: date) -> pd.Timestamp:
    return pd.Timestamp(day + timedelta(days=1), tz="UTC")
