"""Rules 7 to 9: judge each failure, blame commits, and attribute the blame. With the model, also judge each test."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from flakypipe.config.night import JudgingSettings
from flakypipe.history.packing import TIMELINE
from flakypipe.pipeline.context import Context, run_tasks
from flakypipe.pipeline.judge.judging import judge_by_model
from flakypipe.pipeline.method import even_suspects, judge_by_rule
from flakypipe.pipeline.standing.conclusions import breakage_rates, failures_and_tests
from flakypipe.pipeline.standing.projects import assess_projects
from flakypipe.tables import flakes, judged
from flakypipe.tables.declaration import Table
from flakypipe.tables.store import RULE_FAILURES

_MODEL_ONLY = (
    flakes.QUARANTINE,
    flakes.FLAKE_SIGNATURES,
    flakes.MESSAGE_GROUPS,
    flakes.NEXT_RUNS,
    flakes.FLAKE_ATTRIBUTION,
)


def attribute(context: Context) -> None:
    draft, settings = context.draft, context.settings
    tasks = [partial(breakage_rates, key_id=settings.anonymizer.key_id if settings.anonymizer else "")]
    if settings.judge == "rule":
        _judge_by_rule(context)
    else:
        judge_by_model(context)
        draft.put(judged.SUSPECTS, draft.read(flakes.JUDGED_SUSPECTS))
        # Only these settings travel to the executors, and the anonymization key does not.
        rules = JudgingSettings(**settings.model_dump(include=set(JudgingSettings.model_fields)))
        tasks.append(partial(failures_and_tests, rules=rules))
    for written in run_tasks(context, tasks):
        draft.release.tables.update(written)
    assess_projects(context)


def _judge_by_rule(context: Context) -> None:
    frames = context.frames()
    failures = judge_by_rule(frames.read(RULE_FAILURES))
    frames.write_all(
        {
            judged.FAILURES: _with_nulls(failures, judged.FAILURES),
            judged.TESTS: _with_nulls(frames.read(judged.RULE_TESTS), judged.TESTS),
            judged.SUSPECTS: even_suspects(failures, frames.read(TIMELINE, ["commit", "is_history", "position"])),
        }
    )
    for table in _MODEL_ONLY:
        context.draft.set_files(table, [])


def _with_nulls(frame: DataFrame, table: Table) -> DataFrame:
    absent = (column for column in table.columns if column.name not in frame.columns)
    return frame.withColumns({column.name: F.lit(None).cast(from_arrow_type(column.type)) for column in absent})
