"""Rules 7 to 9: judge each failure, blame commits, and attribute the blame. With the model, also judge each test."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from flakypipe.config.night import JudgingSettings
from flakypipe.history import HISTORY_TABLES
from flakypipe.history.frames import HistoryFrames
from flakypipe.pipeline import method
from flakypipe.pipeline.context import Context, run_tasks
from flakypipe.pipeline.events.recording import record_events
from flakypipe.pipeline.judge.judging import judge_by_model
from flakypipe.pipeline.judge.trial import scorecard
from flakypipe.pipeline.records import RECORD_TABLES
from flakypipe.pipeline.stages import Stage
from flakypipe.pipeline.standing.conclusions import failures_and_tests
from flakypipe.pipeline.standing.projects import assess_projects
from flakypipe.tables import flakes, judged
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.marks import MARKS
from flakypipe.tables.news import COMMIT_TITLES, EVENTS
from flakypipe.tables.store import AUTHORS, RULE_FAILURES

_MODEL_ONLY = (
    flakes.QUARANTINE,
    flakes.FLAKE_SIGNATURES,
    flakes.MESSAGE_GROUPS,
    flakes.NEXT_RUNS,
    flakes.FLAKE_ATTRIBUTION,
    judged.SCORECARD,
)


def attribute(context: Context) -> None:
    draft, settings = context.draft, context.settings
    if settings.judge == "rule":
        _judge_by_rule(context)
        _attribute_blame(context)
    else:
        judge_by_model(context)
        draft.put(judged.SUSPECTS, draft.read(flakes.JUDGED_SUSPECTS))
        draft.put(judged.SCORECARD, scorecard(draft.read(flakes.JUDGED_TRIALS)))
        # Only these settings travel to the executors, and the anonymization key does not.
        rules = JudgingSettings(**settings.model_dump(include=set(JudgingSettings.model_fields)))
        with ThreadPoolExecutor(1) as beside:
            attributing = beside.submit(_attribute_blame, context)
            [written] = run_tasks(context, [partial(failures_and_tests, rules=rules)])
            attributing.result()
        draft.release.tables.update(written)
    assess_projects(context)
    record_events(draft, settings)


def _judge_by_rule(context: Context) -> None:
    frames = context.frames()
    failures = method.judge_by_rule(frames.read(RULE_FAILURES))
    frames.write_all(
        {
            judged.FAILURES: _with_nulls(failures, judged.FAILURES),
            judged.TESTS: _with_nulls(frames.read(judged.RULE_TESTS), judged.TESTS),
            judged.SUSPECTS: method.even_suspects(failures, HistoryFrames(frames.read).commits()),
        }
    )
    for table in _MODEL_ONLY:
        context.draft.set_files(table, [])


def _attribute_blame(context: Context) -> None:
    frames, anonymizer = context.frames(), context.settings.anonymizer
    commits = HistoryFrames(frames.read).commits()
    blamed = method.blamed_commits(commits, frames.read(judged.SUSPECTS), frames.read(AUTHORS))
    # One query serves three tables. It has a row for each month and value, so the driver can share them out.
    rates = method.breakage_rates(method.commit_traits(blamed, frames.read(CHANGES))).toArrow()
    rates = rates.append_column("key_id", pa.repeat(anonymizer.key_id if anonymizer else "", len(rates)))
    for table, traits, column in (
        (judged.EXTENSION_ATTRIBUTION, ["extension"], "extension"),
        (judged.AUTHOR_ATTRIBUTION, ["author"], "author"),
        (judged.FILE_ATTRIBUTION, ["changes", "authors"], "value"),
    ):
        context.draft.put(table, rates.filter(pc.field("trait").isin(traits)).rename_columns({"value": column}))


def _with_nulls(frame: DataFrame, table: Table) -> DataFrame:
    absent = (column for column in table.columns if column.name not in frame.columns)
    return frame.withColumns({column.name: F.lit(None).cast(from_arrow_type(column.type)) for column in absent})


STAGE = Stage(
    "attribute",
    attribute,
    reads=(
        *HISTORY_TABLES,
        RULE_FAILURES,
        judged.RULE_TESTS,
        flakes.DEPARTURES,
        CHANGES,
        AUTHORS,
        COMMIT_TITLES,
        MARKS,
        *RECORD_TABLES,
    ),
    writes=(
        *(flakes.JUDGED_VERDICTS, flakes.JUDGED_SUSPECTS, flakes.JUDGED_TRIALS, flakes.JUDGED_BATCHES),
        *(judged.FAILURES, judged.SUSPECTS, judged.TESTS, judged.PROJECT_STATUS, *_MODEL_ONLY),
        *(judged.EXTENSION_ATTRIBUTION, judged.FILE_ATTRIBUTION, judged.AUTHOR_ATTRIBUTION),
        EVENTS,
    ),
)
