"""What the order of a verdict's attempts says."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import CONTRADICT_A_PASS, MARKS, Outcome
from flakypipe.history.arrays import distinct_rows

_PASSES = MARKS[Outcome.PASSED] + MARKS[Outcome.FLAKY]
_FAILS = "".join(MARKS[outcome] for outcome in CONTRADICT_A_PASS)
_TROUBLE = _FAILS + MARKS[Outcome.FLAKY]
_FACTS = ("failed_attempts", "failed_in_a_row", "failed_later_runs", "red_runs")


def read_attempts(incidents: pa.Table, outages: Collection[str] = ()) -> pd.DataFrame:
    """For each row with `attempts` and `run_ids`, the facts that `describe` gives, and `is_marked_outage`."""
    runs = pc.binary_join(incidents["run_ids"].cast(pa.list_(pa.large_string())), pa.scalar("\n", pa.large_string()))
    shapes = pd.DataFrame({"marks": incidents["attempts"].to_numpy(), "runs": runs.to_numpy()})
    # Tests of one CI run share its id, so there are far fewer shapes than verdicts.
    distinct, shape = distinct_rows(shapes)
    facts = [describe(marks, runs.split("\n")) for marks, runs in distinct.to_numpy()]
    is_marked = [
        bool(outages)
        and all(run in outages for mark, run in zip(marks, runs.split("\n"), strict=False) if mark in _TROUBLE)
        for marks, runs in distinct.to_numpy()
    ]
    found = pd.DataFrame(np.array(facts, np.int64).reshape(-1, len(_FACTS))[shape], columns=list(_FACTS))
    return found.assign(is_marked_outage=np.array(is_marked, bool)[shape])


def describe(marks: str, runs: list[str]) -> tuple[int, int, int, int]:
    """Failed attempts, the most in a row, runs that failed after the last pass, and runs that failed with no pass."""
    failed = in_a_row = most_in_a_row = 0
    passing: set[str] = set()
    failing: set[str] = set()
    later: set[str | int] = set()
    for number, (mark, run) in enumerate(zip(marks, runs, strict=False)):
        if mark in _FAILS or mark == MARKS[Outcome.FLAKY]:
            failed, in_a_row = failed + 1, in_a_row + 1
            most_in_a_row = max(most_in_a_row, in_a_row)
        if mark in _PASSES:
            passing.add(run)
            later, in_a_row = set(), 0
        elif mark in _FAILS:
            failing.add(run)
            # Nobody retries a pass, so without run ids each attempt after one is a run of its own.
            if passing and not (run and run in passing):
                later.add(run or number)
    return failed, most_in_a_row, len(later), len(failing - passing)
