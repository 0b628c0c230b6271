"""The newest verdicts of a release as a sequence of runs, for the schedule and the backtest to learn from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.edits import plain_path
from flakypipe.core.identity import SEPARATOR, TITLE_SEPARATOR
from flakypipe.core.outcomes import Outcome
from flakypipe.history.numbering import Numbering, in_large_pieces
from flakypipe.history.packing import INCIDENTS, TIMELINE, VERDICT_BITS
from flakypipe.ranking.arrays import Ints, Postings, numbers
from flakypipe.ranking.commit_log import ChangeTraits, CommitLog, file_key, touch_keys
from flakypipe.ranking.places import Places, place_keys
from flakypipe.ranking.runs import Block, Run
from flakypipe.tables.declaration import TEST, Table
from flakypipe.tables.inputs import CHANGES
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.files import projected, read_batches


class RunHistory:
    def __init__(
        self, tests: pa.Table, timeline: pa.Table, blocks: dict[int, Block], changes: pa.Table, authors: pa.Table
    ) -> None:
        """`tests` is sorted by id and variant, and `timeline` by time."""
        self.tests, self.blocks = tests, blocks
        self.commits = timeline.select(["commit", "is_history", "block", "slot"]).to_pylist()
        self.places = _places(tests)
        paths_of = defaultdict(set)
        for commit, path in zip(changes["commit"].to_pylist(), changes["path"].to_pylist(), strict=True):
            paths_of[commit].add(plain_path(path))
        self.paths = [paths_of.get(commit["commit"], set()) for commit in self.commits]
        author_of = dict(zip(authors["commit"].to_pylist(), authors["author"].to_pylist(), strict=True))
        self.log = CommitLog(
            time=numbers(timeline["time"].cast(pa.int64())) / 1e6,
            depth=np.cumsum([commit["is_history"] for commit in self.commits], dtype=np.int64),
            touches=Postings.of(touch_keys(list(paths)) for paths in self.paths),
            new_authors=Postings.of(self._files_new_to(author_of.get(each["commit"]) for each in self.commits)),
        )

    def runs(self) -> Iterator[Run]:
        """In order of time. A run on the main line tests every commit since the run before."""
        last_of_block = {commit["block"]: number for number, commit in enumerate(self.commits)}
        untested: list[int] = []
        for number, commit in enumerate(self.commits):
            if commit["is_history"]:
                untested.append(number)
            if (block := self.blocks.get(commit["block"])) is None:
                continue
            covered, untested = (untested, []) if commit["is_history"] else ([number], untested)
            commit_of = {path: each for each in covered for path in self.paths[each]}
            paths = sorted(commit_of)
            yield Run(
                commit=number,
                is_history=commit["is_history"],
                change=ChangeTraits(paths, len(covered), self.log.time[number], covered[0]),
                commit_of_path=np.array([commit_of[path] for path in paths], np.int64),
                block=block,
                slot=commit["slot"],
                ends_block=last_of_block[commit["block"]] == number,
                rows=np.flatnonzero((block.decided & (1 << commit["slot"])) != 0),
            )

    def numbered(self, rows: pa.Table) -> pa.Table:
        """The rows of known tests, with the test's number in the column `test`, and in its order."""
        known = self.tests.select(TEST).append_column("test", pa.array(np.arange(len(self.tests))))
        return rows.join(known, list(TEST), join_type="inner").sort_by("test")

    def _files_new_to(self, authors: Iterable[str | None]) -> Iterator[Iterable[str]]:
        touched_by: dict[str, set[str]] = defaultdict(set)
        for author, paths in zip(authors, self.paths, strict=True):
            yield map(file_key, paths - touched_by[author]) if author else ()
            if author:
                touched_by[author] |= paths


def _places(tests: pa.Table) -> Places:
    groups = tests["test_id"]
    for separator in (SEPARATOR, TITLE_SEPARATOR):
        groups = pc.list_element(pc.split_pattern(groups, separator, max_splits=1), 0)
    named = pc.binary_join_element_wise(tests["file"], groups, "\0").combine_chunks().dictionary_encode()
    files_and_groups = (name.partition("\0") for name in named.dictionary.to_pylist())
    index = Postings.of(place_keys(group, file) for file, _, group in files_and_groups)
    return Places(named.indices.to_numpy().astype(np.int64), index)


NAMES = (*TEST, "file", "runner")
BIT_COLUMNS = (*NAMES, "block", "passing", "flaky", "failed", "timed_results", "duration_us")
INCIDENT_COLUMNS = (*TEST, "block", "slot", "verdict")

_UNFINISHED = (Outcome.FAILED_TO_BUILD, Outcome.ABORTED_BY_TOOL)


def recent(timeline: pa.Table, runs: int) -> pa.Table:
    """In order of time: so many runs of the main line with the commits they cover, and as many other runs."""
    parts = []
    for is_history in (True, False):
        commits = timeline.filter(pc.field("is_history") == is_history).sort_by("position")
        tested = np.flatnonzero(commits["block"].is_valid().to_numpy())
        # Years of commits may have been listed before the first test ran.
        start = tested[-runs - 1] + 1 if len(tested) > runs else max(tested.min(initial=len(commits)) - runs, 0)
        parts.append(commits.slice(start))
    return pa.concat_tables(parts).sort_by([(name, "ascending") for name in ("time", "is_history", "position")])


def load_blocks(
    block_ids: pa.Array,
    bits: Iterable[pa.RecordBatch],
    incidents: Iterable[pa.RecordBatch],
    current: pa.Table | None = None,
) -> tuple[pa.Table, dict[int, Block]]:
    """The tests, sorted by id and variant, and the blocks, whose ids are given oldest first.

    The `current` tests are included, with their names of today. Any other has the file and runner it was first seen
    with, so that a replay does not see ahead.
    """
    names = {name: Numbering(pa.string()) for name in NAMES}

    def by_block(batches: Iterable[pa.RecordBatch]) -> dict[int, pa.Table]:
        parts = defaultdict(list)
        for rows in in_large_pieces(batch.filter(pc.is_in(batch["block"], block_ids)) for batch in batches):
            coded = _coded(rows, names)
            for block in pc.unique(coded["block"]).to_pylist():
                parts[block].append(coded.filter(pc.equal(coded["block"], block)).drop_columns("block"))
        return {block: pa.concat_tables(tables) for block, tables in parts.items()}

    stored = by_block(bits)
    is_unfinished = pc.field("verdict").isin(pa.array(_UNFINISHED, pa.string()))
    unfinished = by_block(batch.filter(is_unfinished) for batch in incidents)
    today = [] if current is None else [_coded(current.select(NAMES), names)]
    ids, variants = (numbers(pc.rank(names[name].values)).astype(np.int64) - 1 for name in TEST)

    def keys(rows: pa.Table) -> Ints:
        paired: Ints = ids[numbers(rows["test_id"])] * len(variants) + variants[numbers(rows["variant"])]
        return paired

    every_key = np.sort(numbers(pc.unique(pa.chunked_array(map(keys, [*stored.values(), *today]), pa.int64()))))
    codes = {name: np.zeros(len(every_key), np.int64) for name in NAMES}

    def take_names(rows: pa.Table) -> Ints:
        tests = every_key.searchsorted(keys(rows))
        for name in NAMES:
            codes[name][tests] = numbers(rows[name])
        return tests

    blocks = {}
    for block in filter(stored.__contains__, reversed(block_ids.to_pylist())):
        rows = stored.pop(block)
        rows = rows.take(np.argsort(keys(rows)))
        unfinished_bits = np.zeros(len(rows), np.int64)
        if (stopped := unfinished.get(block)) is not None:
            slots = numbers(stopped["slot"]).astype(np.int64)
            np.bitwise_or.at(unfinished_bits, keys(rows).searchsorted(keys(stopped)), 1 << slots)
        timed = numbers(rows["timed_results"])
        durations = numbers(rows["duration_us"]) / np.where(timed > 0, timed * 1e6, np.nan)
        passing, flaky, failed = (numbers(rows[name]) for name in ("passing", "flaky", "failed"))
        blocks[block] = Block(take_names(rows), passing, flaky, failed, unfinished_bits, durations)
    for rows in today:
        take_names(rows)
    return pa.table({name: names[name].values.take(codes[name]) for name in NAMES}), blocks


def _coded(rows: pa.Table, names: dict[str, Numbering]) -> pa.Table:
    return pa.table(
        {
            name: names[name].of(rows[name].fill_null("")).astype(np.int32) if name in names else rows[name]
            for name in rows.column_names
        }
    )


def recent_history(snapshot: Snapshot, runs: int, authors: pa.Table, current: pa.Table | None = None) -> RunHistory:
    timeline = recent(snapshot.read(TIMELINE), runs)
    writers, commits = set(timeline["summarised_by"].to_pylist()), timeline["commit"].combine_chunks()

    def summaries(table: Table, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for file in snapshot.files(table):
            if file.written_by in writers:
                yield from read_batches(snapshot.store, file.key, projected(table, columns))

    tests, blocks = load_blocks(
        pc.unique(timeline["block"].drop_null()),
        summaries(VERDICT_BITS, BIT_COLUMNS),
        summaries(INCIDENTS, INCIDENT_COLUMNS),
        current,
    )
    changes = (rows.filter(pc.is_in(rows["commit"], commits)) for rows in snapshot.batches(CHANGES))
    recent_authors = authors.filter(pc.is_in(authors["commit"], commits))
    return RunHistory(tests, timeline, blocks, pa.Table.from_batches(changes, CHANGES.schema), recent_authors)
