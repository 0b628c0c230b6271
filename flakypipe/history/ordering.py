"""Put commits in order (rules 1 and 2), and cut them into blocks.

This works on the index of batches and never touches a result, so it is small enough for the driver.

A block is named by a hash of all that its summaries depend on: its commits in order, the batches of results on each,
and the settings. So reusing the summaries of a block with the same name equals a rebuild.
"""

import hashlib
from datetime import date, timedelta

import numpy as np
import pandas as pd

from flakypipe.history.packing import BLOCK_SIZE

COMMIT_KEY = ["commit", "is_history"]


def visible_batches(batches: pd.DataFrame, commits: pd.DataFrame, main_branch: str, as_of: date) -> pd.DataFrame:
    """Return the batches of results dated up to `as_of`, with `is_history` added."""
    seen = batches[batches["first_at"] < _end_of(as_of)]
    return seen.assign(is_history=seen["branch"].isin(["", main_branch]) | seen["commit"].isin(commits["commit"]))


def order_commits(batches: pd.DataFrame, commits: pd.DataFrame, as_of: date) -> pd.DataFrame:
    """Return every commit that is tested or listed, and no later than `as_of`, with its position."""
    tested = batches.groupby(COMMIT_KEY, as_index=False).agg(first_at=("first_at", "min"), results=("rows", "sum"))
    listed = commits.groupby("commit", as_index=False).agg(listed_at=("timestamp", "min"), given=("position", "min"))
    known = tested.merge(listed.assign(is_history=True), on=COMMIT_KEY, how="outer")
    known["time"] = known["listed_at"].fillna(known["first_at"])
    ordered = known[known["time"] < _end_of(as_of)].sort_values(["time", "given", "commit"], na_position="last")
    return ordered.assign(
        position=ordered.groupby("is_history").cumcount(),
        month=ordered["time"].dt.tz_localize(None).to_numpy("M8[M]").astype(str),
        is_listed=ordered["listed_at"].notna(),
        results=ordered["results"].fillna(0).astype("int64"),
    )[[*COMMIT_KEY, "position", "time", "month", "is_listed", "results"]]


def _end_of(day: date) -> pd.Timestamp:
    return pd.Timestamp(day + timedelta(days=1), tz="UTC")


def assign_blocks(timeline: pd.DataFrame, batches: pd.DataFrame, previous: pd.DataFrame, settings: str) -> pd.DataFrame:
    """Give tested commits a block and a slot.

    If a block only adds commits to a block of `previous`, the shared commits have the old block as `carried_from`.
    """
    tested = timeline.loc[timeline["results"] > 0, [*COMMIT_KEY, "month"]].copy()
    rank = tested.groupby(["is_history", "month"]).cumcount()
    tested["slot"] = (rank % BLOCK_SIZE).astype("Int32")
    tested["number"] = tested.groupby(["is_history", "month", rank // BLOCK_SIZE]).ngroup()

    def name_of(block: pd.DataFrame) -> int:
        commits = dict.fromkeys(zip(*(block[name].tolist() for name in (*COMMIT_KEY, "branch")), strict=True))
        slots = np.column_stack([block[name].to_numpy("<i8") for name in ("batch_id", "slot")])
        digest = hashlib.sha256(slots.tobytes() + repr((settings, list(map(list, commits)))).encode()).digest()
        return int.from_bytes(digest[:8]) >> 1

    sizes = previous["block"].value_counts()
    firsts = previous.loc[previous["slot"] == 0, [*COMMIT_KEY, "block"]]
    before = tested[tested["slot"] == 0].merge(firsts).set_index("number")["block"].to_dict()
    blocks = []
    for number, block in batches.merge(tested, on=COMMIT_KEY).sort_values(["number", "batch_id"]).groupby("number"):
        name, earlier = name_of(block), before.get(number, 0)
        has_grown = earlier not in (0, name) and earlier == name_of(block[block["slot"] < sizes[earlier]])
        blocks.append((number, name, earlier, sizes[earlier] if has_grown else 0))
    types = {"number": "int64", "block": "Int64", "carried_from": "Int64", "shared": "int64"}
    tested = tested.merge(pd.DataFrame(blocks, columns=list(types)).astype(types), on="number")
    tested["carried_from"] = tested["carried_from"].where(tested["slot"] < tested["shared"])
    return timeline.merge(tested.drop(columns=["number", "month", "shared"]), on=COMMIT_KEY, how="left")


def placements(timeline: pd.DataFrame, batches: pd.DataFrame) -> pd.DataFrame:
    """Return each batch on a commit of `timeline`, with its block and slot, and whether it ran after the first day."""
    placed = batches.merge(timeline[[*COMMIT_KEY, "time", "block", "slot"]], on=COMMIT_KEY)
    first_day = placed.groupby(COMMIT_KEY)["first_at"].transform("min").dt.floor("D")
    return placed.assign(is_later_day=placed["first_at"].dt.floor("D") > first_day)
