"""What a night learned, and its form in the warehouse: numbers in Parquet, which `select` can use as read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from flakypipe.core.arrow import Ints, numbers
from flakypipe.ranking.commit_log import ChangeTraits
from flakypipe.ranking.features import DAY_S, Knowledge
from flakypipe.ranking.regression import Model
from flakypipe.tables.declaration import Table
from flakypipe.tables.selection import SELECTION_ARRAYS, SELECTION_TESTS, SELECTION_WEIGHTS

# Raise this when an array or a feature changes. Until the next night, `select` then runs everything.
_VERSION = "v1"
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Learned:
    knowledge: Knowledge
    # For each row of `State.names`, its number in the knowledge, which also holds tests that are gone.
    current: Ints
    # The rows whose results have all been skips, or never began.
    idle: Ints


@dataclass(frozen=True)
class State:
    names: pa.Table
    learned: Learned
    model: Model

    def next_change(self, day: date, paths: Sequence[str] = (), commits: int = 1) -> ChangeTraits:
        """It is taken to come at noon, so that the answer is the same all day."""
        return ChangeTraits(paths, commits, ((day - _EPOCH).days + 0.5) * DAY_S, len(self.learned.knowledge.log.time))

    def to_tables(self) -> dict[Table, Iterable[pa.Table]]:
        weights = [
            {"model": model, "feature": feature, "weight": weight}
            for model, of_model in vars(self.model).items()
            for feature, weight in of_model.items()
        ]
        return {
            SELECTION_TESTS: [self.names],
            SELECTION_WEIGHTS: [pa.Table.from_pylist(weights, SELECTION_WEIGHTS.schema)],
            SELECTION_ARRAYS: _rows(_VERSION, _without_authors_commits(self.learned)),
        }

    @staticmethod
    def from_tables(read: Callable[[Table], pa.Table]) -> "State | None":
        """None if the tables are absent, or were written by another version."""
        stored = read(SELECTION_ARRAYS)
        arrays = {
            name.as_py(): numbers((integers if integers.is_valid else fractions).values)
            for name, integers, fractions in zip(*stored.columns, strict=True)
        }
        if f"{_VERSION}.current" not in arrays:
            return None
        weights: dict[str, dict[str, float]] = {}
        for row in read(SELECTION_WEIGHTS).to_pylist():
            weights.setdefault(row["model"], {})[row["feature"]] = row["weight"]
        return State(read(SELECTION_TESTS), _restored(Learned, _VERSION, arrays), Model(**weights))


def _without_authors_commits(learned: Learned) -> Learned:
    """Which commit was an author's first in a file is private. How many authors the file has is not."""
    log = learned.knowledge.log
    new_authors = replace(log.new_authors, members=np.zeros_like(log.new_authors.members))
    return replace(learned, knowledge=replace(learned.knowledge, log=replace(log, new_authors=new_authors)))


def _rows(name: str, value: Any) -> Iterator[pa.Table]:
    if is_dataclass(value):
        for field in fields(value):
            yield from _rows(f"{name}.{field.name}", getattr(value, field.name))
        return
    filled, empty = ("fractions", "integers") if value.dtype.kind == "f" else ("integers", "fractions")
    yield pa.table({"name": [name], filled: pa.ListArray.from_arrays([0, len(value)], value), empty: pa.nulls(1)})


def _restored(kind: Any, name: str, arrays: dict[str, Any]) -> Any:
    if not is_dataclass(kind):
        return arrays[name]
    return kind(*(_restored(field.type, f"{name}.{field.name}", arrays) for field in fields(kind)))  # type: ignore[operator]
