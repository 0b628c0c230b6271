"""Fold results into verdicts (rule 3), for the few verdicts that are more than a plain pass or skip."""

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import CONTRADICT_A_PASS, LETTERS, NO_FAILURE, PASSING, Outcome
from flakypipe.history.interpretation import OUTCOME_NAMES, RANK, is_among

# The keys after `sequence` only make the order of ties the same in every run.
_RUN_ORDER = ("timestamp", "attempt", "sequence", "rank", "run_id", "message", "duration_us", "job", "occurrence")
_TEXT = ("run_id", "job", "message")
_LETTERS = np.frombuffer("".join(LETTERS[outcome] for outcome in Outcome).encode(), np.uint8)


def non_passing(results: pa.Table) -> pa.Table:
    """Fold all the results, at least one, of each `cell` and `slot` into one row. A cell is a test in a block."""
    columns = {name: results[name] for name in ("cell", "slot", *_RUN_ORDER)}
    columns |= {name: results[name].cast(pa.large_string()) for name in _TEXT}
    columns["attempt"] = results["attempt"].fill_null(np.iinfo(np.int32).min)
    rows = pa.table(columns).sort_by([(name, "ascending") for name in columns]).combine_chunks()
    frame = rows.drop_columns(["message", "timestamp"]).to_pandas(strings_to_categorical=True)
    starts = np.flatnonzero(~frame.duplicated(["cell", "slot"]))
    offsets = pa.array(np.append(starts, len(rows)), pa.int32())
    rank, collides = frame["rank"].to_numpy(), _collides(frame)

    def in_any(is_so: npt.NDArray[np.bool_]) -> npt.NDArray[np.bool_]:
        return np.logical_or.reduceat(is_so, starts)

    is_contradicted = in_any(is_among(rank, Outcome.PASSED)) & in_any(is_among(rank, *CONTRADICT_A_PASS))
    verdict = np.select(
        [in_any(collides), is_contradicted],
        [np.minimum.reduceat(np.where(collides, rank, len(Outcome)), starts), RANK[Outcome.FLAKY]],
        np.minimum.reduceat(rank, starts),
    )
    explains = ~is_among(rank, Outcome.PASSED, Outcome.SKIPPED) & pc.not_equal(rows["message"], "").to_numpy()
    first_explained = np.minimum.reduceat(np.where(explains, np.arange(len(rows)), len(rows)), starts)
    is_rerun = frame.duplicated(["cell", "slot", "job", "occurrence", "run_id"]).to_numpy()
    folded = {
        "cell": rows["cell"].take(starts),
        "slot": rows["slot"].take(starts),
        "rank": verdict,
        "verdict": OUTCOME_NAMES.take(verdict),
        "is_collision": in_any(collides),
        "attempts": pa.StringArray.from_buffers(len(starts), offsets.buffers()[1], pa.py_buffer(_LETTERS[rank])),
        "run_ids": pa.ListArray.from_arrays(offsets, rows["run_id"].chunk(0)),
        "message": rows["message"].take(pa.array(first_explained, mask=~in_any(explains))).fill_null(""),
        "rerun_us": np.add.reduceat(frame["duration_us"].to_numpy() * is_rerun, starts),
        "first_result_at": rows["timestamp"].take(starts),
        "last_result_at": rows["timestamp"].take(offsets.to_numpy()[1:] - 1),
    }
    return pa.table(folded).filter(verdict != RANK[Outcome.SKIPPED])


def _collides(results: pd.DataFrame) -> npt.NDArray[np.bool_]:
    """Say which results collide: they failed in a lane that never passed, while another lane of the attempt passed.

    A lane is one job's results for one test. Within one upload, this is `fold_same_named` on arrays.
    """
    rank = results["rank"].to_numpy()
    marked = results.assign(has_passed=is_among(rank, *PASSING))
    lane = marked.groupby(["cell", "slot", "job", "occurrence"], observed=True, sort=False)
    run_attempt = marked.groupby(["cell", "slot", "run_id", "attempt"], observed=True, sort=False)
    has_namesakes = (run_attempt["occurrence"].transform("max") > 0).to_numpy(bool)
    is_one_attempt = (results["run_id"] != "") | has_namesakes
    has_passing_rival = is_one_attempt & run_attempt["has_passed"].transform("max")
    never_passed = ~lane["has_passed"].transform("max")
    is_trouble = is_among(rank, *CONTRADICT_A_PASS) | (has_namesakes & ~is_among(rank, *NO_FAILURE))
    return is_trouble & (never_passed & has_passing_rival).to_numpy(bool)
