"""The projects that the page has room for: those in trouble first."""

from collections import Counter
from dataclasses import dataclass

from flakypipe.report.scan import Row
from flakypipe.tables.projects import PROJECT_STATUS
from flakypipe.warehouse import Snapshot

_SHOWN = 50


@dataclass(frozen=True)
class Projects:
    shown: list[Row]
    states: Counter[str]


def read_projects(snapshot: Snapshot) -> Projects:
    rows = snapshot.read(PROJECT_STATUS).to_pylist()
    rows.sort(key=lambda row: (row["state"] != "red", row["state"] == "green", row["p_green"] or 0, row["project"]))
    return Projects(rows[:_SHOWN], Counter(row["state"] for row in rows))
