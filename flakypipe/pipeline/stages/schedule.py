"""Train the selection model, rank the tests and index their dependencies. It needs neither Spark nor a judge."""

from datetime import timedelta

import numpy as np
import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.history import HISTORY_TABLES
from flakypipe.history.names import Names
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.records import RECORD_TABLES, Records, mark_outdated
from flakypipe.pipeline.stages import Stage
from flakypipe.pipeline.training.learning import CURRENT_COLUMNS, learn, schedule_of
from flakypipe.pipeline.training.runs import recent_history
from flakypipe.ranking.graph import store_graph
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import DEPARTURES
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.reach import REACH_SUBJECTS, REACH_USES
from flakypipe.tables.selection import SCHEDULE, SELECTION_ARRAYS, SELECTION_TESTS, SELECTION_WEIGHTS
from flakypipe.tables.store import AUTHORS
from flakypipe.warehouse import Draft


def schedule(context: Context) -> None:
    write_schedule(context.draft, context.settings)
    write_graph(context.draft, context.settings)


def write_graph(draft: Draft, settings: Settings) -> None:
    subjects, uses = Records.of(draft, settings).newest().tables(draft)
    store_graph(draft, mark_outdated(draft, subjects, uses) if len(subjects) else subjects, uses)


def write_schedule(draft: Draft, settings: Settings) -> None:
    current, runs = draft.read(RULE_TESTS, CURRENT_COLUMNS), settings.selection_history_runs
    is_gone = Names(draft.read(DEPARTURES)).number(current) >= 0
    current, gone = current.filter(~is_gone), current.filter(is_gone)
    state = learn(recent_history(draft, runs, draft.read(AUTHORS), current), current, runs)
    for table, parts in state.to_tables().items():
        draft.set_files(table, draft.writer.write(table, parts))
    ranked = schedule_of(state, draft.release.as_of + timedelta(days=1), settings.max_skip_days)
    # `select` is not told of ids that will not come back, since one stale id can fail a whole run.
    last = gone.select(TEST).sort_by([(name, "ascending") for name in TEST])
    last = last.append_column("rank", [len(ranked) + 1 + np.arange(len(last))]).append_column(
        "p_transition", [np.zeros(len(last))]
    )
    draft.put(SCHEDULE, pa.concat_tables([ranked, last], promote_options="permissive"))


STAGE = Stage(
    "schedule",
    schedule,
    reads=(*HISTORY_TABLES, RULE_TESTS, DEPARTURES, CHANGES, AUTHORS, *RECORD_TABLES),
    writes=(SCHEDULE, SELECTION_TESTS, SELECTION_WEIGHTS, SELECTION_ARRAYS, REACH_SUBJECTS, REACH_USES),
)
