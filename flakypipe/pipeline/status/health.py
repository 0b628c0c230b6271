"""Work out each test's status, flake rate and cost in the window."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.core.packages import distinct
from flakypipe.core.privacy import mask_text
from flakypipe.core.text import counted
from flakypipe.history.arrays import Array, distinct_rows, high_of, low_of, sum_by
from flakypipe.history.tallies import BLOCKERS, Tallies
from flakypipe.pipeline.status.rates import wilson_interval
from flakypipe.tables.declaration import TEXT, TIME
from flakypipe.tables.flakes import NEW_ID


def with_health(
    tests: pa.Table,
    tallies: Tallies,
    verdicts: pd.DataFrame,
    open_failures: pd.DataFrame,
    held: pd.DataFrame,
    gone: pd.DataFrame,
) -> pa.Table:
    """Add each test's health from the window's `verdicts`. In each data frame, `test` is a row number of `tests`."""
    flaked = verdicts[verdicts["cause"] == "flake"]
    flakes = np.bincount(flaked["test"], minlength=len(tests))
    trials = flakes + tallies.passes

    # A break from outside is a FLAKY verdict that no step has followed.
    is_latest = verdicts["position"] >= tallies.last_step[verdicts["test"].to_numpy()]
    from_outside = verdicts[verdicts["is_open"] & (verdicts["length"] == 0) & is_latest]
    trouble = pd.concat(rows.set_index("test")[["cause", "reason"]] for rows in (open_failures, from_outside))
    is_blocked = high_of(tallies.last_blocker) > tallies.last_step
    facts = pd.DataFrame(
        {
            "flakes": flakes,
            "trials": trials,
            "blocker": np.where(is_blocked, low_of(tallies.last_blocker), -1),
            "evidence": held.set_index("test")["evidence"].reindex(range(len(tests)), fill_value=""),
            "is_absent": np.isin(np.arange(len(tests)), gone["test"][gone["missed"] > 0]),
            "new_id": gone.set_index("test")[NEW_ID].fillna("").reindex(range(len(tests)), fill_value=""),
        }
    ).join(trouble.reindex(range(len(tests)), fill_value=""))
    # Most tests differ in nothing but their count of passes.
    example, kind = distinct_rows(facts)
    statuses = [_status(row) for row in example.itertuples(index=False)]

    low, high = wilson_interval(flakes, trials)
    health = {
        "status": pa.array([status for status, _ in statuses], TEXT).take(kind),
        "reason": pa.array([reason for _, reason in statuses], TEXT).take(kind),
        "flakes": flakes,
        "flake_rate": flakes / np.maximum(trials, 1),
        "flake_rate_low": low,
        "flake_rate_high": high,
        "rerun_s": tallies.rerun_us / 1e6,
        "red_runs": sum_by(flaked["test"].to_numpy(), flaked["red_runs"].to_numpy(), len(tests)).astype(np.int64),
        "red_runs_of_id": _red_runs_of_ids(tests, flaked),
        "is_gone": np.isin(np.arange(len(tests)), gone["test"]),
        "last_ran_at": pa.array(tallies.last_ran_us, TIME, mask=tallies.last_step < 0),
    }
    return pa.table({**dict(zip(tests.column_names, tests.columns, strict=True)), **health})


def _red_runs_of_ids(tests: pa.Table, flaked: pd.DataFrame) -> Array:
    """Count each test id's red runs, once even if several variants failed. Without run ids, a commit is one run."""
    of_test, red = distinct(tests["test_id"])[0], flaked[flaked["red_runs"] > 0]
    runs = red[["position"]].assign(id=of_test[red["test"]], run=red["red_run_ids"].astype(str).str.split("\n"))
    return np.bincount(runs.explode("run").drop_duplicates()["id"], minlength=len(tests))[of_test]


def _status(it: Any) -> tuple[str, str]:
    """Return the first status that applies, and its reason."""
    if it.new_id:
        return "healthy", mask_text(f"It was moved or renamed, and its history goes on as {it.new_id}")
    if it.is_absent:
        return "healthy", "It is no longer reported: it was removed, or its id is not one that comes back."
    is_flaky = it.flakes or it.evidence
    # A failure that may be real makes a steady test broken, but would make a flaky one's quarantine flap.
    if it.cause == "breakage" or (it.cause == "unknown" and not is_flaky):
        return "broken", it.reason
    if it.cause == "infrastructure":
        return "blocked", it.reason
    if it.blocker >= 0:
        return "blocked", f"Its latest run {list(BLOCKERS.values())[it.blocker]}."
    verdicts = f"{counted(it.trials, 'verdict')} in the window."
    if is_flaky:
        record = f"It flaked in {it.flakes:,} of {verdicts}" if it.flakes else it.evidence
        return "flaky", f"{record} It is failing now." if it.cause else record
    if it.trials:
        return "healthy", f"It flaked in none of {verdicts}"
    return "healthy", "It neither flaked nor passed on a new commit in the window."
