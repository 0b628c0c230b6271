"""Draw the negatives of `test_breaks` from the verdict bits."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.dataset.labels import with_commit
from flakypipe.tables.columns import TEST
from flakypipe.tables.store import BLOCK_SIZE, VERDICT_BITS
from flakypipe.warehouse import Snapshot

_FEWEST, _MOST = 5_000, 1_000_000


def sample_verdicts(
    snapshot: Snapshot, timeline: pd.DataFrame, wanted: int, random: np.random.Generator
) -> pd.DataFrame:
    """Passing and failing verdicts of the history, each drawn with a chance of one in `weight`.

    The weight is one power of two for all: a weight for each commit would tell how many tests the commit had.
    """
    blocks = timeline.loc[timeline["is_history"], "block"].dropna().unique()
    is_live = pc.field("block").isin(pa.array(blocks, pa.int64()))
    total = sum(
        int(np.bitwise_count(_decided(batch.filter(is_live))).sum())
        for batch in snapshot.batches(VERDICT_BITS, ["block", "passing", "failed"])
    )
    weight = 2 ** math.ceil(math.log2(max(total / min(max(wanted, _FEWEST), _MOST), 1)))

    drawn = []
    for batch in snapshot.batches(VERDICT_BITS, [*TEST, "block", "passing", "failed"]):
        cells = len(batch) * BLOCK_SIZE
        row, slot = np.divmod(random.choice(cells, random.binomial(cells, 1 / weight), replace=False), BLOCK_SIZE)
        has_verdict = _decided(batch)[row] >> slot & 1 == 1
        chosen = pa.table(batch).select([*TEST, "block"]).take(row[has_verdict])
        drawn.append(chosen.append_column("slot", pa.array(slot[has_verdict])))
    return with_commit(pa.concat_tables(drawn), timeline).assign(weight=float(weight))


def _decided(bits: pa.RecordBatch) -> np.typing.NDArray[np.int64]:
    return np.asarray(pc.bit_wise_or(bits["passing"], bits["failed"]))
