"""The commits, with what was known of each when it landed."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from flakypipe.exports.dataset.clock import seconds
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.traits import extensions_of
from flakypipe.tables.inputs import CHANGES
from flakypipe.warehouse import Snapshot

_WORD = re.compile(r"[\w-]+")
_TEST_AFFIX = re.compile(r"^tests?_|_?(?:tests?|spec)$")


def read_timeline(snapshot: Snapshot) -> pd.DataFrame:
    """The index, `at`, numbers the commits: the history's in order, then the others."""
    timeline: pd.DataFrame = Timeline.of(snapshot, with_others=True).commits.to_pandas()
    return timeline.rename(columns={"time": "committed_at"}).rename_axis("at")


def describe_commits(snapshot: Snapshot, timeline: pd.DataFrame, first_results: "pd.Series[int]") -> pd.DataFrame:
    """A merge queue tests a commit before it lands, so its `time` is the earlier of the two."""
    history = timeline[timeline["is_history"]]
    paths, extensions = defaultdict(list), defaultdict(set)
    for batch in snapshot.batches(CHANGES):
        columns = (batch["commit"].to_pylist(), batch["path"].to_pylist(), extensions_of(batch["path"]))
        for commit, path, extension in zip(*columns, strict=True):
            extensions[commit].add(extension)
            paths[commit].append(path.replace("\\", "/"))
    changed = pd.Series([paths.get(commit) for commit in history["commit"]], history.index, object).dropna()
    return history[["commit", "committed_at", "month", "is_tested"]].assign(
        time=np.fmin(seconds(history["committed_at"]), first_results.reindex(history.index)).astype("int64"),
        files=changed.map(len),
        folders=changed.map(lambda each: len({path.rpartition("/")[0] for path in each})),
        extension_set=history.loc[changed.index, "commit"].map(lambda commit: frozenset(extensions[commit])),
        subjects=changed.map(lambda each: {_subject(path.rpartition("/")[2].partition(".")[0]) for path in each}),
    )


def are_touched(rows: pd.DataFrame) -> "pd.Series[Any]":
    """Whether each row's commit changed a file whose name, without `test_` and the like, is a word of the test's."""
    touched = [
        any(word and word in subjects for word in map(_subject, _WORD.findall(f"{test_id} {file}")))
        if isinstance(subjects, set)
        else None
        for test_id, file, subjects in zip(rows["test_id"], rows["test_file"].fillna(""), rows["subjects"], strict=True)
    ]
    return pd.Series(touched, rows.index, object)


@lru_cache(2**16)
def _subject(word: str) -> str:
    return _TEST_AFFIX.sub("", word.lower())
