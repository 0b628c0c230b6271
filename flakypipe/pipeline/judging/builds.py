"""A test that stops building is a breakage too, though rule 4 steps over it and `failures` has no row for it."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.core.signatures import signature, symptom
from flakypipe.history.names import Names, steps_by_owner
from flakypipe.history.timeline import Timeline
from flakypipe.judge.blame import BreakRates
from flakypipe.judge.changes import Changes
from flakypipe.judge.priors import PRIORS
from flakypipe.pipeline.judging.batches import Batch, judged_marks
from flakypipe.pipeline.judging.loading import codebase_of, marked_culprits, marked_outages
from flakypipe.pipeline.judging.storing import named_breakages
from flakypipe.pipeline.judging.tasks import culprits_of
from flakypipe.pipeline.records import Records
from flakypipe.tables.declaration import TEST
from flakypipe.tables.judged import BUILD_FAILURES, SUSPECTS
from flakypipe.tables.store import PRESENCE
from flakypipe.warehouse import Draft


def blame_builds(draft: Draft, records: Records) -> None:
    """Write `build_failures`, and add their suspects. One whose culprit has a breakage already joins that."""
    history, marks = Timeline.of(draft), judged_marks(draft)
    rows = _failures(history, marked_outages(marks))
    if rows.empty:
        draft.set_files(BUILD_FAILURES, [])
        return
    everything, tests = range(len(history)), rows.drop_duplicates(list(TEST), ignore_index=True)
    batch = Batch(everything, everything, (), "", records=records)
    codebase = codebase_of(draft, batch, tests.assign(known_as=tests["test_id"], file=""))
    commit = codebase.commits["commit"]
    rows["test"] = Names(pa.table(rows[list(TEST)])).of_rows
    rows["marked_culprit"] = marked_culprits(marks, rows, tests, commit)
    is_outside = Changes(codebase).risky(rows["passed"].to_numpy(), rows["first"].to_numpy()) == 0
    rates = BreakRates(PRIORS.breaks.per_change.after(0, 0), np.full(3, PRIORS.breaks.per_touch.after(0, 0)))
    culprits = culprits_of(codebase, rows, [rates], is_outside & (rows["marked_culprit"].to_numpy() < 0))

    known = (
        draft.read(SUSPECTS)
        .to_pandas()
        .sort_values(["blame", "breakage_id"])
        .drop_duplicates("breakage_id", keep="last")
    )
    joined = commit.reindex(culprits.culprit).map(dict(zip(known["commit"], known["breakage_id"], strict=True)))
    own = np.where(joined.isna(), culprits.culprit, -1)
    ids, suspects = named_breakages(codebase, "build", own, culprits.suspects)
    bounds = {"last_passed_commit": "passed", "first_failed_commit": "first", "fixed_commit": "fixed"}
    rows = rows.assign(
        breakage_id=np.where(joined.isna(), ids, joined),
        **{name: commit.reindex(rows[column]).to_numpy() for name, column in bounds.items()},
    )
    draft.put(BUILD_FAILURES, pa.Table.from_pandas(rows, BUILD_FAILURES.schema, preserve_index=False))
    draft.add(SUSPECTS, suspects)


def _failures(history: Timeline, outages: set[str]) -> pd.DataFrame:
    """Return the test and the positions `passed`, `first`, `last` and `fixed` of each, in order."""
    unbuilt: pd.DataFrame = pa.concat_tables(
        history.non_passing("message", "run_ids", verdicts=[Outcome.FAILED_TO_BUILD])
    ).to_pandas()
    symptoms = {each: symptom(signature(each or "")) for each in unbuilt["message"].unique()}
    is_outage = unbuilt["message"].map(symptoms).isin(["machine", "network"]) | unbuilt["run_ids"].map(
        outages.issuperset
    )
    unbuilt = unbuilt.loc[~is_outage, [*TEST, "position"]].sort_values("position")
    if unbuilt.empty:
        return unbuilt
    steps = _steps(history, set(unbuilt["test_id"]))
    on_test: dict[str, Any] = {"on": "position", "by": list(TEST), "allow_exact_matches": False}
    unbuilt = pd.merge_asof(unbuilt, steps.assign(passed=steps["position"]), **on_test)
    later = steps.assign(fixed=steps["position"]).drop(columns="is_failing")
    unbuilt = pd.merge_asof(unbuilt, later, direction="forward", **on_test)
    # One that was failing already has its breakage.
    unbuilt = unbuilt[unbuilt["is_failing"].eq(False)].fillna({"fixed": len(history)})
    failures = unbuilt.astype({"passed": int, "fixed": int}).groupby([*TEST, "passed", "fixed"])["position"]
    return failures.agg(first="min", last="max").reset_index()


def _steps(history: Timeline, ids: set[str]) -> pd.DataFrame:
    """A module that cannot be loaded is reported under its own name, so the steps of its tests count as its own."""
    owners = [
        (test_id, test_id[:end])
        for rows in history.snapshot.batches(PRESENCE, ["test_id"])
        for test_id in pc.unique(rows["test_id"]).to_pylist()
        for end in (len(test_id), *(at for at, letter in enumerate(test_id) if letter in ":. "))
        if test_id[:end] in ids
    ]
    pairs = [{"test_id": test_id, "owner": owner} for test_id, owner in sorted(set(owners))]
    schema = pa.schema(dict.fromkeys(("test_id", "owner"), pa.string()))
    names, verdicts = steps_by_owner(history, pa.Table.from_pylist(pairs, schema))
    steps, passes = (
        pd.DataFrame(np.transpose(each.each()), columns=["test", "position"]).drop_duplicates()
        for each in (verdicts.steps, verdicts.having("passing"))
    )
    steps = steps.merge(passes.assign(has_passed=True), "left").join(names.table().to_pandas(), "test")
    return steps.assign(is_failing=steps["has_passed"].isna())[[*TEST, "position", "is_failing"]].sort_values(
        "position"
    )
