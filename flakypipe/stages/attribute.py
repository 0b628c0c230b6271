"""Rules 7 to 9: judge each failure, blame commits, and attribute the blame. With the model, also judge each test."""

from datetime import timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from flakypipe.analysis import attribution, file_traits, health, model_judge
from flakypipe.analysis.quarantine import held_on_evidence, quarantine
from flakypipe.analysis.rule_judge import even_suspects, judge_by_rule
from flakypipe.analysis.steps import history_bits
from flakypipe.stages.context import Context
from flakypipe.stages.judge import judge_by_model
from flakypipe.tables import flakes, judged
from flakypipe.tables.columns import TEST
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.store import AUTHORS, INCIDENTS, RULE_FAILURES, TIMELINE, VERDICT_BITS
from flakypipe.warehouse.frames import Frames

_MODEL_ONLY = (
    flakes.QUARANTINE,
    flakes.FLAKE_SIGNATURES,
    flakes.MESSAGE_GROUPS,
    flakes.NEXT_RUNS,
    flakes.FLAKE_ATTRIBUTION,
)
_WINDOWS_OF_SIGNATURES = 3


def attribute(context: Context) -> None:
    frames = context.frames()
    timeline = frames.read(TIMELINE, ["commit", "is_history", "position", "time", "month", "block", "slot"])
    for table in _MODEL_ONLY:
        context.draft.set_files(table, [])
    if context.settings.judge == "rule":
        _by_rule(context, frames, timeline)
    else:
        _by_model(context, frames, timeline)


def _by_rule(context: Context, frames: Frames, timeline: DataFrame) -> None:
    failures = judge_by_rule(frames.read(RULE_FAILURES))
    frames.write_all(
        {
            judged.FAILURES: _with_nulls(failures, judged.FAILURES),
            judged.TESTS: _with_nulls(frames.read(judged.RULE_TESTS), judged.TESTS),
            judged.SUSPECTS: even_suspects(failures, timeline),
        }
    )
    frames.write_all(_breakage_rates(context, frames, frames.read(judged.SUSPECTS), timeline))


def _by_model(context: Context, frames: Frames, timeline: DataFrame) -> None:
    draft, settings, release = context.draft, context.settings, context.draft.release
    judge_by_model(context)
    draft.put(judged.SUSPECTS, draft.read(flakes.JUDGED_SUSPECTS))
    verdicts, suspects = frames.read(flakes.JUDGED_VERDICTS), frames.read(judged.SUSPECTS)
    signatures_since = release.as_of - timedelta(days=_WINDOWS_OF_SIGNATURES * release.window_days - 1)
    history = history_bits(
        frames.read(VERDICT_BITS, [*TEST, "block", "passing", "flaky", "failed", "last_result_at"]), timeline
    )
    frames.write_all(
        {
            flakes.HELD_TESTS: held_on_evidence(verdicts, history, timeline, settings),
            judged.FAILURES: model_judge.judged_failures(frames.read(RULE_FAILURES), verdicts),
            flakes.FLAKE_SIGNATURES: model_judge.flake_signatures(verdicts, signatures_since),
            flakes.MESSAGE_GROUPS: model_judge.message_groups(verdicts, release.window_start),
        }
    )

    held, failures = (
        frames.read(flakes.HELD_TESTS),
        frames.read(judged.FAILURES, [*TEST, "fixed_commit", "cause", "reason", "breakage_id"]),
    )
    incidents = frames.read(INCIDENTS, [*TEST, "block", "slot", "verdict", "rerun_us", "last_result_at"])
    facts = health.window_facts(history, incidents, verdicts, timeline, release.window_start)
    frames.write_all(
        {
            judged.TESTS: health.with_health(frames.read(judged.RULE_TESTS), facts, failures, held),
            **_breakage_rates(context, frames, suspects, timeline),
        }
    )

    tests = frames.read(judged.TESTS, [*TEST, "status", "flakes", "flake_rate", "mean_duration_s", "file"])
    frames.write_all(
        {
            flakes.QUARANTINE: quarantine(tests, held, release.as_of, settings),
            flakes.NEXT_RUNS: model_judge.next_runs(failures, suspects, tests, timeline),
            flakes.FLAKE_ATTRIBUTION: file_traits.flake_attribution(
                tests, _changes(frames, timeline), release.window_start
            ),
        }
    )


def _breakage_rates(
    context: Context, frames: Frames, suspects: DataFrame, timeline: DataFrame
) -> dict[Table, DataFrame]:
    anonymizer, blame = context.settings.anonymizer, attribution.blame_per_commit(suspects, timeline)
    by_author = attribution.attribute(blame, frames.read(AUTHORS), "author")
    by_file = attribution.attribute(blame, file_traits.commit_traits(_changes(frames, timeline)), "value", "trait")
    return {
        judged.EXTENSION_ATTRIBUTION: attribution.attribute(
            blame, attribution.extensions(frames.read(CHANGES)), "extension"
        ),
        judged.FILE_ATTRIBUTION: by_file,
        judged.AUTHOR_ATTRIBUTION: by_author.withColumn("key_id", F.lit(anonymizer.key_id if anonymizer else "")),
    }


def _changes(frames: Frames, timeline: DataFrame) -> DataFrame:
    return file_traits.authored_changes(frames.read(CHANGES), frames.read(AUTHORS), timeline)


def _with_nulls(frame: DataFrame, table: Table) -> DataFrame:
    absent = (column for column in table.columns if column.name not in frame.columns)
    return frame.withColumns({column.name: F.lit(None).cast(from_arrow_type(column.type)) for column in absent})
