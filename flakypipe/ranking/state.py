"""What a night learned, and its form in the warehouse: numbers in Parquet, which `select` can use as read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from flakypipe.core.arrow import Ints, numbers
from flakypipe.ranking.arrays import Postings
from flakypipe.ranking.commit_log import ChangeTraits
from flakypipe.ranking.features import DAY_S, Knowledge
from flakypipe.ranking.memory import Failures, Memory
from flakypipe.ranking.places import Places
from flakypipe.ranking.regression import Model
from flakypipe.tables.selection import SELECTION_ARRAYS, SELECTION_TESTS, SELECTION_WEIGHTS
from flakypipe.warehouse import Draft, Snapshot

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

    @staticmethod
    def stored(snapshot: Snapshot) -> "State | None":
        """None if the tables are absent, or were written by another version."""
        stored = snapshot.read_own(SELECTION_ARRAYS)
        arrays = {
            name.as_py(): numbers((integers if integers.is_valid else fractions).values)
            for name, integers, fractions in zip(*stored.columns, strict=True)
        }
        roots = [name.removesuffix(".current") for name in arrays if re.fullmatch(rf"{_VERSION}(-\d+)?\.current", name)]
        if not roots:
            return None
        weights: dict[str, dict[str, float]] = {}
        for row in snapshot.read(SELECTION_WEIGHTS).to_pylist():
            weights.setdefault(row["model"], {})[row["feature"]] = row["weight"]
        learned = _joined([_restored(Learned, root, arrays) for root in roots])
        return State(snapshot.read_own(SELECTION_TESTS), learned, Model(**weights))


def store_learned(draft: Draft, names: pa.Table, learned: Learned) -> None:
    """A part's arrays have names of their own, so that an earlier `select` cannot take one part for all."""
    root = f"{_VERSION}-{draft.shard.buckets.start}" if draft.shard else _VERSION
    draft.add(SELECTION_TESTS, names)
    arrays = (
        rows.select(SELECTION_ARRAYS.names).cast(SELECTION_ARRAYS.schema)
        for rows in _rows(root, _without_authors_commits(learned))
    )
    draft.add(SELECTION_ARRAYS, pa.concat_tables(arrays))


def store_model(draft: Draft, model: Model) -> None:
    weights = [
        {"model": name, "feature": feature, "weight": weight}
        for name, of_model in vars(model).items()
        for feature, weight in of_model.items()
    ]
    draft.put(SELECTION_WEIGHTS, pa.Table.from_pylist(weights, SELECTION_WEIGHTS.schema))


def _joined(parts: list[Learned]) -> Learned:
    """Each part numbers its tests, places and failures from 0. They all know the same commits."""
    if len(parts) == 1:
        return parts[0]
    places, memories = [part.knowledge.places for part in parts], [part.knowledge.memory for part in parts]
    failures = [memory.failures for memory in memories]
    tests, of_places = [len(each.of_test) for each in places], [each.count for each in places]

    def in_a_row(arrays: Iterable[Ints], sizes: list[int]) -> Ints:
        offsets = np.cumsum(sizes) - sizes
        return np.concatenate([np.where(each < 0, each, each + at) for each, at in zip(arrays, offsets, strict=True)])

    def end_to_end(kind: Any, objects: Sequence[object], **given: object) -> Any:
        others = (field.name for field in fields(kind) if field.name not in given)
        return kind(**given, **{name: np.concatenate([getattr(each, name) for each in objects]) for name in others})

    hashes = np.concatenate([each.index.hashes for each in places])
    order, members = np.argsort(hashes, kind="stable"), in_a_row((each.index.members for each in places), of_places)
    memory = end_to_end(
        Memory,
        memories,
        open_failure=in_a_row((each.open_failure for each in memories), [len(each.test) for each in failures]),
        failures=end_to_end(Failures, failures, test=in_a_row((each.test for each in failures), tests)),
    )
    everywhere = Places(in_a_row((each.of_test for each in places), of_places), Postings(hashes[order], members[order]))
    return Learned(
        Knowledge(everywhere, parts[0].knowledge.log, memory),
        in_a_row((part.current for part in parts), tests),
        in_a_row((part.idle for part in parts), [len(part.current) for part in parts]),
    )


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
