"""Read a release's newest verdicts as a sequence of runs, for the schedule and the backtest to learn from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import numbers
from flakypipe.core.edits import plain_path
from flakypipe.history.runs import Runs, RunVerdicts
from flakypipe.history.timeline import Timeline
from flakypipe.ranking.arrays import Postings
from flakypipe.ranking.commit_log import ChangeTraits, CommitLog
from flakypipe.ranking.memory import Memory
from flakypipe.ranking.places import Places
from flakypipe.ranking.risk import Knowledge
from flakypipe.ranking.state import Learned, State
from flakypipe.tables.declaration import TEST
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.selection import SELECTION_TESTS
from flakypipe.warehouse import Snapshot

OF_CURRENT = [*TEST, "runner", "file", "rule_label", "mean_duration_s"]


@dataclass(frozen=True)
class Run(RunVerdicts):
    """A run holds the verdicts on one commit, and the change that was tested."""

    commit: int
    is_history: bool
    change: ChangeTraits


class RunHistory:
    def __init__(self, timeline: pa.Table, runs: Runs, changes: pa.Table) -> None:
        """`timeline` has the commits of the runs, in order of time."""
        self.tests, self._runs = runs.tests, runs
        self.commits = timeline.select(["commit", "is_history", "position"]).to_pylist()
        self.places = Places.of(self.tests)
        paths_of = defaultdict(set)
        for commit, path in zip(changes["commit"].to_pylist(), changes["path"].to_pylist(), strict=True):
            paths_of[commit].add(plain_path(path))
        self.paths = [paths_of.get(commit["commit"], set()) for commit in self.commits]
        is_history, is_tested = (timeline[name].to_numpy() for name in ("is_history", "is_tested"))
        self.log = CommitLog(
            time=numbers(timeline["time"].cast(pa.int64())) / 1e6,
            depth=np.cumsum(is_history, dtype=np.int64),
            runs=np.cumsum(is_history & is_tested, dtype=np.int64),
            touches=Postings.of(self.paths),
        )

    def runs(self) -> Iterator[Run]:
        """Yield the runs in order of time. A run on the main line tests every commit since the previous run."""
        untested: list[int] = []
        for number, commit in enumerate(self.commits):
            if commit["is_history"]:
                untested.append(number)
            if (verdicts := self._runs.at(commit["position"])) is None:
                continue
            covered, untested = (untested, []) if commit["is_history"] else ([number], untested)
            paths = sorted(set().union(*(self.paths[each] for each in covered)))
            change = ChangeTraits(paths, self.log.time[number], covered[0])
            yield Run(commit=number, is_history=commit["is_history"], change=change, **vars(verdicts))

    def numbered(self, rows: pa.Table) -> pa.Table:
        """Return the rows of known tests, with each test's number in the column `test`, sorted by that number."""
        known = self.tests.select(TEST).append_column("test", pa.array(np.arange(len(self.tests))))
        return rows.join(known, list(TEST), join_type="inner").sort_by("test")


def _recent_commits(timeline: pa.Table, runs: int) -> pa.Table:
    """Return, by time, the commits that the main line's last `runs` runs cover, and those of as many other runs."""
    parts = []
    for is_history in (True, False):
        commits = timeline.filter(pc.field("is_history") == is_history)
        tested = np.flatnonzero(commits["is_tested"].to_numpy())
        # Years of commits may have been listed before the first test ran.
        start = tested[-runs - 1] + 1 if len(tested) > runs else max(tested.min(initial=len(commits)) - runs, 0)
        parts.append(commits.slice(start))
    return pa.concat_tables(parts).sort_by([(name, "ascending") for name in ("time", "is_history", "position")])


def recent_history(snapshot: Snapshot, runs: int, current: pa.Table | None = None) -> RunHistory:
    timeline = Timeline.of(snapshot, with_others=True)
    newest = _recent_commits(timeline.commits, runs)
    verdicts, commits = Runs(timeline, numbers(newest["position"]), current), newest["commit"].combine_chunks()
    changes = (rows.filter(pc.is_in(rows["commit"], commits)) for rows in snapshot.batches(CHANGES))
    return RunHistory(newest, verdicts, pa.Table.from_batches(changes, CHANGES.schema))


def learn(snapshot: Snapshot, runs: int, current: pa.Table) -> State:
    """Learn from the newest runs. `current` has the tests to choose among, with the columns `OF_CURRENT`."""
    history = recent_history(snapshot, runs, current)
    memory = Memory.blank(len(history.tests))
    for run in history.runs():
        memory.observe(run)

    current = history.numbered(current.drop_columns(["runner", "file"]))
    tests = numbers(current["test"])
    is_untimed = np.isnan(memory.duration_s[tests])
    memory.duration_s[tests[is_untimed]] = current["mean_duration_s"].to_numpy()[is_untimed]
    is_idle = pc.equal(current["rule_label"], "no_verdict").to_numpy() & (memory.last_commit[tests] < 0)
    learned = Learned(Knowledge(history.places, history.log, memory), tests, np.flatnonzero(is_idle))
    return State(history.tests.take(tests), learned)


def learn_again(snapshot: Snapshot, runs: int) -> State | None:
    """Learn the state from the release's history, for when the stored state is from another version and unusable."""
    if not snapshot.count(SELECTION_TESTS):
        return None
    current = snapshot.read(RULE_TESTS, OF_CURRENT).join(
        snapshot.read(SELECTION_TESTS, list(TEST)), list(TEST), join_type="left semi"
    )
    return learn(snapshot, runs, current.sort_by([(name, "ascending") for name in TEST]))
