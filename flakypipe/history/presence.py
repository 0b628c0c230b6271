"""When each test of the history was listed, counted in the runs of its variant."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import numbers
from flakypipe.history.arrays import pair
from flakypipe.history.timeline import Timeline


def presence_of(history: Timeline, totals: pa.Table) -> pd.DataFrame:
    """`totals`, with `has_passed` and `ended_badly`.

    `first_run` and `last_run` count the commits that its variant ran on, and `missed` those since.
    """
    variants, of_runs, positions = history.runs_of_variants()
    keys, variant = np.unique(pair(of_runs, positions)), numbers(pc.index_in(totals["variant"], variants))
    first, last = numbers(totals["first"]), numbers(totals["last"])
    first_run, last_run, end = (
        np.searchsorted(keys, pair(variant, at)) for at in (first, last, 0 * last + len(history))
    )
    tests: pd.DataFrame = totals.to_pandas(types_mapper={pa.string(): pd.ArrowDtype(pa.string())}.get)
    return tests.assign(
        has_passed=tests["passes"] > 0,
        ended_badly=tests["last_bad"] == last,
        first_run=first_run,
        last_run=last_run,
        missed=end - last_run - 1,
    )
