"""Convert columns to text, and convert each distinct value only once."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.tables.declaration import TEXT


@dataclass(frozen=True)
class Distinct:
    values: pa.Array
    indices: pa.Array

    @classmethod
    def of(cls, column: pa.Array) -> "Distinct":
        is_encoded = pa.types.is_dictionary(column.type) and not column.null_count
        encoded = column if is_encoded else as_text(column).dictionary_encode()
        return cls(as_text(encoded.dictionary), encoded.indices)

    def map(self, convert: Callable[[str], object], to: pa.DataType) -> pa.Array:
        return pa.array([convert(value) for value in self.values.to_pylist()], to).take(self.indices)


def as_text(column: pa.Array) -> pa.Array:
    """Return the column as text, with an empty string for each null."""
    if pa.types.is_dictionary(column.type):
        column = as_text(column.dictionary).take(column.indices)
    elif pa.types.is_floating(column.type):
        # Arrow would write the variant 3.0 as "3".
        column = pa.array([None if value is None or value != value else str(value) for value in column.to_pylist()])
    try:
        text = column.cast(TEXT)
        text.validate(full=True)  # Parquet can label any bytes as text.
    except pa.ArrowException:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = column.cast(pa.large_binary())
        text = pa.array([_spelled(value) for value in column.to_pylist()], TEXT)
    return text.fill_null("") if text.null_count else text


def is_number(column: pa.Array) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def null_where(is_bad: pa.Array, column: pa.Array) -> pa.Array:
    return pc.if_else(is_bad, None, column) if is_bad.true_count else column


def _spelled(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")  # Names that differ in a bad byte stay distinct.
    return "" if value is None else str(value)
