"""Store and load what a night learned, as numbers in Parquet that `select` can use without conversion."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from flakypipe.core.arrow import Ints, numbers
from flakypipe.ranking.arrays import Postings
from flakypipe.ranking.commit_log import DAY_S, ChangeTraits
from flakypipe.ranking.memory import Failures, Memory
from flakypipe.ranking.places import Places
from flakypipe.ranking.risk import Knowledge
from flakypipe.tables.selection import SELECTION_ARRAYS, SELECTION_TESTS
from flakypipe.warehouse import Draft, Snapshot

# Arrays are stored under the names of the fields of `Learned` and of the classes in it. Raise this when a field's
# name or meaning changes. Until the next night, `select` then learns from the history itself.
_VERSION = "v2"
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Learned:
    knowledge: Knowledge
    # `current` gives each row of `State.names` its number in `knowledge`, which also holds tests that are gone.
    current: Ints
    # `idle` has the rows of the tests that were always skipped or never started.
    idle: Ints


@dataclass(frozen=True)
class State:
    names: pa.Table
    learned: Learned

    def next_change(self, day: date, paths: Sequence[str] = ()) -> ChangeTraits:
        """Describe a change on the given day. It is dated at noon, so that the selection is the same all day."""
        return ChangeTraits(paths, ((day - _EPOCH).days + 0.5) * DAY_S, len(self.learned.knowledge.log.time))

    @staticmethod
    def stored(snapshot: Snapshot) -> "State | None":
        """Load the state, or return None if its tables are absent or were written by another version."""
        stored = snapshot.read_own(SELECTION_ARRAYS)
        arrays = {
            name.as_py(): numbers((integers if integers.is_valid else fractions).values)
            for name, integers, fractions in zip(*stored.columns, strict=True)
        }
        roots = [name.removesuffix(".current") for name in arrays if re.fullmatch(rf"{_VERSION}(-\d+)?\.current", name)]
        if not roots:
            return None
        learned = _joined([_restored(Learned, root, arrays) for root in roots])
        return State(snapshot.read_own(SELECTION_TESTS), learned)


def store_learned(draft: Draft, names: pa.Table, learned: Learned) -> None:
    """Add the learned state to the draft. Each shard's arrays have names of their own."""
    root = f"{_VERSION}-{draft.shard.buckets.start}" if draft.shard else _VERSION
    draft.add(SELECTION_TESTS, names)
    arrays = (rows.select(SELECTION_ARRAYS.names).cast(SELECTION_ARRAYS.schema) for rows in _rows(root, learned))
    draft.add(SELECTION_ARRAYS, pa.concat_tables(arrays))


def _joined(parts: list[Learned]) -> Learned:
    """Join the shards' states. Each numbers its tests, cases, places and failures from 0, but all share the commits."""
    if len(parts) == 1:
        return parts[0]
    places, memories = [part.knowledge.places for part in parts], [part.knowledge.memory for part in parts]
    failures = [memory.failures for memory in memories]
    test_counts, place_counts = [len(each.of_test) for each in places], [each.count for each in places]

    def renumbered(arrays: Iterable[Ints], sizes: list[int]) -> Ints:
        """Concatenate the shards' numbers, each shifted past those of the shards before. A -1 stays as it is."""
        offsets = np.cumsum(sizes) - sizes
        return np.concatenate([np.where(each < 0, each, each + at) for each, at in zip(arrays, offsets, strict=True)])

    def concatenated(kind: Any, objects: Sequence[object], **given: object) -> Any:
        others = (field.name for field in fields(kind) if field.name not in given)
        return kind(**given, **{name: np.concatenate([getattr(each, name) for each in objects]) for name in others})

    hashes = np.concatenate([each.index.hashes for each in places])
    order = np.argsort(hashes, kind="stable")
    members = renumbered((each.index.members for each in places), place_counts)
    failure_counts = [len(each.test) for each in failures]
    memory = concatenated(
        Memory,
        memories,
        open_failure=renumbered((each.open_failure for each in memories), failure_counts),
        last_failure=renumbered((each.last_failure for each in memories), failure_counts),
        failures=concatenated(Failures, failures, test=renumbered((each.test for each in failures), test_counts)),
    )
    all_places = Places(
        renumbered((each.of_test for each in places), place_counts),
        renumbered((each.case_of_test for each in places), test_counts),
        Postings(hashes[order], members[order]),
    )
    return Learned(
        Knowledge(all_places, parts[0].knowledge.log, memory),
        renumbered((part.current for part in parts), test_counts),
        renumbered((part.idle for part in parts), [len(part.current) for part in parts]),
    )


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
