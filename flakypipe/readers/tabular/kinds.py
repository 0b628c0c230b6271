"""Tell results, commits, changes and dependencies apart by their column names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import pyarrow as pa

from flakypipe.errors import InputError
from flakypipe.readers.chunks import Rejection
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES, COMMITS, DEPENDENCIES, RESULTS


class UnusableResults(InputError):
    """A table was meant as input, but none of its rows can be read."""


@dataclass(frozen=True)
class Kind:
    table: Table
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.required + self.optional

    def positions(self, headings: Sequence[str]) -> dict[str, int]:
        names = [column_name(heading) for heading in headings]
        if repeated := [name for name in self.names if names.count(name) > 1]:
            raise InputError(f"It has more than one column named {repeated[0]}. Remove or rename all but one.")
        return {name: names.index(name) for name in self.names if name in names}


KINDS = (
    Kind(
        RESULTS,
        ("test_id", "commit", "timestamp", "outcome"),
        ("variant", "branch", "run_id", "job", "attempt", "duration_s", "message", "file"),
    ),
    Kind(COMMITS, ("commit", "timestamp", "author"), ("position", "title")),
    Kind(CHANGES, ("commit", "path")),
    Kind(DEPENDENCIES, ("test_id", "path"), ("variant", "commit", "symbol", "lines")),
)

_ONLY_OF_RESULTS = {"outcome", "timestamp", "duration_s", "message"}
_NAMES = {name.replace("_", ""): name for kind in KINDS for name in kind.names}
_NAMES |= {"durationsec": "duration_s", "durationseconds": "duration_s", "timestamputc": "timestamp"}


@lru_cache(maxsize=1024)
def column_name(heading: str) -> str | None:
    """Return the known column that a heading names, or None. `Test ID`, `testId` and `test_id` are the same name."""
    return _NAMES.get(re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading[:100]).lower()))


def known_names(headings: Iterable[str]) -> set[str]:
    return {name for heading in headings if (name := column_name(heading))}


def kind_of(headings: Iterable[str]) -> Kind:
    """Return the table's kind. Errors quote no heading, since a file with no header starts with someone's data."""
    names = known_names(headings)
    results, commits, changes, dependencies = KINDS
    # Results that lack a column must not pass for commits or changes because they have an author or a path.
    if "test_id" in names and names & {"path", "symbol"} and names.isdisjoint(_ONLY_OF_RESULTS):
        kind = dependencies
    elif names & {"test_id", "outcome"}:
        kind = results
    elif "author" in names or ("timestamp" in names and "commit" in names and "path" not in names):
        kind = commits
    elif "path" in names:
        kind = changes
    else:
        expected = "; ".join(f"{', '.join(kind.required)} for {kind.table.name}" for kind in KINDS)
        raise InputError(f"It is neither a test report nor a table with known columns ({expected}).")
    if missing := [name for name in kind.required if name not in names]:
        raise (UnusableResults if kind is results else InputError)(
            f"It looks like {kind.table.name}, but is missing the column{'s' * (len(missing) > 1)} "
            f"{', '.join(missing)}. Required: {', '.join(kind.required)}."
        )
    return kind


@dataclass(frozen=True)
class CellBatch:
    kind: Kind
    cells: pa.Table
    # Each row of `cells` has the number by which a person can find it in the file.
    row_numbers: Sequence[int]
    rows_read: int
    # Malformed rows could not be split into cells.
    malformed: list[Rejection] = field(default_factory=list)
