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
    unbuilt: pd.DataFrame = pa.concat_tables(
        history.non_passing("message", "run_ids", verdicts=[Outcome.FAILED_TO_BUILD])
    ).to_pandas()
    symptoms = {each: symptom(signature(each or "")) for each in unbuilt["message"].unique()}
    is_outside = unbuilt["message"].map(symptoms).isin(["machine", "network"])
    unbuilt = unbuilt.loc[~(is_outside | unbuilt["run_ids"].map(outages.issuperset)), [*TEST, "position"]]
    if unbuilt.empty:
        return unbuilt
    found = pd.concat(context.in_shards(partial(_steps_around, pa.Table.from_pandas(unbuilt, preserve_index=False))))
    found = found.groupby(level=0).agg({"stepped": "max", "passed": "max", "fixed": "min"})
    # One that was failing already has its breakage.
    unbuilt = unbuilt.reset_index(drop=True).join(found.query("0 <= passed == stepped"), how="inner")
    positions = unbuilt.groupby([*TEST, "passed", "fixed"])["position"]
    failures = positions.agg(first="min", last="max", runs="size").reset_index()
    noisy_runs = failures.loc[(failures["runs"] == 1) & (failures["fixed"] < len(history)), "first"].nunique()
    is_noisy = noisy_runs >= max(history.is_tested.sum() / 2, _RUNS_THAT_SHOW_NOISE)
    return failures[failures["runs"] >= _LASTING_RUNS].reset_index(drop=True) if is_noisy else failures


def _steps_around(unbuilt: pa.Table, shard: Draft) -> pd.DataFrame:
    """By row of `unbuilt`, as far as this shard's tests show: the last step, the last pass and the next step."""
    history = Timeline.of(shard)
    names, verdicts = steps_by_owner(history, _owners(shard.read(PRESENCE, ["test_id"]), unbuilt["test_id"].unique()))
    number = names.number(unbuilt)
    # Searches are several times faster in order.
    rows = np.argsort(number)[(number < 0).sum() :]
    test, position = number[rows], unbuilt["position"].to_numpy()[rows]
    (stepped, fixed), (passed, _) = (it.around(test, position) for it in (verdicts.steps, verdicts.having("passing")))
    return pd.DataFrame({"stepped": stepped, "passed": passed, "fixed": np.where(fixed < 0, len(history), fixed)}, rows)


def _owners(tests: pa.Table, unbuilt_ids: pa.Array) -> pa.Table:
    """A module that cannot be loaded is reported under its own name, so the steps of its tests count as its own."""
    ids = tests["test_id"].unique()
    levels = [pa.table({"test_id": ids, "owner": ids})]
    while len(nested := levels[-1].filter(pc.match_substring_regex(levels[-1]["owner"], "[:. ]"))):
        levels.append(nested.set_column(1, "owner", strip(nested["owner"], "[:. ]+[^:. ]*$")))
    return pa.concat_tables(levels).filter(pc.field("owner").isin(unbuilt_ids))
