"""Convert between Arrow, NumPy and Python. Arrow's own conversions import pandas, which takes longer than a gate."""

from collections.abc import Collection
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def numbers(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a read-only view of a numeric column that has no nulls."""
    if not len(column):
        return np.empty(0, np.float64 if pa.types.is_floating(column.type) else np.int64)
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


def flags(column: pa.Array | pa.ChunkedArray) -> Flags:
    return numbers(column.cast(pa.uint8())).astype(bool)


def longs(values: NDArray[Any]) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int64))])


def texts(values: Collection[str]) -> pa.Array:
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def kept(rows: pa.Table, is_kept: Flags) -> pa.Table:
    return rows if is_kept.all() else rows.take(longs(np.flatnonzero(is_kept)))
