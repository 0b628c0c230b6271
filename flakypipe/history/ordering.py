"""The order of commits (rules 1 and 2), and the blocks that they are cut into.

This works on the index of batches and never touches a result, so it is small enough for the driver.

A block's fingerprint covers all that its summaries depend on: its commits in order, the batches of results on each,
and the settings. Reusing the summaries of an unchanged fingerprint therefore equals a rebuild.
"""

import hashlib
import secrets
from datetime import date, timedelta

import pandas as pd

from flakypipe.history.packing import BLOCK_SIZE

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


_SUMMARY = ["block_fingerprint", "block", "summarised_by"]


def assign_blocks(
    timeline: pd.DataFrame, batches: pd.DataFrame, previous: pd.DataFrame, settings_digest: str, release_id: str
) -> pd.DataFrame:
    """Give tested commits a block and a slot. Blocks that `previous` lacks are to be summarised by `release_id`.

    Where such a block only adds commits to a previous one, the commits that they share name that as `carried_from`.
    """
    tested = timeline.loc[timeline["results"] > 0, [*COMMIT_KEY, "month"]].copy()
    rank = tested.groupby(["is_history", "month"]).cumcount()
    tested["slot"] = (rank % BLOCK_SIZE).astype("Int32")
    tested["number"] = tested.groupby(["is_history", "month", rank // BLOCK_SIZE]).ngroup()

    def fingerprint_of(block: pd.DataFrame) -> str:
        names = repr(block[[*COMMIT_KEY, "branch"]].drop_duplicates().to_numpy().tolist())
        content = block[["batch_id", "slot"]].to_numpy("<i8").tobytes() + names.encode()
        return hashlib.sha256(settings_digest.encode() + content).hexdigest()[:32]

    members = batches.merge(tested, on=COMMIT_KEY).sort_values(["number", "batch_id"])
    summarised = previous.dropna(subset=_SUMMARY)
    known = {row[0]: tuple(row) for row in summarised[_SUMMARY].drop_duplicates().itertuples(index=False)}
    firsts = summarised.assign(size=summarised.groupby("block")["slot"].transform("size"))[summarised["slot"] == 0]
    size_before = tested[tested["slot"] == 0].merge(firsts[[*COMMIT_KEY, "size"]]).set_index("number")["size"]
    blocks = []
    for number, block in members.groupby("number"):
        if (fingerprint := fingerprint_of(block)) in known:
            blocks.append((number, *known[fingerprint], 0, 0))
            continue
        shared = size_before.get(number, 0)
        start = known.get(fingerprint_of(block[block["slot"] < shared]))
        # A new name each time, because a kept file may still hold rows of an earlier block with this fingerprint.
        blocks.append(
            (number, fingerprint, secrets.randbits(63), release_id, *((start[1], shared) if start else (0, 0)))
        )
    types = {"number": "int64", "block": "Int64", "carried_from": "Int64"}
    named = pd.DataFrame(blocks, columns=["number", *_SUMMARY, "carried_from", "shared"]).astype(types)
    tested = tested.merge(named, on="number")
    tested["carried_from"] = tested["carried_from"].where(tested["slot"] < tested["shared"])
    return timeline.merge(tested.drop(columns=["number", "month", "shared"]), on=COMMIT_KEY, how="left")


def placements(timeline: pd.DataFrame, batches: pd.DataFrame) -> pd.DataFrame:
    """Each batch on a commit of `timeline`, with its block and slot, and whether it ran after the first day."""
    placed = batches.merge(timeline[[*COMMIT_KEY, "time", "block", "slot"]], on=COMMIT_KEY)
    first_day = placed.groupby(COMMIT_KEY)["first_at"].transform("min").dt.floor("D")
    return placed.assign(is_later_day=placed["first_at"].dt.floor("D") > first_day)
