"""A test that stops building is a breakage too, though rule 4 steps over it and `failures` has no row for it."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.core.packages import strip
from flakypipe.core.signatures import signature, symptom
from flakypipe.history.names import Names, steps_by_owner
from flakypipe.history.timeline import Timeline
from flakypipe.judge.blame import BreakRates
from flakypipe.judge.changes import Changes
from flakypipe.judge.priors import PRIORS
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.judging.batches import Batch, judged_marks
from flakypipe.pipeline.judging.loading import codebase_of, marked_culprits, marked_outages
from flakypipe.pipeline.judging.storing import named_breakages
from flakypipe.pipeline.judging.tasks import culprits_of
from flakypipe.pipeline.records import Records
from flakypipe.tables.declaration import TEST
from flakypipe.tables.judged import BUILD_FAILURES, SUSPECTS
from flakypipe.tables.store import PRESENCE
from flakypipe.warehouse import Draft

# Where most runs, and this many, lose some test's build for that run alone, a failure must last to be a break.
_RUNS_THAT_SHOW_NOISE, _LASTING_RUNS = 20, 3
_VERDICT = [*TEST, "position"]


def blame_builds(context: Context) -> None:
    """Write `build_failures`, and add their suspects. One whose culprit has a breakage already joins that."""
    draft = context.draft
    history, marks = Timeline.of(draft), judged_marks(draft)
    rows = _failures(context, history, marked_outages(marks))
    if rows.empty:
        draft.set_files(BUILD_FAILURES, [])
        return
    everything, tests = range(len(history)), rows.drop_duplicates(list(TEST), ignore_index=True)
    batch = Batch(everything, everything, (), "", records=Records.of(draft, context.settings).newest())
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


def _failures(context: Context, history: Timeline, outages: set[str]) -> pd.DataFrame:
    """Return the test and the positions `passed`, `first`, `last` and `fixed` of each, in order."""
    if Outcome.FAILED_TO_BUILD not in history.results_by_day()["outcome"].unique().to_pylist():
        return pd.DataFrame()
    unbuilt = pd.concat(context.in_shards(partial(_unbuilt, outages=outages)))
    # The tests of a module may all be in other shards.
    modules = unbuilt.loc[(unbuilt["stepped"] < 0) & (unbuilt["fixed"] == len(history)), _VERDICT]
    if len(modules) and context.shards()[1:]:
        elsewhere = pd.concat(context.in_shards(partial(_with_steps, modules))).groupby(_VERDICT, as_index=False)
        unbuilt = pd.concat([unbuilt, elsewhere.agg({"stepped": "max", "passed": "max", "fixed": "min"})])
    # One that was failing already has its breakage.
    unbuilt = unbuilt[(unbuilt["passed"] >= 0) & (unbuilt["passed"] == unbuilt["stepped"])]
    positions = unbuilt.groupby([*TEST, "passed", "fixed"])["position"]
    failures = positions.agg(first="min", last="max", runs="size").reset_index()
    noisy_runs = failures.loc[(failures["runs"] == 1) & (failures["fixed"] < len(history)), "first"].nunique()
    is_noisy = noisy_runs >= max(history.is_tested.sum() / 2, _RUNS_THAT_SHOW_NOISE)
    return failures[failures["runs"] >= _LASTING_RUNS].reset_index(drop=True) if is_noisy else failures


def _unbuilt(shard: Draft, outages: set[str]) -> pd.DataFrame:
    parts = Timeline.of(shard).non_passing("message", "run_ids", verdicts=[Outcome.FAILED_TO_BUILD])
    rows: pd.DataFrame = pa.concat_tables(parts).to_pandas()
    symptoms = {each: symptom(signature(each or "")) for each in rows["message"].unique()}
    is_outage = rows["message"].map(symptoms).isin(["machine", "network"]) | rows["run_ids"].map(outages.issuperset)
    return _with_steps(rows.loc[~is_outage, _VERDICT], shard)


def _with_steps(unbuilt: pd.DataFrame, shard: Draft) -> pd.DataFrame:
    """Add the last step, the last pass and the next step that this shard's tests show."""
    history, tests = Timeline.of(shard), pa.table({name: pa.array(unbuilt[name], pa.string()) for name in TEST})
    names, verdicts = steps_by_owner(history, _owners(shard.read(PRESENCE, ["test_id"]), tests["test_id"].unique()))
    number, (stepped, passed, fixed) = names.number(tests), np.full((3, len(unbuilt)), -1)
    # Searches are several times faster in order.
    rows = np.argsort(number)[(number < 0).sum() :]
    asked = number[rows], unbuilt["position"].to_numpy()[rows]
    stepped[rows], fixed[rows] = verdicts.steps.around(*asked)
    passed[rows], _ = verdicts.having("passing").around(*asked)
    return unbuilt.assign(stepped=stepped, passed=passed, fixed=np.where(fixed < 0, len(history), fixed))


def _owners(tests: pa.Table, unbuilt_ids: pa.Array) -> pa.Table:
    """A module that cannot be loaded is reported under its own name, so the steps of its tests count as its own."""
    ids = tests["test_id"].unique()
    levels = [pa.table({"test_id": ids, "owner": ids})]
    while len(nested := levels[-1].filter(pc.match_substring_regex(levels[-1]["owner"], "[:. ]"))):
        levels.append(nested.set_column(1, "owner", strip(nested["owner"], "[:. ]+[^:. ]*$")))
    return pa.concat_tables(levels).filter(pc.field("owner").isin(unbuilt_ids))
