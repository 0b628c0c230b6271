"""Remember how each test has failed, rank the tests and index their dependencies. This stage needs no judge."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

import numpy as np
import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.core.packages import Shard
from flakypipe.history import HISTORY_TABLES
from flakypipe.history.names import Names
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.records import RECORD_TABLES, Records, mark_outdated
from flakypipe.pipeline.stages import Stage
from flakypipe.ranking.graph import store_graph
from flakypipe.ranking.picking import highest_first, rank, shuffled
from flakypipe.ranking.runs import OF_CURRENT, learn
from flakypipe.ranking.state import State, store_learned
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import REMOVED_TESTS
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.selection import REACH_SUBJECTS, REACH_USES, SCHEDULE, SELECTION_ARRAYS, SELECTION_TESTS
from flakypipe.warehouse import Draft


def schedule(context: Context) -> None:
    draft, settings, shards = context.draft, context.settings, context.shards
    replay = partial(_replay, runs=settings.selection_history_runs)
    index = partial(write_graph, records=Records.of(draft, settings).newest())
    tasks: list[tuple[Callable[[Draft], pa.Table | None], Shard]] = [(replay, shard) for shard in shards]
    tasks.append((index, Shard()))
    gone = pa.concat_tables(context.run(tasks)[:-1]).sort_by([(name, "ascending") for name in TEST])
    ranked = _write_ranks(draft, shards, settings)
    columns = {"rank": ranked + 1 + np.arange(len(gone)), "p_transition": np.zeros(len(gone))}
    draft.add(SCHEDULE, _rows(gone, columns | {"expected_duration_s": pa.nulls(len(gone))}))


def write_graph(draft: Draft, records: Records) -> None:
    subjects, uses = records.tables(draft)
    store_graph(draft, mark_outdated(draft, subjects, uses) if len(subjects) else subjects, uses)


def _replay(draft: Draft, runs: int) -> pa.Table:
    """Store what is learned, and return the removed tests. `select` omits them, since a stale id can fail a run."""
    current = draft.read(RULE_TESTS, OF_CURRENT)
    is_gone = Names(draft.read(REMOVED_TESTS)).number(current) >= 0
    current, gone = current.filter(~is_gone), current.filter(is_gone)
    state = learn(draft, runs, current)
    store_learned(draft, state.names, state.learned)
    return gone.select(TEST)


def _write_ranks(draft: Draft, shards: list[Shard], settings: Settings) -> int:
    """Rank the tests for a change that is not yet known, and return how many were ranked.

    To save memory, names are held for one shard at a time, and only a few numbers for all tests.
    """
    day, chances = draft.release.as_of + timedelta(days=1), []
    for shard in shards:
        state = State.stored(draft.of_shard(shard))
        assert state
        knowledge, tests, change = state.learned.knowledge, state.learned.current, state.next_change(day)
        is_idle = np.isin(np.arange(len(tests)), state.learned.idle)
        ranking = rank(knowledge, change, tests, is_idle, settings.max_skip_days)
        p_transition = np.where(is_idle, 0, ranking.p_transition).round(9)
        chances.append((ranking.p_failure - is_idle, p_transition, knowledge.memory.duration_s[tests]))

    p_failure = np.concatenate([each[0] for each in chances])
    ranks = np.argsort(highest_first(p_failure, shuffled(len(p_failure), change))) + 1
    by_shard = np.split(ranks, np.cumsum([len(each[0]) for each in chances]))
    for shard, own, (_, p_transition, duration_s) in zip(shards, by_shard, chances, strict=False):
        columns = {"rank": own, "p_transition": p_transition}
        names = draft.of_shard(shard).read_own(SELECTION_TESTS)
        draft.add(
            SCHEDULE, _rows(names, columns | {"expected_duration_s": pa.array(duration_s.round(6), from_pandas=True)})
        )
    return len(ranks)


def _rows(names: pa.Table, columns: dict[str, object]) -> pa.Table:
    return pa.table({name: names[name] for name in TEST} | columns)


STAGE = Stage(
    "schedule",
    schedule,
    reads=(*HISTORY_TABLES, RULE_TESTS, REMOVED_TESTS, CHANGES, *RECORD_TABLES),
    writes=(SCHEDULE, SELECTION_TESTS, SELECTION_ARRAYS, REACH_SUBJECTS, REACH_USES),
)
