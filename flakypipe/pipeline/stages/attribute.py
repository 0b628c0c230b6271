"""Rules 7 to 9: judge each failure, blame commits, and attribute the blame. With the model, also judge each test."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from flakypipe.history import HISTORY_TABLES
from flakypipe.history.frames import HistoryFrames
from flakypipe.history.months import Months
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline import method
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.events.recording import record_events
from flakypipe.pipeline.judge.judging import judge_by_model
from flakypipe.pipeline.judge.trial import scorecard
from flakypipe.pipeline.keeping import filed, files_but, files_of
from flakypipe.pipeline.records import RECORD_TABLES
from flakypipe.pipeline.stages import Stage
from flakypipe.pipeline.standing.conclusions import conclude
from flakypipe.pipeline.standing.projects import assess_projects
from flakypipe.tables import flakes, judged
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.marks import MARKS
from flakypipe.tables.news import COMMIT_TITLES, EVENTS
from flakypipe.tables.store import AUTHORS, PRESENCE, RULE_FAILURES

_MODEL_ONLY = (
    flakes.QUARANTINE,
    flakes.FLAKE_SIGNATURES,
    flakes.MESSAGE_GROUPS,
    flakes.NEXT_RUNS,
    flakes.FLAKE_ATTRIBUTION,
    judged.SCORECARD,
)


def attribute(context: Context) -> None:
    draft = context.draft
    is_by_model = context.settings.judge == "model"
    kept_months = _keep_failures(context, judge_by_model(context) if is_by_model else len(Timeline.of(draft)))
    if is_by_model:
        draft.put(judged.SUSPECTS, draft.read(flakes.JUDGED_SUSPECTS))
        draft.put(judged.SCORECARD, scorecard(draft.read(flakes.JUDGED_TRIALS)))
    else:
        _judge_by_rule(context, kept_months)
    with ThreadPoolExecutor(1) as beside:
        attributing = beside.submit(_attribute_blame, context)
        if is_by_model:
            conclude(context, kept_months)
        assess_projects(context)
        record_events(context)
        attributing.result()


def _keep_failures(context: Context, judged_from: int) -> set[str]:
    """Those that were fixed in a month which did not change, before the first position that was judged anew."""
    draft, base = context.draft, context.reusable
    judged_anew = Timeline.of(draft).commits["month"][judged_from:].unique().to_pylist()
    months = set(Months.of(draft, base).unchanged if base.has(judged.FAILURES) else ()).difference(judged_anew)
    draft.set_files(judged.FAILURES, files_of(months, base.files(judged.FAILURES)))
    return months


def _judge_by_rule(context: Context, kept_months: set[str]) -> None:
    frames = context.frames()
    commits = HistoryFrames(frames.read).commits()
    changed = frames.read(RULE_FAILURES, files=files_but(kept_months, context.draft.files(RULE_FAILURES)))
    failures = filed(method.with_fixed_month(method.judge_by_rule(changed), commits), "fixed_month")
    frames.add_all(
        {
            judged.FAILURES: _with_nulls(failures, judged.FAILURES),
            judged.TESTS: _with_nulls(frames.read(judged.RULE_TESTS), judged.TESTS),
            judged.SUSPECTS: method.even_suspects(method.judge_by_rule(frames.read(RULE_FAILURES)), commits),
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
        PRESENCE,
        judged.RULE_TESTS,
        flakes.DEPARTURES,
        CHANGES,
        AUTHORS,
        COMMIT_TITLES,
        MARKS,
        *RECORD_TABLES,
    ),
    writes=(
        *(flakes.JUDGED_VERDICTS, flakes.JUDGED_SUSPECTS, flakes.JUDGED_TRIALS),
        *(judged.FAILURES, judged.SUSPECTS, judged.TESTS, judged.PROJECT_STATUS, *_MODEL_ONLY),
        *(judged.EXTENSION_ATTRIBUTION, judged.FILE_ATTRIBUTION, judged.AUTHOR_ATTRIBUTION),
        EVENTS,
    ),
)
