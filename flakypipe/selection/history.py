"""The stored verdicts as a sequence of runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.model.edits import plain_path
from flakypipe.model.identity import SEPARATOR, TITLE_SEPARATOR
from flakypipe.selection.arrays import numbers
from flakypipe.selection.commit_log import Change, CommitLog, file_key, touch_keys
from flakypipe.selection.places import Places, place_keys
from flakypipe.selection.postings import Postings
from flakypipe.selection.runs import Block, Run
from flakypipe.tables.columns import TEST


class History:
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
                change=Change(paths, len(covered), self.log.time[number], covered[0]),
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
