"""Cut a long history into batches of months, so that a night judges only what is new.

The judge also sees some commits on each side of a batch. Once those have arrived, later ones cannot change the result.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.marks import Kind, Mark
from flakypipe.core.privacy import MASKING_VERSION
from flakypipe.history.renames import moves_of
from flakypipe.history.timeline import Timeline
from flakypipe.history.updating import to_frame
from flakypipe.pipeline.records import Records
from flakypipe.tables.declaration import TEST
from flakypipe.tables.inputs import CHANGES, DIAGNOSES, MARKS
from flakypipe.tables.news import COMMIT_TITLES
from flakypipe.tables.store import RULE_FAILURES
from flakypipe.warehouse import Snapshot

_RUNS_BEFORE, _RUNS_AFTER = 150, 60


@dataclass(frozen=True)
class Batch:
    # The batch judges the first range of positions, and sees the second.
    judged: range
    seen: range
    # These are the positions of its months' commits outside the history, such as those of pull requests.
    others: Sequence[int]
    # The fingerprint is a hash of all that the judgement follows from.
    fingerprint: str
    # The batch's files are listed under its first month.
    month: str = ""
    # These are the last records of dependencies that the batch sees.
    records: Records | None = field(default=None, compare=False)


def batches_of(snapshot: Snapshot, settings: Settings) -> list[Batch]:
    failures: Counter[str] = Counter()
    for rows in snapshot.batches(RULE_FAILURES, ["month"]):
        failures.update({each["values"]: each["counts"] for each in pc.value_counts(rows["month"]).to_pylist()})
    timeline, moves = Timeline.of(snapshot, with_others=True), moves_of(snapshot)
    moves = moves.drop_columns("missed").append_column("commit", timeline.commits["commit"].take(moves["last"]))
    titles = snapshot.read(COMMIT_TITLES, ["commit", "title"])
    of_commits = [*map(pa.Table.to_pandas, (snapshot.read(CHANGES), titles, moves)), gate_findings(snapshot)]
    digests = pd.concat(
        (pd.util.hash_pandas_object(rows, index=False) % 2**32).set_axis(rows["commit"]) for rows in of_commits
    )
    marks = [(mark.kind, mark.run_id, mark.commit, mark.test_id, mark.variant) for mark in judged_marks(snapshot)]
    given = repr((marks, settings.flaky_transitions, settings.shared_cause_tests, settings.tests_per_task))
    changes, records = digests.groupby(level=0).sum(), Records.of(snapshot, settings)
    return list(_planned(timeline, changes, failures, settings.judge_batch_failures, given, records))


def gate_findings(snapshot: Snapshot) -> pd.DataFrame:
    """Return a row for each run in which the gate saw a test pass alone and keep failing in its order."""
    rows: pd.DataFrame = snapshot.read(DIAGNOSES, found_by="gate").to_pandas()
    return rows[[*TEST, "commit", "run_id", "is_excused"]].drop_duplicates()


def judged_marks(snapshot: Snapshot) -> list[Mark]:
    """Return the outages and culprits that people have marked, oldest first."""
    rows = snapshot.read(MARKS).filter(pc.field("kind").isin([Kind.OUTAGE.value, Kind.CULPRIT.value]))
    return sorted((Mark(**row) for row in rows.to_pylist()), key=lambda mark: (mark.marked_at, repr(mark)))


def _planned(
    timeline: Timeline,
    changes: "pd.Series[int]",
    failures_by_month: Mapping[str, int],
    size: int,
    given: str,
    records: Records,
) -> Iterator[Batch]:
    """Yield the batches. `changes` hashes each commit's paths, title and moves; `given` covers the other inputs."""
    commits = to_frame(timeline.commits.append_column("revision", timeline.revisions)).astype({"position": "int64"})
    commits["changes"] = commits["commit"].map(changes).fillna(0).astype(int)
    history, side = commits[timeline.is_history], commits[~timeline.is_history & timeline.is_tested]
    positions = np.flatnonzero(timeline.is_history & timeline.is_tested)
    row_hashes = pd.util.hash_pandas_object(history[["commit", "revision", "changes"]], index=False).to_numpy()

    start = failures = 0
    month_ends = history.groupby("month")["position"].max() + 1
    for month, stop in month_ends.items():
        failures += failures_by_month.get(str(month), 0)
        if failures < size and stop < len(history):
            continue
        first_run, end_run = np.searchsorted(positions, [start, stop])
        if first_run < end_run:
            first_seen = positions[max(first_run - _RUNS_BEFORE, 0)]
            last_seen = positions[min(end_run + _RUNS_AFTER, len(positions)) - 1]
            seen = timeline.widened(first_seen, last_seen)
            in_months = (side["month"] >= history["month"].iloc[start]) & (
                (side["month"] <= month) | (stop == len(history))
            )
            revisions = tuple(map(int, side.loc[in_months, "revision"].unique()))
            is_last = last_seen == positions[-1]
            known = records.newest(math.inf if is_last else history["time"].iloc[last_seen].timestamp())
            digest = hashlib.sha256(
                repr((MASKING_VERSION, given, known.fingerprint, start, stop, revisions)).encode()
                + row_hashes[: seen.stop].tobytes()
            )
            others, first_month = side.index[in_months].tolist(), history["month"].iloc[start]
            yield Batch(range(start, stop), seen, others, digest.hexdigest(), first_month, known)
        start, failures = stop, 0
