"""The tables that follow from the judge's verdicts and suspects.

Those are few beside the results, so these are tasks of plain Arrow code. As a dozen Spark queries they took longer to
plan than to run.
"""

from datetime import UTC, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config.night import JudgingSettings
from flakypipe.core.privacy import mask_text
from flakypipe.core.templates import templates
from flakypipe.history.arrays import distinct_rows
from flakypipe.history.names import Names, carried_on
from flakypipe.history.tallies import Tallies
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.context import Tables
from flakypipe.pipeline.judge.identity import moves_of
from flakypipe.pipeline.standing.health import with_health
from flakypipe.pipeline.standing.quarantine import (
    IS_SETTLED_FLAKE,
    evidence_among,
    held_on_evidence,
    quarantine,
    without_fixed,
)
from flakypipe.pipeline.standing.rates import DECIMALS
from flakypipe.pipeline.traits import flakes_by_trait
from flakypipe.tables import flakes, judged
from flakypipe.tables.declaration import TEST
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.marks import MARKS
from flakypipe.tables.store import AUTHORS, RULE_FAILURES
from flakypipe.warehouse import Snapshot


def judged_failures(rule_failures: pa.Table, verdicts: pa.Table) -> pa.Table:
    first = verdicts.filter(pc.field("is_first") & (pc.field("length") > 0))
    judged = first.select(
        [*TEST, "position", "cause", "p_breakage", "breakage_id", "culprit", "is_from_outside", "reason", "hint"]
    )
    judged = judged.append_column("signature", pc.if_else(pc.equal(first["signature"], ""), None, first["signature"]))
    # A left join, so that the audit sees a failure that the judge missed.
    return rule_failures.join(judged, [*TEST, "first_failed_position"], [*TEST, "position"], "left outer")


def flake_signatures(verdicts: pa.Table, since: datetime) -> pa.Table:
    settled = verdicts.filter(IS_SETTLED_FLAKE & (pc.field("last_result_at") >= since))
    return _aggregate(
        settled.append_column("template", _templates(settled)),
        [*TEST, "signature", "hint", "template"],
        flakes=("position", "count"),
        longest_failed_attempts=("failed_in_a_row", "max"),
        longest_failed_commits=("length", "max"),
        last_seen_at=("last_result_at", "max"),
    )


def _templates(flakes: pa.Table) -> pa.Array:
    """What varies is learned from a test on all its variants. A signature with several templates is its own."""
    rows = flakes.select(["test_id", "signature", "wording"]).to_pandas()
    said, row = distinct_rows(rows)
    found = {
        test_id: templates(dict.fromkeys(wordings, 1))
        for test_id, wordings in said.groupby("test_id")["wording"].agg(list).items()
    }
    template = pd.Series([found[test_id][text] for test_id, _, text in said.to_numpy()], said.index, object)
    is_one = template.groupby([said["test_id"], said["signature"]]).transform("nunique") == 1
    return pa.array(map(mask_text, template.where(is_one, said["signature"])), pa.string()).take(row)


def message_groups(verdicts: pa.Table, since: datetime) -> pa.Table:
    recent = verdicts.filter((pc.field("signature") != "") & (pc.field("last_result_at") >= since))
    flakes = pc.equal(recent["cause"], "flake").cast(pa.int64())
    recent = recent.append_column("flakes", flakes).append_column("cost", pc.multiply(recent["red_runs"], flakes))
    sums = {"flakes": ("flakes", "sum"), "cost": ("cost", "sum")}
    return _aggregate(
        _aggregate(recent, [*TEST, "signature", "hint"], verdicts=("position", "count"), **sums),
        ["signature", "hint"],
        tests=("test_id", "count"),
        verdicts=("verdicts", "sum"),
        flakes=("flakes", "sum"),
        red_runs=("cost", "sum"),
        example_test_id=("test_id", "min"),
    )


def next_runs(open_failures: pa.Table, suspects: pd.DataFrame, tests: pa.Table, commits: pd.DataFrame) -> pd.DataFrame:
    """One step of a bisection weighted by blame. The last suspect is known to fail, so it is never the one to try."""
    preference = ["flake_rate", "mean_duration_s", *TEST]
    broken = open_failures.filter(pc.field("breakage_id").is_valid()).select([*TEST, "breakage_id"])
    candidates = (
        tests.filter(~pc.field("is_gone")).select(preference).join(broken, list(TEST), join_type="inner").to_pandas()
    )
    witnesses = candidates.sort_values(preference).drop_duplicates("breakage_id")

    splits = suspects.merge(witnesses, on="breakage_id").merge(commits[["commit", "position"]], on="commit")
    blame = splits.sort_values("position").groupby("breakage_id")["blame"]
    splits = splits.assign(p_fails=blame.cumsum().round(DECIMALS), suspects=blame.transform("size"))
    splits = splits[splits["position"] < splits.groupby("breakage_id")["position"].transform("max")]
    unevenness = (splits["p_fails"] - 0.5).abs().round(DECIMALS)
    return splits.assign(unevenness=unevenness).sort_values(["unevenness", "position"]).drop_duplicates("breakage_id")


def _aggregate(rows: pa.Table, by: list[str], **columns: tuple[str, str]) -> pa.Table:
    names = {f"{source}_{function}": name for name, (source, function) in columns.items()}
    return rows.group_by(by).aggregate(list(columns.values())).rename_columns(names)


_WINDOWS_OF_SIGNATURES = 3
_VERDICT_FACTS = ("position", "last_result_at", "cause", "length", "is_first", "is_open", "red_runs")


def failures_and_tests(snapshot: Snapshot, rules: JudgingSettings) -> Tables:
    release, commits = snapshot.release, _commits(snapshot)
    since = datetime.combine(release.window_start, time(), UTC)
    signatures_since = since - timedelta(days=(_WINDOWS_OF_SIGNATURES - 1) * release.window_days)
    verdicts = snapshot.read(flakes.JUDGED_VERDICTS)
    failures = judged_failures(snapshot.read(RULE_FAILURES), verdicts)
    open_failures = failures.filter(pc.field("fixed_commit").is_null())
    verdicts = carried_on(verdicts, moves_of(snapshot))
    tests, held = _tests(snapshot, verdicts, open_failures, since, rules)
    suspects = snapshot.read(judged.SUSPECTS).to_pandas()
    return {
        judged.FAILURES: failures,
        judged.TESTS: tests,
        flakes.QUARANTINE: quarantine(tests, held, commits, release.as_of, rules),
        flakes.FLAKE_SIGNATURES: flake_signatures(verdicts, signatures_since),
        flakes.MESSAGE_GROUPS: message_groups(verdicts, since),
        flakes.NEXT_RUNS: next_runs(open_failures, suspects, tests, commits),
        flakes.FLAKE_ATTRIBUTION: flakes_by_trait(tests, snapshot.read(CHANGES), commits, since),
    }


def _tests(
    snapshot: Snapshot, verdicts: pa.Table, open_failures: pa.Table, since: datetime, rules: JudgingSettings
) -> tuple[pa.Table, pd.DataFrame]:
    tests = snapshot.read(judged.RULE_TESTS)
    names = Names(tests)

    def numbered(rows: pa.Table, *columns: str) -> pa.Table:
        test = names.number(rows)
        return rows.select(columns).append_column("test", [test]).filter(test >= 0)

    facts = numbered(verdicts, *_VERDICT_FACTS, "reason")
    evidence = evidence_among(facts)
    tallies = Tallies(Timeline.of(snapshot, with_others=True), names, evidence, since, moves_of(snapshot))
    held = held_on_evidence(evidence, tallies.clean_before, tallies.clean_in_all, rules)
    tests = tests.take(np.argsort(names.of_rows))
    held = without_fixed(held, facts, tests, snapshot.read(MARKS))
    recent = facts.filter(pc.field("last_result_at") >= since).to_pandas()
    failing = numbered(open_failures, "cause", "reason").to_pandas()
    gone = numbered(snapshot.read(flakes.DEPARTURES), "heir", "missed").to_pandas()
    return with_health(tests, tallies, recent, failing, held, gone), held


def _commits(snapshot: Snapshot) -> pd.DataFrame:
    commits: pd.DataFrame = Timeline.of(snapshot).commits.to_pandas()
    return commits.merge(snapshot.read(AUTHORS).to_pandas(), "left", "commit")
