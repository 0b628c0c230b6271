"""Describe each commit by what was known of it when it landed."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.core.edits import plain_path, weight_of
from flakypipe.exports.dataset.clock import seconds
from flakypipe.history.timeline import Timeline
from flakypipe.judge.commit_risk import long_words
from flakypipe.pipeline.records import Records
from flakypipe.pipeline.traits import extensions_of
from flakypipe.ranking.reach import Link
from flakypipe.tables.declaration import TEST
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.news import COMMIT_TITLES
from flakypipe.warehouse import Snapshot

_WORD = re.compile(r"[\w-]+")
_TEST_AFFIX = re.compile(r"^tests?_|_?(?:tests?|spec)$")


def read_timeline(snapshot: Snapshot) -> pd.DataFrame:
    """Return the commits, numbered by the index `at`: first the history's, in order, and then the others."""
    timeline: pd.DataFrame = Timeline.of(snapshot, with_others=True).commits.to_pandas()
    return timeline.rename(columns={"time": "committed_at"}).rename_axis("at")


def describe_commits(snapshot: Snapshot, timeline: pd.DataFrame, first_results: "pd.Series[int]") -> pd.DataFrame:
    """Return the history's commits with their traits.

    A merge queue tests a commit before it lands, so `time` is the earlier of the commit's time and its first result.
    """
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
        paths=changed,
        files=changed.map(len),
        source_files=changed.map(lambda each: sum(weight_of(path) == 1 for path in each)),
        title=history["commit"].map(snapshot.read(COMMIT_TITLES).to_pandas().set_index("commit")["title"]),
        folders=changed.map(lambda each: len({path.rpartition("/")[0] for path in each})),
        extension_set=history.loc[changed.index, "commit"].map(lambda commit: frozenset(extensions[commit])),
        subjects=changed.map(lambda each: {_subject(path.rpartition("/")[2].partition(".")[0]) for path in each}),
    )


def are_touched(rows: pd.DataFrame) -> "pd.Series[Any]":
    """Say if each row's commit changed a file whose name, less `test_` and the like, is in the test's id or file."""
    touched = [
        any(word and word in subjects for word in map(_subject, _WORD.findall(f"{test_id} {file}")))
        if isinstance(subjects, set)
        else None
        for test_id, file, subjects in zip(rows["test_id"], rows["test_file"].fillna(""), rows["subjects"], strict=True)
    ]
    return pd.Series(touched, rows.index, object)


def are_in_title(rows: pd.DataFrame) -> "pd.Series[Any]":
    named = [
        not long_words(test_id).isdisjoint(long_words(title)) if title and isinstance(title, str) else None
        for test_id, title in zip(rows["test_id"], rows["title"], strict=True)
    ]
    return pd.Series(named, rows.index, object)


def are_reached(rows: pd.DataFrame, commits: pd.DataFrame, snapshot: Snapshot, settings: Settings) -> "pd.Series[Any]":
    """Say whether each row's test used a file that its commit changed, by earlier records. Null means unknown."""
    changed = commits["paths"].dropna().map(lambda paths: dict.fromkeys(map(plain_path, paths)))
    names = rows[list(TEST)].assign(file=rows["test_file"].fillna("")).astype(str)
    test, reached = names.groupby(list(names), sort=False).ngroup().to_numpy(), pd.Series(None, rows.index, object)
    known = pa.table(names.drop_duplicates().to_dict("list"), pa.schema(dict.fromkeys(names, pa.string())))
    if reach := Records.of(snapshot, settings).reach(snapshot, known, set().union(*changed)):
        for at in changed.index.intersection(pd.Index(rows["at"])):
            own, time = np.flatnonzero(rows["at"] == at), commits["time"][at]
            link = reach.of(changed[at], time, known_at=time).link[test[own]]
            reached.iloc[own[link == Link.NONE]], reached.iloc[own[link >= Link.IMPORT]] = False, True
    return reached


@lru_cache(2**16)
def _subject(word: str) -> str:
    return _TEST_AFFIX.sub("", word.lower())
