"""A night's work: learn from the recent runs, and rank the tests for a change that is not yet known."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.selection.arrays import numbers
from flakypipe.selection.features import Outlook
from flakypipe.selection.history import History
from flakypipe.selection.picking import rank
from flakypipe.selection.state import Learned, State
from flakypipe.selection.training import Learner
from flakypipe.tables.selection import SELECTION_TESTS

CURRENT_COLUMNS = (*SELECTION_TESTS.names, "rule_label", "mean_duration_s")


def learn(history: History, current: pa.Table, runs_kept: int) -> State:
    """`current` are the rows of `tests`."""
    learner = Learner(history, runs_kept)
    for run in history.runs():
        learner.observe(run)
    current = history.numbered(current.drop_columns(["runner", "file"]))
    tests, memory = numbers(current["test"]), learner.knowledge.memory
    is_untimed = np.isnan(memory.duration_s[tests])
    memory.duration_s[tests[is_untimed]] = current["mean_duration_s"].to_numpy()[is_untimed]
    is_idle = pc.equal(current["rule_label"], "no_verdict").to_numpy() & (memory.runs[tests] == 0)
    return State(history.tests.take(tests), Learned(learner.knowledge, tests, np.flatnonzero(is_idle)), learner.train())


def schedule_of(state: State, day: date, max_skip_days: float) -> pa.Table:
    knowledge, tests = state.learned.knowledge, state.learned.current
    ranking = rank(Outlook(knowledge, state.next_change(day)), state.model, tests, max_skip_days)
    is_idle = np.isin(ranking.order, state.learned.idle)
    order = np.concatenate([ranking.order[~is_idle], ranking.order[is_idle]])
    columns = {
        "rank": np.arange(1, len(tests) + 1),
        "p_transition": np.where(np.isin(order, state.learned.idle), 0, ranking.p_transition[order]).round(9),
        "expected_duration_s": pa.array(knowledge.memory.duration_s[tests[order]].round(6), from_pandas=True),
    }
    return pa.table({name: state.names[name].take(order) for name in ("test_id", "variant")} | columns)
