"""Blame commits for tests that stop building. Rule 4 steps over such breakages, so `failures` has no row for them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.outcomes import Outcome
from flakypipe.core.packages import strip
from flakypipe.core.signatures import signature, symptom
from flakypipe.history.months import month_digests, month_ranges
from flakypipe.history.names import Names, steps_by_container
from flakypipe.history.timeline import Timeline
from flakypipe.judge.blame import BreakRates
from flakypipe.judge.changes import Changes
from flakypipe.judge.priors import PRIORS
from flakypipe.pipeline.checkpoints import Checkpoints
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.judging.batches import Batch, judged_marks
from flakypipe.pipeline.judging.loading import codebase_of, marked_culprits, marked_outages
from flakypipe.pipeline.judging.storing import named_breakages
from flakypipe.pipeline.judging.tasks import culprits_of
from flakypipe.pipeline.records import Records
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import UNBUILT_RUNS
from flakypipe.tables.judged import BUILD_FAILURES, SUSPECTS
from flakypipe.tables.store import PRESENCE
from flakypipe.warehouse import Draft

# Where most runs, and at least this many, have a build failure of just one run, a break must last `_LASTING_RUNS`.
_RUNS_THAT_SHOW_NOISE, _LASTING_RUNS = 20, 3


def blame_builds(context: Context) -> None:
    """Write `build_failures`, and add their suspects. A failure whose culprit already has a breakage joins it."""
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
    """Return each build failure's test and its positions `passed`, `first`, `last` and `fixed`, in order."""
    if Outcome.FAILED_TO_BUILD not in history.results_by_day()["outcome"].unique().to_pylist():
        return pd.DataFrame()
    inputs = {month: (digest, sorted(outages), len(context.shards)) for month, digest in month_digests(history).items()}
    kept = Checkpoints(context, "builds").restore([UNBUILT_RUNS], inputs)
    context.in_shards(partial(_add_unbuilt_runs, months=sorted(inputs.keys() - kept), outages=outages))

    # The steps around a run may lie in other months, and a module's tests in other shards.
    runs = context.draft.read(UNBUILT_RUNS)
    is_closed = (pc.field("stepped") >= 0) & (pc.field("fixed") >= 0)
    others = pd.concat(context.in_shards(partial(_with_all_steps, runs.filter(~is_closed).to_pandas())))
    others["fixed"] = others["fixed"].mask(others["fixed"] < 0, len(history))
    around = others.groupby([*TEST, "first", "last", "runs"]).agg({"stepped": "max", "passed": "max", "fixed": "min"})
    joined = pa.Table.from_pandas(_joined(around.reset_index()), runs.schema)
    # A test that was already failing has its breakage.
    follows_a_pass = (pc.field("passed") >= 0) & (pc.field("passed") == pc.field("stepped"))
    failures = pa.concat_tables([runs.filter(is_closed), joined]).filter(follows_a_pass)
    noisy_runs = failures.filter((pc.field("runs") == 1) & (pc.field("fixed") < len(history)))["first"].unique()
    if len(noisy_runs) >= max(history.is_tested.sum() / 2, _RUNS_THAT_SHOW_NOISE):
        failures = failures.filter(pc.field("runs") >= _LASTING_RUNS)
    rows: pd.DataFrame = failures.to_pandas()
    return rows.sort_values([*TEST, "first"], ignore_index=True)


def _add_unbuilt_runs(shard: Draft, months: Sequence[str], outages: set[str]) -> None:
    history = Timeline.of(shard)
    positions = month_ranges(history)
    for month in months:
        view = history.only(positions[month])
        parts = view.non_passing("message", "run_ids", verdicts=[Outcome.FAILED_TO_BUILD])
        rows = pa.concat_tables(parts).to_pandas()
        symptoms = {each: symptom(signature(each or "")) for each in rows["message"].unique()}
        is_marked = rows["run_ids"].map(outages.issuperset).astype(bool)
        rows = rows[~is_marked & ~rows["message"].map(symptoms).isin(["machine", "network"])]
        runs = _joined(_with_steps(rows.assign(first=rows["position"], last=rows["position"], runs=1), view))
        shard.add(UNBUILT_RUNS, pa.Table.from_pandas(runs, UNBUILT_RUNS.schema), (month,))


def _joined(runs: pd.DataFrame) -> pd.DataFrame:
    """Merge a test's runs that have no step between them."""
    between_steps = runs.groupby([*TEST, "stepped", "passed", "fixed"], as_index=False)
    return between_steps.agg({"first": "min", "last": "max", "runs": "sum"})


def _with_all_steps(runs: pd.DataFrame, shard: Draft) -> pd.DataFrame:
    return _with_steps(runs, Timeline.of(shard))


def _with_steps(runs: pd.DataFrame, history: Timeline) -> pd.DataFrame:
    """Add the positions of the last step, the last pass and the next step, or -1 where `history` has none."""
    stepped, passed, fixed = np.full((3, len(runs)), -1)
    if len(runs):
        tests = pa.table({name: pa.array(runs[name], pa.string()) for name in TEST})
        containers = _containers(history.snapshot.read(PRESENCE, ["test_id"]), tests["test_id"].unique())
        names, verdicts = steps_by_container(history, containers)
        number = names.number(tests)
        # Searches are several times faster with sorted input.
        rows = np.argsort(number)[(number < 0).sum() :]
        asked = number[rows], runs["first"].to_numpy()[rows]
        stepped[rows], fixed[rows] = verdicts.steps.around(*asked)
        passed[rows], _ = verdicts.having("passing").around(*asked)
    return runs.assign(stepped=stepped, passed=passed, fixed=fixed)


def _containers(tests: pa.Table, unbuilt_ids: pa.Array) -> pa.Table:
    """Pair each unbuilt id with the tests at or under it, as a module that cannot load is reported by its own name."""
    ids = tests["test_id"].unique()
    levels = [pa.table({"test_id": ids, "container": ids})]
    while len(nested := levels[-1].filter(pc.match_substring_regex(levels[-1]["container"], "[:. ]"))):
        levels.append(nested.set_column(1, "container", strip(nested["container"], "[:. ]+[^:. ]*$")))
    return pa.concat_tables(levels).filter(pc.field("container").isin(unbuilt_ids))
