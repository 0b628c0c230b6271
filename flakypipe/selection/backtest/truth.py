"""The real transitions, known in hindsight. They score a replay and never reach a strategy."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from flakypipe.selection.arrays import Ints
from flakypipe.selection.history import History


@dataclass(frozen=True)
class Truth:
    """By commit, the tests that broke there and those whose break was fixed there."""

    broken: dict[int, Ints]
    fixed: dict[int, Ints]


def truth_of(history: History, breaks: pa.Table) -> Truth:
    """`breaks` are rows of `failures`."""
    number_of = {commit["commit"]: number for number, commit in enumerate(history.commits) if commit["is_history"]}
    breaks = history.numbered(breaks)

    def by_commit(column: str) -> dict[int, Ints]:
        groups = breaks.group_by(column).aggregate([("test", "list")]).to_pylist()
        return {number_of[row[column]]: np.sort(row["test_list"]) for row in groups if row[column] in number_of}

    return Truth(by_commit("first_failed_commit"), by_commit("fixed_commit"))
