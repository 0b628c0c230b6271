"""What reading one object yields, piece by piece, so that a large object never sits in memory whole."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from flakypipe.readers.content import Content
from flakypipe.readers.uploads.manifest import Lineage
from flakypipe.tables.declaration import Table


@dataclass(frozen=True)
class SourceObject:
    key: str
    modified_at: datetime
    local_copy: Path

    @cached_property
    def content(self) -> Content:
        return Content.of(self.local_copy)


@dataclass(frozen=True)
class Rows:
    """Valid rows in the schema of RESULTS, COMMITS or CHANGES; a test's attempts come in the order they ran."""

    table: Table
    rows: pa.Table


@dataclass(frozen=True)
class Rejection:
    """A row that was not read or, with no `row`, a part of the object, such as the end of a truncated report."""

    reason: str
    row: int | None = None
    rows_lost: int = 1


@dataclass(frozen=True)
class Provenance:
    """What an upload says of itself."""

    uploaded_at: datetime | None
    lineage: Lineage | None


@dataclass(frozen=True)
class Tally:
    """The last piece of every object."""

    # Equal for objects with the same content and run metadata, gzipped or not: the later ones are duplicates.
    fingerprint: str
    # Counted as they are parsed, apart from what is kept and lost, so that the audit can reconcile the three.
    rows_read: int


Piece = Rows | Rejection | Provenance | Tally
