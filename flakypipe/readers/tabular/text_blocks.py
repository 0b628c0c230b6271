"""Read a text file of any size as blocks of whole lines."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from flakypipe.errors import InputError

BLOCK_SIZE = 16 << 20
MAX_LINE = 16 << 20


def read_blocks(file: BinaryIO) -> tuple[str, Iterator[str]]:
    """Return the first block, and an iterator over all blocks. Every kind of line end becomes a line feed."""
    from bs4 import UnicodeDammit  # The import is slow, and Parquet does not need it.

    sample = file.read(BLOCK_SIZE) + file.readline(MAX_LINE)
    sample += b"\0" * (-len(sample) % 4)  # Padding completes the last code unit, whatever its width.
    encoding = UnicodeDammit(sample, user_encodings=["utf-8", "cp1252"]).original_encoding
    file.seek(0)
    blocks = _blocks(io.TextIOWrapper(file, encoding, errors="replace"))
    first = next(blocks, "").removeprefix("\ufeff")
    return first, chain([first], blocks)


def _blocks(text: io.TextIOWrapper) -> Iterator[str]:
    while block := text.read(BLOCK_SIZE):
        rest_of_line = text.readline(MAX_LINE)
        if len(rest_of_line) == MAX_LINE:
            raise InputError(f"It has a line of over {MAX_LINE >> 20} MiB, which is the limit.")
        yield block + rest_of_line


def lines_of(block: str) -> list[str]:
    """Split the block into lines. Unlike str.splitlines, do not split at form feeds and Unicode separators."""
    return list(io.StringIO(block))
