"""From the stored summaries of a batch to the judge's `History`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.history.arrays import Array, pair
from flakypipe.history.names import Names, all_verdicts, carried_on
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.pipeline.judge.attempts import read_attempts
from flakypipe.pipeline.judge.batches import Batch
from flakypipe.pipeline.judge.history import History, Scene
from flakypipe.pipeline.judge.identity import moves_of
from flakypipe.pipeline.judge.marks import marked_culprits, marked_outages, telling_marks
from flakypipe.pipeline.judge.messages import read_messages
from flakypipe.pipeline.judge.priors import PRIORS
from flakypipe.tables.declaration import TEST
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.store import RULE_FAILURES
from flakypipe.warehouse import Snapshot


def assemble(snapshot: Snapshot, batch: Batch) -> History:
    """Its incidents also have `last_result_at`."""
    timeline, seen = Timeline.of(snapshot, with_others=True), batch.seen
    names, tests, verdicts = _tests(
        timeline.only([*seen, *batch.others]), moves_of(snapshot).filter(pc.field("last") < seen.stop)
    )
    scene, marks = scene_of(snapshot, batch, tests), telling_marks(snapshot)

    columns = ("attempts", "run_ids", "message", "last_result_at")
    rows = pa.concat_tables(timeline.only(seen).incidents(*columns, verdicts=[Outcome.FAILED, Outcome.FLAKY]))
    facts = [
        rows.select(["position", "last_result_at", "message", "attempts"]).to_pandas(),
        read_attempts(rows, marked_outages(marks)),
    ]
    incidents = pd.concat(facts, axis=1).assign(
        test=names.number(rows), is_flaky=pc.equal(rows["verdict"], Outcome.FLAKY).to_numpy()
    )
    incidents = incidents.sort_values(["test", "position"], ignore_index=True)
    incidents = read_messages(incidents, pd.factorize(tests["known_as"])[0], PRIORS.messages)
    failures, incidents["failure"] = _failures(_overlapping(snapshot, seen), names, incidents, seen)
    failures["marked_culprit"] = marked_culprits(marks, failures, tests, scene.commits["commit"])
    return History(**vars(scene), verdicts=verdicts, failures=failures, incidents=incidents)


def scene_of(snapshot: Snapshot, batch: Batch, tests: pd.DataFrame) -> Scene:
    commits = Timeline.of(snapshot).commits.select(["commit", "time", "month", "is_tested"])
    commits = commits[: batch.seen.stop].to_pandas()
    commits["is_tested"] &= commits.index >= batch.seen.start
    paths = snapshot.read(CHANGES)
    changed = pd.Index(commits["commit"]).get_indexer(paths["commit"].to_pandas())
    changes = pd.DataFrame({"position": changed, "path": paths["path"].to_numpy()})[changed >= 0]
    reach = batch.records.reach(snapshot, pa.table(tests[[*TEST, "file"]])) if batch.records else None
    return Scene(tests, commits, changes, reach)


def _tests(timeline: Timeline, moves: pa.Table) -> tuple[Names, pd.DataFrame, Verdicts]:
    names, verdicts = all_verdicts(timeline)
    own, side = verdicts.on(timeline.is_history), verdicts.on(~timeline.is_history)
    # Whether a failing test passed on its other variants is worth knowing exactly.
    has_trouble = np.bincount(names.id_number, own.having("flaky", "failed").count())[names.id_number] > 0
    tests = names.frame()
    tests = tests.assign(
        known_as=pd.arrays.ArrowExtensionArray(carried_on(pa.table(tests), moves)["test_id"]),
        file=pd.arrays.ArrowExtensionArray(own.latest_text("file")),
        has_trouble=has_trouble,
        steps=own.steps.count(),
        side_steps=side.having("passing").count(),
        side_flakes=side.having("flaky").count(),
    )
    return names, tests, own.of(has_trouble)


def _overlapping(snapshot: Snapshot, seen: range) -> pa.Table:
    columns = [*TEST, *(name for name in RULE_FAILURES.names if name.endswith("_position"))]
    overlaps = (pc.field("first_failed_position") < seen.stop) & (pc.field("last_failed_position") >= seen.start)
    return snapshot.read_where(RULE_FAILURES, columns, overlaps)


def _failures(rows: pa.Table, names: Names, incidents: pd.DataFrame, seen: range) -> tuple[pd.DataFrame, Array]:
    """The failures as far as the batch sees them, and each incident's."""
    known = pd.DataFrame(
        {
            "test": names.number(rows),
            "began": rows["first_failed_position"].to_numpy(),
            "passed": rows["last_passed_position"].fill_null(-1).to_numpy(),
            "fixed": rows["fixed_position"].fill_null(seen.stop).to_numpy().clip(max=seen.stop),
        }
    )
    known = known[known["test"] >= 0].sort_values(["test", "began"])
    is_failed = ~incidents["is_flaky"].to_numpy()
    test, position = (incidents[name].to_numpy()[is_failed] for name in ("test", "position"))
    row = np.searchsorted(pair(known["test"].to_numpy(), known["began"].to_numpy()), pair(test, position), "right") - 1
    row, first, failure, length = np.unique(row, return_index=True, return_inverse=True, return_counts=True)
    failures = known.iloc[row].assign(first=position[first], last=position[first + length - 1], length=length)
    failures.loc[failures["began"] < seen.start, "passed"] = -1
    of_incident = np.full(len(incidents), -1)
    of_incident[is_failed] = failure
    return failures.reset_index(drop=True), of_incident
