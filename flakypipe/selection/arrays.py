"""Numpy arrays, and the way to them from Arrow."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def numbers(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A read-only view of a numeric column with no nulls. `to_numpy` would import pandas, which `select` avoids."""
    if not len(column):
        return np.empty(0, np.float64 if pa.types.is_floating(column.type) else np.int64)
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
