"""Read CSV with any usual separator. Arrow parses regular blocks, and Python parses blocks with irregular rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from flakypipe.readers.chunks import Rejection
from flakypipe.readers.tabular.kinds import CellBatch, Kind, kind_of, known_names
from flakypipe.readers.tabular.text_blocks import MAX_LINE, lines_of

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
_SPACE = " \t\n\0\xa0\ufeff"


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    headings: list[str]
    kind: Kind


def read_delimited(blocks: Iterator[str]) -> Iterator[CellBatch]:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))
    lines = next(blocks).split("\n", MAX_TITLE_LINES)
    header = _find_header(lines[:MAX_TITLE_LINES])
    positions = header.kind.positions(header.headings)
    first, key = header.line + 2, "commit" if "commit" in header.kind.required else "path"
    for block in _whole_rows(chain(["\n".join(lines[header.line + 1 :])], blocks)):
        columns, malformed = _split_regular(block, header) or _split_irregular(block, header, first)
        cells = pa.table({name: _trimmed(name, columns[position]) for name, position in positions.items()})
        numbers: Sequence[int] = range(first, first + len(cells))
        first += len(cells)
        if (is_filler := _fillers(cells, columns, key, header.headings[positions[key]])) is not None:
            cells, numbers = cells.filter(~is_filler), np.array(numbers)[~is_filler].tolist()
        yield CellBatch(header.kind, cells, numbers, len(cells) + len(malformed), malformed)


def _trimmed(name: str, cells: pa.Array) -> pa.Array:
    """Trim spaces, and NULs that a crash left in the file. Keep a test id's trailing NUL, which is its parameter."""
    if name == "test_id":
        return pc.utf8_rtrim(pc.utf8_ltrim(cells, _SPACE), _SPACE.replace("\0", ""))
    return pc.utf8_trim(cells, _SPACE)


def _find_header(lines: list[str]) -> Header:
    """Return the header from the line and the separator that give the most known column names."""
    candidates = [
        (number, separator, next(csv.reader([line[:65536]], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(lines)
        for separator in SEPARATORS
    ]
    number, separator, headings = max(candidates, key=lambda candidate: len(known_names(candidate[2])))
    return Header(number, separator, headings, kind_of(headings))


def _whole_rows(blocks: Iterator[str]) -> Iterator[str]:
    """Yield the blocks, and extend any block that stops inside a quoted cell to the end of that row."""
    block = next(blocks)
    for following in blocks:
        end = 0
        if block.count('"') % 2 and (rest := re.match(r'[^"]*+"(?:[^"\n]++|"[^"]*+")*+\n', following)):
            end = rest.end()
        yield block + following[:end]
        block = following[end:]
    yield block


def _split_regular(block: str, header: Header) -> tuple[list[pa.Array], list[Rejection]] | None:
    if '"' in block and f'{header.separator} "' in block:
        return None  # Arrow would take a quote that follows a space for text.
    data = block.encode()
    names = [str(position) for position in range(len(header.headings))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets an unclosed quote swallow the rows below it.
    if len(table) < block.count("\n") + (not block.endswith("\n")) and not _is_well_quoted(block, header.separator):
        return None
    return table.columns, []


def _is_well_quoted(block: str, separator: str) -> bool:
    inside = f"[^{separator}\n]"
    return re.fullmatch(f'(?:[^"]++|(?<!{inside})"(?:[^"]++|"")*+"(?!{inside}))*+', block) is not None


def _split_irregular(block: str, header: Header, first: int) -> tuple[list[pa.Array], list[Rejection]]:
    """Return the columns and the rejections. A malformed row becomes an empty row, so later rows keep their numbers."""
    width = len(header.headings)
    rows, malformed = [], []
    for number, cells in enumerate(_records(lines_of(block), header.separator), first):
        if cells is None:
            malformed.append(Rejection("A quote is opened and not closed.", number))
            cells = []
        elif "".join(cells[width:]).strip(_SPACE):
            reason = f"It has {len(cells)} cells and the header has {width}. Quote cells that hold the separator."
            malformed.append(Rejection(reason, number))
            cells = []
        rows.append(cells + [""] * (width - len(cells)))
    return [pa.array([row[position] for row in rows], pa.string()) for position in range(width)], malformed


def _records(lines: list[str], separator: str) -> Iterator[list[str] | None]:
    """Yield each row's cells. For a badly quoted row, yield None and continue from the next line."""
    done = 0
    while done < len(lines):
        start = done
        remaining = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                done = start + reader.line_num
                yield cells
        except csv.Error:
            # Spaces after a closing quote are harmless. So is text after it, if the row is on one line.
            end = start + reader.line_num
            is_harmless = end == done + 1 or re.search(f'" +[{separator}\n]', lines[end - 1])
            is_closed = is_harmless and "".join(lines[done:end]).count('"') % 2 == 0
            yield next(csv.reader(lines[done:end], delimiter=separator, skipinitialspace=True)) if is_closed else None
            done = end if is_closed else done + 1


def _fillers(cells: pa.Table, columns: list[pa.Array], key: str, heading: str) -> np.ndarray | None:
    """Flag the empty rows, and the repeated headers of concatenated files. Return None if no row can be either."""
    is_repeat = pc.equal(cells[key], heading.strip(_SPACE))
    if not pc.any(pc.or_(pc.equal(cells[key], ""), is_repeat)).as_py():
        return None
    is_empty = reduce(pc.and_, (pc.equal(pc.utf8_trim(column, _SPACE), "") for column in columns))
    is_filler = np.array(is_empty)
    for index in np.flatnonzero(np.array(is_repeat)):
        is_filler[index] = len(known_names(cells.slice(index, 1).to_pylist()[0].values())) == cells.num_columns
    return is_filler
