"""Judge each failure, blame commits and attribute the blame (rules 7 to 9). The model also judges each test."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from flakypipe.history import HISTORY_TABLES
from flakypipe.pipeline import method
from flakypipe.pipeline.checkpoints import Checkpoints
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.events.recording import record_events
from flakypipe.pipeline.intake.task import key_id
from flakypipe.pipeline.judging.builds import blame_builds
from flakypipe.pipeline.judging.scorecard import scorecard
from flakypipe.pipeline.judging.tasks import judge_by_model
from flakypipe.pipeline.records import RECORD_TABLES
from flakypipe.pipeline.stages import Stage
from flakypipe.pipeline.status.conclusions import conclude
from flakypipe.pipeline.status.projects import assess_projects
from flakypipe.pipeline.status.quarantine import PERIODS
from flakypipe.tables import flakes, judged
from flakypipe.tables.inputs import CHANGES, DIAGNOSES, MARKS
from flakypipe.tables.news import COMMIT_TITLES, EVENTS, QUOTED_VERDICTS
from flakypipe.tables.store import AUTHORS, PRESENCE, RULE_FAILURES

_MODEL_ONLY = (
    flakes.QUARANTINE,
    flakes.FLAKE_SIGNATURES,
    flakes.MESSAGE_GROUPS,
    flakes.NEXT_RUNS,
    flakes.FLAKE_ONSETS,
    flakes.FLAKE_ATTRIBUTION,
    judged.SCORECARD,
    judged.BUILD_FAILURES,
)


def attribute(context: Context) -> None:
    draft = context.draft
    is_by_model = context.settings.judge == "model"
    kept_months = _restore_failures(context, judge_by_model(context) if is_by_model else {})
    if is_by_model:
        draft.put(judged.SUSPECTS, draft.read(flakes.JUDGED_SUSPECTS))
        blame_builds(context)
        draft.put(judged.SCORECARD, scorecard(draft.read(flakes.JUDGED_TRIALS)))
    else:
        context.in_shards(partial(method.judge_by_rule, kept_months=kept_months))
        context.run_one(method.blame_by_rule)
        for table in _MODEL_ONLY:
            draft.set_files(table, [])
    periods = conclude(context, kept_months) if is_by_model else PERIODS.empty_table()
    assess_projects(context)
    with ThreadPoolExecutor(1) as beside:  # The workers are idle while the driver gathers the events.
        attributing = beside.submit(context.run_one, partial(method.attribute_blame, key_id=key_id(context.settings)))
        record_events(context, periods)
        attributing.result()


def _restore_failures(context: Context, batches: dict[str, str]) -> set[str]:
    """Keep the fixed failures of each month whose rules' tables and batches so far are unchanged; return the months."""
    inputs = {
        month: (key, [batch for first_month, batch in batches.items() if first_month <= month])
        for month, key in Checkpoints(context, "rules").keys.items()
    }
    return Checkpoints(context, "failures").restore([judged.FAILURES], inputs)


STAGE = Stage(
    "attribute",
    attribute,
    reads=(
        *HISTORY_TABLES,
        RULE_FAILURES,
        PRESENCE,
        judged.RULE_TESTS,
        flakes.REMOVED_TESTS,
        CHANGES,
        AUTHORS,
        COMMIT_TITLES,
        MARKS,
        DIAGNOSES,
        *RECORD_TABLES,
    ),
    writes=(
        *(flakes.JUDGED_VERDICTS, flakes.JUDGED_SUSPECTS, flakes.JUDGED_TRIALS),
        *(judged.FAILURES, judged.SUSPECTS, judged.TESTS, judged.PROJECT_STATUS, *_MODEL_ONLY),
        *(judged.EXTENSION_ATTRIBUTION, judged.FILE_ATTRIBUTION, judged.AUTHOR_ATTRIBUTION),
        *(flakes.UNBUILT_RUNS, QUOTED_VERDICTS, EVENTS),
    ),
)
