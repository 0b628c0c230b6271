"""Which known tests a build system's list of affected things stands for."""

from collections.abc import Sequence

import numpy as np

from flakypipe.model.edits import plain_path
from flakypipe.model.identity import TITLE_SEPARATOR, bazel_id, normalise, pytest_test_id, split_id
from flakypipe.selection.arrays import Flags


def match_candidates(listed: Sequence[str], ids: Sequence[str], files: Sequence[str]) -> tuple[Flags, list[str]]:
    """Whether each test is listed by its id, its group or its file; and the entries that name no known test."""
    groups = [split_id(test_id)[0].partition(TITLE_SEPARATOR)[0] for test_id in ids]
    known = {*ids, *groups, *files}
    names = {entry: {entry} if entry in known else _other_spellings(entry) & known for entry in listed}
    wanted = set().union(*names.values()) - {""}
    is_listed = np.fromiter((not wanted.isdisjoint(each) for each in zip(ids, groups, files, strict=True)), bool)
    return is_listed, [entry for entry, found in names.items() if not found]


def _other_spellings(entry: str) -> set[str]:
    spellings = {normalise(entry), bazel_id(entry), plain_path(entry)}
    if entry.endswith(".py"):
        spellings.add(plain_path(entry).removesuffix(".py").replace("/", "."))
    return spellings | {pytest_test_id(entry)} if ".py::" in entry else spellings
