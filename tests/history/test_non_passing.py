from itertools import product

import numpy as np
import pyarrow as pa

from flakypipe.core.outcomes import Outcome, fold
from flakypipe.history.interpretation import RANK
from flakypipe.history.non_passing import non_passing


def test_arrays_fold_any_three_attempts_as_the_gate_does():
    cases = list(product(Outcome, repeat=3))
    cell, attempt = np.divmod(np.arange(3 * len(cases)), 3)
    results = {"cell": cell, "attempt": attempt, "rank": [RANK[outcome] for case in cases for outcome in case]}
    results |= dict.fromkeys(("slot", "timestamp", "sequence", "duration_us", "occurrence"), 0 * cell)
    results |= dict.fromkeys(("run_id", "job", "message"), pa.repeat("x", len(cell)))
    folded = {cases[row["cell"]]: row["verdict"] for row in non_passing(pa.table(results)).to_pylist()}
    assert folded == {case: fold(case) for case in cases if fold(case) != Outcome.SKIPPED}
