"""Read an object's bytes in the same way whether or not it is gzipped."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from flakypipe.errors import InputError

HEAD_BYTES = 64 << 10
# Tables are streamed, so their size has no limit. Only a compression ratio that no real file has is refused.
FREE_EXPANSION_BYTES = 256 << 20
MAX_EXPANSION = 500


@dataclass(frozen=True)
class Content:
    path: Path
    head: bytes
    size: int
    digest: str
    is_gzipped: bool
    is_whole: bool

    @classmethod
    def of(cls, path: Path) -> "Content":
        digest, head, size, is_whole = hashlib.sha256(), b"", 0, True
        with path.open("rb") as stored:
            is_gzipped = stored.peek(2).startswith(b"\x1f\x8b")
            file: io.BufferedIOBase = gzip.GzipFile(fileobj=stored) if is_gzipped else stored
            try:
                while block := file.read1(1 << 20):
                    digest.update(block)
                    head += block[: HEAD_BYTES - len(head)]
                    size += len(block)
                    if size > FREE_EXPANSION_BYTES + MAX_EXPANSION * stored.tell():
                        raise InputError(f"It unpacks to over {MAX_EXPANSION} times its size, which is the limit.")
            except EOFError:
                is_whole = False
            except (gzip.BadGzipFile, zlib.error):
                raise InputError("Its gzip data is damaged. Upload it again.") from None
        return cls(path, head, size, digest.hexdigest(), is_gzipped, is_whole)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if not self.is_whole:
            raise InputError("Its gzip data ends early. Upload it again.")
        with gzip.open(self.path) if self.is_gzipped else self.path.open("rb") as file:
            yield cast(BinaryIO, file)
