"""Give values numbers that stay the same from one batch of rows to the next."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from flakypipe.core.arrow import Ints

_ROWS_PER_CHUNK = 3_000_000


class Numbering:
    """A numbering gives values 0, 1, ... in the order they are first seen. `values[n]` has the number n."""

    def __init__(self, of_type: pa.DataType) -> None:
        self.values = pa.array([], of_type)

    def __len__(self) -> int:
        return len(self.values)

    def of(self, column: pa.ChunkedArray) -> Ints:
        if not len(column):
            return np.zeros(0, np.int64)
        known = len(self)
        encoded = pa.chunked_array([self.values, *column.cast(self.values.type).chunks]).dictionary_encode()
        self.values = encoded.chunks[-1].dictionary
        return np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks], dtype=np.int64)[known:]


def in_large_chunks(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join the parts into large tables, because each look-up in a `Numbering` hashes all the values known so far."""
    held, size = [], 0
    for part in filter(len, parts):
        held.append(part)
        if (size := size + len(part)) >= _ROWS_PER_CHUNK:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
