"""Train the selection model and rank the tests. It needs neither Spark nor a judge."""

from datetime import timedelta

from flakypipe.config import Settings
from flakypipe.history import HISTORY_TABLES
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.stages import Stage
from flakypipe.pipeline.training.learning import CURRENT_COLUMNS, learn, schedule_of
from flakypipe.pipeline.training.runs import recent_history
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.selection import SCHEDULE, SELECTION_ARRAYS, SELECTION_TESTS, SELECTION_WEIGHTS
from flakypipe.tables.store import AUTHORS
from flakypipe.warehouse import Draft


def schedule(context: Context) -> None:
    write_schedule(context.draft, context.settings)


def write_schedule(draft: Draft, settings: Settings) -> None:
    current, runs = draft.read(RULE_TESTS, CURRENT_COLUMNS), settings.selection_history_runs
    state = learn(recent_history(draft, runs, draft.read(AUTHORS), current), current, runs)
    for table, parts in state.to_tables().items():
        draft.set_files(table, draft.writer.write(table, parts))
    draft.put(SCHEDULE, schedule_of(state, draft.release.as_of + timedelta(days=1), settings.max_skip_days))


STAGE = Stage(
    "schedule",
    schedule,
    reads=(*HISTORY_TABLES, RULE_TESTS, CHANGES, AUTHORS),
    writes=(SCHEDULE, SELECTION_TESTS, SELECTION_WEIGHTS, SELECTION_ARRAYS),
)
