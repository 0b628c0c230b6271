"""How many real breakages quarantine would have excused, and how many flakes it spares in return.

Each labelled failure meets the quarantine of the night before: the production rule, on the test's history cut off at
that midnight. Earlier flakes keep the causes that the whole history gives them. Neither the cap nor the check for
edits applies, and either could only excuse less.
"""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from flakypipe.core.outcomes import Outcome
from flakypipe.gate.quarantine import Quarantine
from flakypipe.history.packing import NON_PASSING, TIMELINE, VERDICT_BITS
from flakypipe.pipeline.status.conclusions import flake_signatures
from flakypipe.pipeline.status.quarantine import IS_SETTLED_FLAKE, held_on_evidence, quarantine_periods
from flakypipe.readers.reports import Case
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.store import RULE_FAILURES
from tests.support.environment import shared
from tests.support.pipeline import run_pipeline

SIMULATIONS = {"simulation": [], "simulation with retries": ["--seed", "5", "--set", "retry_share=0.5"]}


def first_failures(snapshot, truth):
    """The first failing verdict of each labelled failure, and the first position of its day."""
    commits = snapshot.read(TIMELINE, is_history=True).drop_null().to_pandas()
    commits["cutoff"] = commits.groupby(commits["time"].dt.date)["position"].transform("min")
    labels = pd.read_csv(truth, dtype=str, keep_default_na=False)
    labels["variant"] = labels.get("variant", "")
    firsts = snapshot.read(RULE_FAILURES, [*TEST, "first_failed_commit"]).to_pandas()
    cases = labels.merge(firsts.rename(columns={"first_failed_commit": "commit"})).merge(commits)
    cases = cases.merge(snapshot.read(NON_PASSING).to_pandas(), on=[*TEST, "block", "slot"])
    return cases.assign(case=cases.index.astype(str))


def quarantine_before(cases, snapshot, settings):
    """Each case becomes a variant of its own, so that one pass replays them all."""
    cuts = cases[[*TEST, "case", "cutoff", "time"]].assign(test=cases.index)
    ends = snapshot.read(RULE_FAILURES, [*TEST, "first_failed_position", "fixed_position"]).to_pandas()
    verdicts = snapshot.read(JUDGED_VERDICTS, is_first=True).to_pandas()
    verdicts = verdicts.merge(ends.rename(columns={"first_failed_position": "position"}), how="left").merge(cuts)
    verdicts = verdicts[verdicts["fixed_position"].fillna(verdicts["position"]) < verdicts["cutoff"]]

    commits = snapshot.read(TIMELINE, ["is_history", "position", "block", "slot"], is_history=True).drop_null()
    bits = snapshot.read(VERDICT_BITS, [*TEST, "block", "passing", "flaky"]).to_pandas()
    runs = bits.merge(cuts[list(TEST)].drop_duplicates()).merge(commits.to_pandas())
    is_clean = ((runs["passing"] & ~runs["flaky"]).to_numpy() >> runs["slot"].to_numpy()) & 1 == 1
    passes = {test: np.sort(positions) for test, positions in runs[is_clean].groupby(list(TEST))["position"]}

    flakes = pa.Table.from_pandas(verdicts).filter(IS_SETTLED_FLAKE).to_pandas().query("is_first")
    flakes = flakes[["test", "position"]].sort_values(["test", "position"]).merge(cuts, on="test", how="left")
    clean = np.array(
        [
            np.searchsorted(passes.get((flake.test_id, flake.variant), []), [flake.position, flake.cutoff])
            for flake in flakes.itertuples()
        ]
    )
    periods = quarantine_periods(flakes.assign(clean=clean[:, 0], clean_in_all=clean[:, 1]), settings)
    held = cuts.loc[held_on_evidence(periods)["test"]]
    recent = verdicts[verdicts["time"] - verdicts["last_result_at"] <= timedelta(days=90)]
    recent = pa.Table.from_pandas(recent.assign(variant=recent["case"]), JUDGED_VERDICTS.schema)
    signatures = {}
    for row in flake_signatures(recent, datetime(1970, 1, 1, tzinfo=UTC)).to_pylist():
        signatures.setdefault((row["test_id"], row["variant"]), []).append(row)
    test_rows = [{"since": "", "is_forced": False}]
    return Quarantine({(row.test_id, row.case): test_rows for row in held.itertuples()}, signatures)


@pytest.mark.parametrize("name", ["dask", *SIMULATIONS])
def test_share_of_real_breakages_excused(name, tmp_path):
    if name in SIMULATIONS:
        folder = tmp_path / "simulation"
        subprocess.run([sys.executable, shared("tools/simulate.py"), folder, *SIMULATIONS[name]], check=True)
    else:
        folder = shared("histories/dask-distributed-first-runs")
    context = run_pipeline(folder / "source", tmp_path / "warehouse", until="attribute")
    cases = first_failures(context.draft, folder / "truth/failures.csv")
    quarantine = quarantine_before(cases, context.draft, context.settings)

    def finding(case):
        attempts = (Case(case.test_id, Outcome.FAILED, message=case.message),) * case.attempts.count("F")
        return quarantine.judge(
            FoldedTest(case.test_id, case.case, Outcome.FAILED, attempts, ""), (case.test_id, case.case)
        )

    findings = list(map(finding, cases.itertuples()))
    cases["is_held"] = [found is not None for found in findings]
    cases["is_excused"] = [found is not None and found.is_excused for found in findings]
    real = cases[cases["cause"] == "breakage"]
    commits = real.groupby("culprit" if name in SIMULATIONS else "commit")["is_excused"].all()
    print(f"\n{name}: {(cases['message'] != '').mean():.0%} of the failures have a message")
    for label, flags in {
        "real failures in quarantine": real["is_held"],
        "real failures excused": real["is_excused"],
        "breaking commits with every failure excused": commits,
        "flakes excused": cases.loc[cases["cause"] == "flake", "is_excused"],
    }.items():
        print(f"  {label}: {flags.sum():,} of {len(flags):,} ({flags.mean():.1%})")
    assert real["is_excused"].mean() < cases.loc[cases["cause"] == "flake", "is_excused"].mean()
