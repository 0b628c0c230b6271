"""Build the judge's `History` from the stored summaries of a batch."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.hashes import full_names
from flakypipe.core.marks import Kind, Mark
from flakypipe.core.outcomes import CONTRADICT_A_PASS, LETTERS, Outcome
from flakypipe.history.arrays import Array, distinct_rows, pair
from flakypipe.history.names import Names, all_verdicts, under_new_ids
from flakypipe.history.renames import moves_of
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.judge.evidence.messages import read_messages
from flakypipe.judge.history import Codebase, History
from flakypipe.judge.priors import PRIORS
from flakypipe.pipeline.judging.batches import Batch, gate_findings, judged_marks
from flakypipe.tables.declaration import TEST
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.news import COMMIT_TITLES
from flakypipe.tables.store import RULE_FAILURES
from flakypipe.warehouse import Snapshot


def assemble(snapshot: Snapshot, batch: Batch) -> History:
    """Return the batch's history. Its non-passing verdicts also have the column `last_result_at`."""
    timeline, seen = Timeline.of(snapshot, with_others=True), batch.seen
    names, tests, verdicts = _tests(
        timeline.only([*seen, *batch.others]), moves_of(snapshot).filter(pc.field("last") < seen.stop)
    )
    codebase, marks = codebase_of(snapshot, batch, tests), judged_marks(snapshot)

    columns = ("attempts", "run_ids", "message", "last_result_at")
    rows = pa.concat_tables(timeline.only(seen).non_passing(*columns, verdicts=[Outcome.FAILED, Outcome.FLAKY]))
    facts = [
        rows.select(["position", "last_result_at", "message", "attempts"]).to_pandas(),
        read_attempts(rows, marked_outages(marks)),
    ]
    non_passing = pd.concat(facts, axis=1).assign(
        test=names.number(rows), is_flaky=pc.equal(rows["verdict"], Outcome.FLAKY).to_numpy()
    )
    non_passing = non_passing.sort_values(["test", "position"], ignore_index=True)
    non_passing = read_messages(non_passing, pd.factorize(tests["known_as"])[0], PRIORS.messages)
    found = gate_findings(snapshot).assign(is_polluted=True)
    found = found.assign(
        test=names.number(pa.table({name: pa.array(found[name], pa.string()) for name in TEST})),
        position=pd.Index(codebase.commits["commit"]).get_indexer(found["commit"]),
    )
    found = found.groupby(["test", "position"])[["is_polluted", "is_excused"]].sum()
    seen_by_gate = found.reindex(pd.MultiIndex.from_frame(non_passing[["test", "position"]]), fill_value=0)
    non_passing["is_polluted"] = seen_by_gate["is_polluted"].to_numpy() > 0
    # A run in which the gate excused the failure did not go red.
    non_passing["red_runs"] = (non_passing["red_runs"] - seen_by_gate["is_excused"].to_numpy(int)).clip(0)
    failures, non_passing["failure"] = _failures(_overlapping(snapshot, seen), names, non_passing, seen)
    failures["marked_culprit"] = marked_culprits(marks, failures, tests, codebase.commits["commit"])
    return History(**vars(codebase), verdicts=verdicts, failures=failures, non_passing=non_passing)


def codebase_of(snapshot: Snapshot, batch: Batch, tests: pd.DataFrame) -> Codebase:
    commits = Timeline.of(snapshot).commits.select(["commit", "time", "month", "is_tested"])
    commits = commits[: batch.seen.stop].to_pandas()
    commits["is_tested"] &= commits.index >= batch.seen.start
    commits["title"] = commits["commit"].map(snapshot.read(COMMIT_TITLES).to_pandas().set_index("commit")["title"])
    paths = snapshot.read(CHANGES)
    changed = pd.Index(commits["commit"]).get_indexer(paths["commit"].to_pandas())
    changes = pd.DataFrame({"position": changed, "path": paths["path"].to_numpy()})[changed >= 0]
    reach = batch.records.reach(snapshot, pa.table(tests[[*TEST, "file"]])) if batch.records else None
    return Codebase(tests, commits, changes, reach)


def _tests(timeline: Timeline, moves: pa.Table) -> tuple[Names, pd.DataFrame, Verdicts]:
    names, verdicts = all_verdicts(timeline)
    own, side = verdicts.on(timeline.is_history), verdicts.on(~timeline.is_history)
    # All variants of a failing or flaky test keep their verdicts, since it matters whether the others passed.
    ever_failed = np.bincount(names.id_number, own.having("flaky", "failed").count())[names.id_number] > 0
    tests = names.frame()
    tests = tests.assign(
        known_as=pd.arrays.ArrowExtensionArray(under_new_ids(pa.table(tests), moves)["test_id"]),
        file=pd.arrays.ArrowExtensionArray(own.latest_text("file")),
        ever_failed=ever_failed,
        steps=own.steps.count(),
        off_history_passes=side.having("passing").count(),
        off_history_flakes=side.having("flaky").count(),
    )
    return names, tests, own.of(ever_failed)


def _overlapping(snapshot: Snapshot, seen: range) -> pa.Table:
    columns = [*TEST, *(name for name in RULE_FAILURES.names if name.endswith("_position"))]
    overlaps = (pc.field("first_failed_position") < seen.stop) & (pc.field("last_failed_position") >= seen.start)
    return snapshot.read_where(RULE_FAILURES, columns, overlaps)


def _failures(rows: pa.Table, names: Names, non_passing: pd.DataFrame, seen: range) -> tuple[pd.DataFrame, Array]:
    """Return the failures as far as the batch sees them, and each verdict's row among them, or -1."""
    known = pd.DataFrame(
        {
            "test": names.number(rows),
            "began": rows["first_failed_position"].to_numpy(),
            "passed": rows["last_passed_position"].fill_null(-1).to_numpy(),
            "fixed": rows["fixed_position"].fill_null(seen.stop).to_numpy().clip(max=seen.stop),
        }
    )
    known = known[known["test"] >= 0].sort_values(["test", "began"])
    is_failed = ~non_passing["is_flaky"].to_numpy()
    test, position = (non_passing[name].to_numpy()[is_failed] for name in ("test", "position"))
    row = np.searchsorted(pair(known["test"].to_numpy(), known["began"].to_numpy()), pair(test, position), "right") - 1
    row, first, failure, length = np.unique(row, return_index=True, return_inverse=True, return_counts=True)
    failures = known.iloc[row].assign(first=position[first], last=position[first + length - 1], length=length)
    failures.loc[failures["began"] < seen.start, "passed"] = -1
    of_verdict = np.full(len(non_passing), -1)
    of_verdict[is_failed] = failure
    return failures.reset_index(drop=True), of_verdict


def marked_outages(marks: list[Mark]) -> set[str]:
    return {mark.run_id for mark in marks if mark.kind == Kind.OUTAGE and mark.run_id}


def marked_culprits(marks: list[Mark], failures: pd.DataFrame, tests: pd.DataFrame, commits: "pd.Series[str]") -> Array:
    """Return, for each failure, the position of the suspect that its test's latest mark names, or -1."""
    culprit = np.full(len(failures), -1)
    named = [(mark, mark.commit) for mark in marks if mark.kind == Kind.CULPRIT and mark.commit]
    if not named:
        return culprit
    whole = full_names([*commits, *(commit for _, commit in named)])
    positions = {whole.get(commit, commit): position for position, commit in enumerate(commits)}
    of_failure = tests.iloc[failures["test"]].reset_index(drop=True)
    for mark, commit in named:
        at = positions.get(whole.get(commit, commit), -1)
        is_suspect = ((failures["passed"] >= 0) & (failures["passed"] < at) & (failures["first"] >= at)).to_numpy()
        for row, test in of_failure[is_suspect & (of_failure["test_id"] == mark.test_id)].iterrows():
            if mark.covers(test["test_id"], test["variant"]):
                culprit[row] = at  # type: ignore[call-overload]
    return culprit


_PASSES = LETTERS[Outcome.PASSED] + LETTERS[Outcome.FLAKY]
_FAILS = "".join(LETTERS[outcome] for outcome in CONTRADICT_A_PASS)
_TROUBLE = _FAILS + LETTERS[Outcome.FLAKY]
_FACTS = ("failed_attempts", "failed_in_a_row", "failed_later_runs")


def read_attempts(non_passing: pa.Table, outages: Collection[str] = ()) -> pd.DataFrame:
    """Return, for each row's `attempts` and `run_ids`, the facts that `attempt_facts` gives, and `is_marked_outage`."""
    runs = pc.binary_join(non_passing["run_ids"].cast(pa.list_(pa.large_string())), pa.scalar("\n", pa.large_string()))
    shapes = pd.DataFrame({"attempts": non_passing["attempts"].to_numpy(), "runs": runs.to_numpy()})
    # Tests of one CI run share its id, so there are far fewer distinct rows than verdicts.
    distinct, shape = distinct_rows(shapes)
    facts = [attempt_facts(attempts, runs.split("\n")) for attempts, runs in distinct.to_numpy()]
    is_marked = [
        bool(outages)
        and all(run in outages for letter, run in zip(attempts, runs.split("\n"), strict=False) if letter in _TROUBLE)
        for attempts, runs in distinct.to_numpy()
    ]
    found = pd.DataFrame(
        np.array([each[:3] for each in facts], np.int64).reshape(-1, len(_FACTS))[shape], columns=list(_FACTS)
    )
    return found.assign(
        red_runs=np.array([len(each[3]) for each in facts], np.int64)[shape],
        red_run_ids=np.array(["\n".join(each[3]) for each in facts], object)[shape],
        is_marked_outage=np.array(is_marked, bool)[shape],
    )


def attempt_facts(attempts: str, runs: list[str]) -> tuple[int, int, int, list[str]]:
    """Count failed attempts, the most in a row, and failed runs after the last pass; list failed runs with no pass."""
    failed = in_a_row = most_in_a_row = 0
    passing: set[str] = set()
    failing: set[str] = set()
    later: set[str | int] = set()
    for number, (letter, run) in enumerate(zip(attempts, runs, strict=False)):
        if letter in _FAILS or letter == LETTERS[Outcome.FLAKY]:
            failed, in_a_row = failed + 1, in_a_row + 1
            most_in_a_row = max(most_in_a_row, in_a_row)
        if letter in _PASSES:
            passing.add(run)
            later, in_a_row = set(), 0
        elif letter in _FAILS:
            failing.add(run)
            # Nobody retries a pass, so without run ids each attempt after a pass is a run of its own.
            if passing and not (run and run in passing):
                later.add(run or number)
    return failed, most_in_a_row, len(later), sorted(failing - passing)
