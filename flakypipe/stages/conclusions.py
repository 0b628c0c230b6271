"""The tables that follow from the judge's verdicts and suspects.

Those are few beside the results, so these are tasks of plain Arrow code. As a dozen Spark queries they took longer to
plan than to run.
"""

from datetime import UTC, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.analysis import model_judge
from flakypipe.analysis.attribution import attribute, blamed_commits
from flakypipe.analysis.file_traits import ChangedFiles
from flakypipe.analysis.health import with_health
from flakypipe.analysis.judge.names import Names
from flakypipe.analysis.numbering import in_large_pieces
from flakypipe.analysis.quarantine import evidence_among, held_on_evidence, quarantine
from flakypipe.analysis.tallies import BIT_COLUMNS, INCIDENT_COLUMNS, Tallies
from flakypipe.config.judging import JudgingSettings
from flakypipe.stages.judge import read_timeline
from flakypipe.stages.tasks import Tables
from flakypipe.tables import flakes, judged
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.store import AUTHORS, INCIDENTS, RULE_FAILURES, VERDICT_BITS
from flakypipe.warehouse import Snapshot

_WINDOWS_OF_SIGNATURES = 3
_VERDICT_FACTS = ("position", "block", "slot", "last_result_at", "cause", "length", "is_first", "is_open", "red_runs")


def breakage_rates(snapshot: Snapshot, key_id: str) -> Tables:
    commits = _commits(snapshot)
    files = ChangedFiles(snapshot.read(CHANGES), commits)
    return {
        judged.EXTENSION_ATTRIBUTION: files.breakages_by_extension(),
        judged.FILE_ATTRIBUTION: files.breakages_by_trait(),
        judged.AUTHOR_ATTRIBUTION: attribute(commits, commits[["position", "author"]]).assign(key_id=key_id),
    }


def failures_and_tests(snapshot: Snapshot, rules: JudgingSettings) -> Tables:
    release, commits = snapshot.release, _commits(snapshot)
    since = datetime.combine(release.window_start, time(), UTC)
    signatures_since = since - timedelta(days=(_WINDOWS_OF_SIGNATURES - 1) * release.window_days)
    verdicts = snapshot.read(flakes.JUDGED_VERDICTS)
    failures = model_judge.judged_failures(snapshot.read(RULE_FAILURES), verdicts)
    open_failures = failures.filter(pc.field("fixed_commit").is_null())
    tests, held = _tests(snapshot, verdicts, open_failures, since, rules)
    suspects = snapshot.read(judged.SUSPECTS).to_pandas()
    return {
        judged.FAILURES: failures,
        judged.TESTS: tests,
        flakes.QUARANTINE: quarantine(tests, held, commits, release.as_of, rules),
        flakes.FLAKE_SIGNATURES: model_judge.flake_signatures(verdicts, signatures_since),
        flakes.MESSAGE_GROUPS: model_judge.message_groups(verdicts, since),
        flakes.NEXT_RUNS: model_judge.next_runs(open_failures, suspects, tests, commits),
        flakes.FLAKE_ATTRIBUTION: ChangedFiles(snapshot.read(CHANGES), commits).flakes_by_trait(tests, since),
    }


def _tests(
    snapshot: Snapshot, verdicts: pa.Table, open_failures: pa.Table, since: datetime, rules: JudgingSettings
) -> tuple[pa.Table, pd.DataFrame]:
    tests = snapshot.read(judged.RULE_TESTS)
    names = Names(tests)

    def numbered(rows: pa.Table, *columns: str) -> pd.DataFrame:
        test = names.number(rows)
        frame: pd.DataFrame = rows.select(columns).append_column("test", [test]).filter(test >= 0).to_pandas()
        return frame

    facts = numbered(verdicts, *_VERDICT_FACTS, "reason")
    evidence = evidence_among(facts)
    tallies = Tallies(names, read_timeline(snapshot), since)
    has_flaked = np.isin(np.arange(len(names)), evidence["test"])
    tallies.add_bits(in_large_pieces(snapshot.batches(VERDICT_BITS, BIT_COLUMNS)), has_flaked)
    tallies.add_incidents(in_large_pieces(snapshot.batches(INCIDENTS, INCIDENT_COLUMNS)))
    held = held_on_evidence(evidence, *tallies.clean_passes(evidence), rules)
    recent, failing = facts[facts["last_result_at"] >= since], numbered(open_failures, "cause", "reason")
    return with_health(tests.take(np.argsort(names.of_rows)), tallies, recent, failing, held), held


def _commits(snapshot: Snapshot) -> pd.DataFrame:
    timeline = read_timeline(snapshot)
    history = timeline[timeline["is_history"]].sort_values("position", ignore_index=True)
    return blamed_commits(history, snapshot.read(judged.SUSPECTS).to_pandas(), snapshot.read(AUTHORS).to_pandas())
