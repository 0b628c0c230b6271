"""Read Parquet, a batch at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from flakypipe.errors import InputError
from flakypipe.readers.content import Content
from flakypipe.readers.tabular.kinds import CellBatch, kind_of

BATCH_ROWS = 256 << 10
# These columns stay dictionary-encoded, as they are on disk, so that each distinct value is converted once.
_REPETITIVE = ("commit", "timestamp", "outcome", "branch")


def read_parquet(content: Content) -> Iterator[CellBatch]:
    if not content.is_gzipped:
        yield from _read(content.path)
        return
    with tempfile.TemporaryDirectory() as folder:
        unpacked = Path(folder, "unpacked")
        with content.open() as packed, unpacked.open("wb") as file:
            shutil.copyfileobj(packed, file)
        yield from _read(unpacked)


def _read(path: Path) -> Iterator[CellBatch]:
    try:
        with path.open("rb") as stored:
            schema = pq.read_schema(stored)
            kind = kind_of(schema.names)
            fields = {name: schema.field(position) for name, position in kind.positions(schema.names).items()}
            if nested := [name for name, field in fields.items() if pa.types.is_nested(field.type)]:
                raise InputError(f"Its column {nested[0]} holds lists or records, not single values.")
            file = pq.ParquetFile(
                stored,
                read_dictionary=[field.name for name, field in fields.items() if name in _REPETITIVE],
                coerce_int96_timestamp_unit="us",
                pre_buffer=False,
            )
            first = 1
            for batch in file.iter_batches(BATCH_ROWS, columns=[f.name for f in fields.values()], use_threads=False):
                cells = pa.table({name: batch[field.name] for name, field in fields.items()})
                yield CellBatch(kind, cells, range(first, first + len(batch)), len(batch))
                first += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        raise InputError("It is a Parquet file that is damaged or cut short. Write it again.") from None
