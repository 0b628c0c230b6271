"""What people have marked, as far as the judge learns from it: outages and culprits."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from flakypipe.core.hashes import full_names
from flakypipe.core.marks import Kind, Mark
from flakypipe.history.arrays import Array
from flakypipe.tables.marks import MARKS
from flakypipe.warehouse import Snapshot


def telling_marks(snapshot: Snapshot) -> list[Mark]:
    """Oldest first."""
    rows = snapshot.read(MARKS).filter(pc.field("kind").isin([Kind.OUTAGE.value, Kind.CULPRIT.value]))
    return sorted((Mark(**row) for row in rows.to_pylist()), key=lambda mark: (mark.marked_at, repr(mark)))


def marked_outages(marks: list[Mark]) -> set[str]:
    return {mark.run_id for mark in marks if mark.kind == Kind.OUTAGE and mark.run_id}


def marked_culprits(marks: list[Mark], failures: pd.DataFrame, tests: pd.DataFrame, commits: "pd.Series[str]") -> Array:
    """By failure: the position of the suspect that the latest mark of its test names, or -1."""
    culprit = np.full(len(failures), -1)
    named = [(mark, mark.commit) for mark in marks if mark.kind == Kind.CULPRIT and mark.commit]
    if not named:
        return culprit
    whole = full_names([*commits, *(commit for _, commit in named)])
    positions = {whole.get(commit, commit): position for position, commit in enumerate(commits)}
    of_failure = tests.iloc[failures["test"]].reset_index(drop=True)
    for mark, commit in named:
        at = positions.get(whole.get(commit, commit), -1)
        is_suspect = ((failures["passed"] >= 0) & (failures["passed"] < at) & (failures["first"] >= at)).to_numpy()
        for row, test in of_failure[is_suspect & (of_failure["test_id"] == mark.test_id)].iterrows():
            if mark.covers(test["test_id"], test["variant"]):
                culprit[row] = at  # type: ignore[call-overload]
    return culprit
