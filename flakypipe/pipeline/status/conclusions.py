"""Write the tables that follow from the judge's verdicts and suspects.

Each shard's task writes the tables about its own tests, and a small reduce step writes the tables about all tests.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config.night import JudgingSettings
from flakypipe.core.privacy import mask_text
from flakypipe.core.templates import templates
from flakypipe.history.arrays import distinct_rows
from flakypipe.history.names import Names
from flakypipe.history.renames import moves_of, own_rows, with_former_ids
from flakypipe.history.tallies import Tallies
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.checkpoints import add_by_month, files_but
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.status.health import with_health
from flakypipe.pipeline.status.onsets import flake_onsets
from flakypipe.pipeline.status.quarantine import (
    IS_SETTLED_FLAKE,
    Candidates,
    Flakes,
    entries_and_releases,
    held_on_evidence,
    quarantine,
    quarantine_candidates,
    quarantine_periods,
    with_fixes,
)
from flakypipe.pipeline.status.rates import DECIMALS
from flakypipe.pipeline.traits import flakes_by_file, flakes_by_trait
from flakypipe.tables import flakes, judged
from flakypipe.tables.declaration import TEST
from flakypipe.tables.inputs import CHANGES, MARKS
from flakypipe.tables.judged import UNFIXED
from flakypipe.tables.store import AUTHORS, RULE_FAILURES
from flakypipe.warehouse import Draft, Snapshot

_WINDOWS_OF_SIGNATURES = 3
_VERDICT_FACTS = ("position", "last_result_at", "cause", "length", "is_first", "is_open", "red_runs", "red_run_ids")
_PREFERENCE = ["flake_rate", "mean_duration_s", *TEST]


def judged_failures(rule_failures: pa.Table, verdicts: pa.Table) -> pa.Table:
    first = verdicts.filter(_opens_one_of(rule_failures))
    judged = first.select(
        [*TEST, "position", "cause", "p_breakage", "breakage_id", "culprit", "is_from_outside", "reason", "hint"]
    )
    judged = judged.append_column("signature", pc.if_else(pc.equal(first["signature"], ""), None, first["signature"]))
    # The join is a left join, so that the audit sees a failure that the judge missed.
    return rule_failures.join(judged, [*TEST, "first_failed_position"], [*TEST, "position"], "left outer")


def _opens_one_of(rule_failures: pa.Table) -> pc.Expression:
    """Build a filter for the judged verdicts that open a failure on a commit where one of these failures began."""
    opens = pc.field("is_first") & (pc.field("length") > 0)
    return opens & pc.field("position").isin(rule_failures["first_failed_position"].unique())


def current_failures(snapshot: Snapshot, columns: Sequence[str]) -> pa.Table:
    """Return the failures that are open or began in the window. The files of earlier months hold neither."""
    since, columns = snapshot.release.window_starts_at, [*columns, "first_failed_at", "fixed_commit"]
    files = snapshot.files(judged.FAILURES)
    earlier = {month for file in files for month in file.partitions if month != UNFIXED and month < f"{since:%Y-%m}"}
    is_current = (pc.field("first_failed_at") >= since) | pc.field("fixed_commit").is_null()
    return snapshot.read_where(judged.FAILURES, columns, is_current, files_but(earlier, files))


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
    """Return each flake's template, learned from all variants of its test, or its signature if that has several."""
    rows = flakes.select(["test_id", "signature", "wording"]).to_pandas()
    said, row = distinct_rows(rows)
    wordings, texts = defaultdict[str, dict[str, int]](dict), said[["test_id", "wording"]].to_numpy().tolist()
    for test_id, text in texts:
        wordings[test_id][text] = 1
    found = {test_id: templates(each) for test_id, each in wordings.items()}
    template = pd.Series([found[test_id][text] for test_id, text in texts], said.index, object)
    is_one = template.groupby([said["test_id"], said["signature"]]).transform("nunique") == 1
    return pa.array(map(mask_text, template.where(is_one, said["signature"])), pa.string()).take(row)


def messages_of_tests(verdicts: pa.Table, since: datetime) -> pa.Table:
    """Return rows shaped like `message_groups`, one for each test and message."""
    recent = verdicts.filter((pc.field("signature") != "") & (pc.field("last_result_at") >= since))
    flakes = pc.equal(recent["cause"], "flake").cast(pa.int64())
    recent = recent.append_column("flakes", flakes).append_column("cost", pc.multiply(recent["red_runs"], flakes))
    sums = {"verdicts": ("position", "count"), "flakes": ("flakes", "sum"), "red_runs": ("cost", "sum")}
    rows = _aggregate(recent, [*TEST, "signature", "hint"], **sums).rename_columns({"test_id": "example_test_id"})
    return rows.append_column("tests", pa.repeat(1, len(rows)))


def message_groups(rows: pa.Table) -> pa.Table:
    """Sum the rows by message. Each row may stand for one test or for a group of tests."""
    sums = {name: (name, "sum") for name in ("tests", "verdicts", "flakes", "red_runs")}
    return _aggregate(rows, ["signature", "hint"], **sums, example_test_id=("example_test_id", "min"))


def bisection_tests(candidates: pd.DataFrame) -> pd.DataFrame:
    """Return the least flaky test of each `breakage_id`. The quickest test wins a tie."""
    return candidates.sort_values(_PREFERENCE).drop_duplicates("breakage_id")


def next_runs(bisection_tests: pd.DataFrame, suspects: pd.DataFrame, commits: pd.DataFrame) -> pd.DataFrame:
    """Return each breakage's next commit to bisect by blame. That is never the last suspect, which is known to fail."""
    splits = suspects.merge(bisection_tests, on="breakage_id").merge(commits[["commit", "position"]], on="commit")
    blame = splits.sort_values("position").groupby("breakage_id")["blame"]
    splits = splits.assign(p_fails=blame.cumsum().round(DECIMALS), suspects=blame.transform("size"))
    splits = splits[splits["position"] < splits.groupby("breakage_id")["position"].transform("max")]
    unevenness = (splits["p_fails"] - 0.5).abs().round(DECIMALS)
    return splits.assign(unevenness=unevenness).sort_values(["unevenness", "position"]).drop_duplicates("breakage_id")


def _aggregate(rows: pa.Table, by: list[str], **columns: tuple[str, str]) -> pa.Table:
    names = {f"{source}_{function}": name for name, (source, function) in columns.items()}
    return rows.group_by(by).aggregate(list(columns.values())).rename_columns(names)


@dataclass(frozen=True)
class _ShardResult:
    """An instance holds one shard's contribution to the tables about all tests."""

    quarantine_candidates: Candidates
    messages: pa.Table
    bisection_tests: pd.DataFrame
    flakes_by_file: pa.Table
    periods: pa.Table


def conclude(context: Context, kept_months: Collection[str] = ()) -> pa.Table:
    """Write the tables, and return all quarantine periods. `failures` already has its files of `kept_months`."""
    draft, rules = context.draft, context.settings.only(JudgingSettings)
    for table in (judged.TESTS, flakes.FLAKE_SIGNATURES, flakes.FLAKE_ONSETS):
        draft.set_files(table, [])
    shards, commits = context.in_shards(partial(_conclude_shard, rules=rules, kept_months=kept_months)), _commits(draft)
    candidates = bisection_tests(pd.concat(shard.bisection_tests for shard in shards))
    by_file = pa.concat_tables(shard.flakes_by_file for shard in shards)
    for table, rows in {
        flakes.QUARANTINE: quarantine(
            [shard.quarantine_candidates for shard in shards], commits, draft.release.as_of, rules
        ),
        flakes.NEXT_RUNS: next_runs(candidates, draft.read(judged.SUSPECTS).to_pandas(), commits),
        flakes.FLAKE_ATTRIBUTION: flakes_by_trait(
            by_file, draft.read(CHANGES), commits, draft.release.window_starts_at
        ),
    }.items():
        draft.put(table, pa.Table.from_pandas(rows[table.names], preserve_index=False))
    draft.put(flakes.MESSAGE_GROUPS, message_groups(pa.concat_tables(shard.messages for shard in shards)))
    return pa.concat_tables(shard.periods for shard in shards)


def _conclude_shard(draft: Draft, rules: JudgingSettings, kept_months: Collection[str]) -> _ShardResult:
    since, (with_old_ids, moves) = draft.release.window_starts_at, with_former_ids(draft)
    signatures_since = since - timedelta(days=(_WINDOWS_OF_SIGNATURES - 1) * draft.release.window_days)
    changed = draft.read(RULE_FAILURES, files=files_but(kept_months, draft.files(RULE_FAILURES)))
    is_wanted = _opens_one_of(changed) | (pc.field("last_result_at") >= signatures_since)
    verdicts = with_old_ids.read_where(flakes.JUDGED_VERDICTS, flakes.JUDGED_VERDICTS.names, is_wanted)
    failures, history = judged_failures(changed, verdicts), Timeline.of(with_old_ids)
    add_by_month(
        draft, judged.FAILURES, failures, history.commits["month"].take(failures["fixed_position"]), kept_months
    )

    open_failures = failures.filter(pc.field("fixed_commit").is_null())
    verdicts, settled = own_rows(draft, verdicts, moves), Flakes(history, moves)
    replayed = with_fixes(quarantine_periods(settled.rows, rules), settled.names.table(), draft.read(MARKS))
    held = held_on_evidence(replayed[replayed["fixed_at"].isna()]).join(settled.names.table().to_pandas(), on="test")
    tests, held = _tests(draft.read(judged.RULE_TESTS), with_old_ids, verdicts, open_failures, held)
    draft.add(judged.TESTS, tests)
    draft.add(flakes.FLAKE_ONSETS, flake_onsets(history, tests, settled))
    draft.add(flakes.FLAKE_SIGNATURES, flake_signatures(verdicts, signatures_since))

    broken = open_failures.filter(pc.field("breakage_id").is_valid()).select([*TEST, "breakage_id"])
    candidates = tests.filter(~pc.field("is_gone")).select(_PREFERENCE).join(broken, list(TEST), join_type="inner")
    return _ShardResult(
        quarantine_candidates(tests, held, rules),
        message_groups(messages_of_tests(verdicts, since)),
        bisection_tests(candidates.to_pandas()),
        flakes_by_file(tests),
        entries_and_releases(replayed, settled.passes),
    )


def _tests(
    tests: pa.Table, snapshot: Snapshot, verdicts: pa.Table, open_failures: pa.Table, held: pd.DataFrame
) -> tuple[pa.Table, pd.DataFrame]:
    """Return the tests with their status, and those of them that evidence holds in quarantine."""
    names, since = Names(tests), snapshot.release.window_starts_at

    def numbered(rows: pa.Table, *columns: str) -> pa.Table:
        test = names.number(rows)
        return rows.select(columns).append_column("test", [test]).filter(test >= 0)

    tallies = Tallies(Timeline.of(snapshot, with_others=True), names, since, moves_of(snapshot))
    held = held.assign(test=names.number(pa.Table.from_pandas(held[list(TEST)]))).drop(columns=list(TEST))
    tests = tests.take(np.argsort(names.of_rows))
    held = held[held["test"] >= 0]
    recent = numbered(verdicts.filter(pc.field("last_result_at") >= since), *_VERDICT_FACTS, "reason").to_pandas()
    failing = numbered(open_failures, "cause", "reason").to_pandas()
    gone = numbered(snapshot.read(flakes.REMOVED_TESTS), flakes.NEW_ID, "missed").to_pandas()
    return with_health(tests, tallies, recent, failing, held, gone), held


def _commits(snapshot: Snapshot) -> pd.DataFrame:
    commits: pd.DataFrame = Timeline.of(snapshot).commits.to_pandas()
    return commits.merge(snapshot.read(AUTHORS).to_pandas(), "left", "commit")
