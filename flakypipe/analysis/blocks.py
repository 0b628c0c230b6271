"""Cut the timeline into blocks, and tell which blocks a night must summarise again.

A block's fingerprint covers all that its summaries depend on: its commits in order, the batches of results on each,
and the settings. Reusing the summaries of an unchanged fingerprint therefore equals a rebuild.
"""

import hashlib
import secrets

import pandas as pd

from flakypipe.analysis.timeline import COMMIT_KEY
from flakypipe.tables.store import BLOCK_SIZE

_SUMMARY = ["block_fingerprint", "block", "summarised_by"]


def assign_blocks(
    timeline: pd.DataFrame, batches: pd.DataFrame, previous: pd.DataFrame, settings_digest: str, release_id: str
) -> pd.DataFrame:
    """Give tested commits a block and a slot. Blocks that `previous` lacks are to be summarised by `release_id`."""
    tested = timeline.loc[timeline["results"] > 0, [*COMMIT_KEY, "month"]].copy()
    rank = tested.groupby(["is_history", "month"]).cumcount()
    tested["slot"] = (rank % BLOCK_SIZE).astype("Int32")
    tested["number"] = tested.groupby(["is_history", "month", rank // BLOCK_SIZE]).ngroup()

    members = batches.merge(tested, on=COMMIT_KEY).sort_values(["number", "batch_id"])
    summarised = previous[_SUMMARY].dropna().drop_duplicates()
    known = {row[0]: tuple(row) for row in summarised.itertuples(index=False)}
    blocks = []
    for number, block in members.groupby("number"):
        names = repr(block[["commit", "branch"]].drop_duplicates().to_numpy().tolist())
        content = block[["batch_id", "slot"]].to_numpy("<i8").tobytes() + names.encode()
        fingerprint = hashlib.sha256(settings_digest.encode() + content).hexdigest()[:32]
        # A new name each time, because a kept file may still hold rows of an earlier block with this fingerprint.
        blocks.append((number, *known.get(fingerprint, (fingerprint, secrets.randbits(63), release_id))))
    named = pd.DataFrame(blocks, columns=["number", *_SUMMARY]).astype({"number": "int64", "block": "Int64"})
    return timeline.merge(tested.merge(named, on="number").drop(columns=["number", "month"]), on=COMMIT_KEY, how="left")


def placements(timeline: pd.DataFrame, batches: pd.DataFrame) -> pd.DataFrame:
    """Each batch on a commit of `timeline`, with its block and slot, and whether it ran after the first day."""
    placed = batches.merge(timeline[[*COMMIT_KEY, "time", "block", "slot"]], on=COMMIT_KEY)
    first_day = placed.groupby(COMMIT_KEY)["first_at"].transform("min").dt.floor("D")
    return placed.assign(is_later_day=placed["first_at"].dt.floor("D") > first_day)
