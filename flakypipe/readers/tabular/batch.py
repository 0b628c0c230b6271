"""What every parser hands on: cells as the file has them, under our column names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from flakypipe.readers.pieces import Rejection
from flakypipe.readers.tabular.kinds import Kind


@dataclass(frozen=True)
class Batch:
    kind: Kind
    cells: pa.Table
    # For each row of `cells`, the number under which a person finds it in the file.
    row_numbers: Sequence[int]
    rows_read: int
    # Rows that could not be split into cells.
    malformed: list[Rejection] = field(default_factory=list)
