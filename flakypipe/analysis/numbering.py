"""Values as numbers that stay the same from one batch of rows to the next."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa


class Numbering:
    """0, 1, ... in order of first sight. `values[n]` is the value that has the number n."""

    def __init__(self, of_type: pa.DataType) -> None:
        self.values = pa.array([], of_type)

    def __len__(self) -> int:
        return len(self.values)

    def of(self, column: pa.ChunkedArray) -> npt.NDArray[np.int64]:
        """The column must have a row."""
        known = len(self)
        encoded = pa.chunked_array([self.values, *column.cast(self.values.type).chunks]).dictionary_encode()
        self.values = encoded.chunks[-1].dictionary
        return np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks], dtype=np.int64)[known:]
