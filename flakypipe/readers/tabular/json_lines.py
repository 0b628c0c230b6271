"""Read JSON Lines, and JSON arrays that were saved in their place. A number in an id keeps its spelling."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
from pyarrow import json as arrow_json

from flakypipe.errors import InputError
from flakypipe.readers.chunks import Rejection
from flakypipe.readers.tabular.kinds import CellBatch, Kind, column_name, kind_of
from flakypipe.readers.tabular.text_blocks import BLOCK_SIZE, lines_of

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_COMMENTS = r"(?:\s*+(?://|#|```).*\n)*+\s*+"
_START = re.compile(_COMMENTS + r"(?:\{|\[\s*[{\]])")
_START_OF_DOCUMENT = re.compile(_COMMENTS + r"(?:\[|\{[ \t]*\n)")
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]\ufeff]++|(?://|#|```).*)*+")
_SAMPLE_LINES = 1000
_NUMBERS = ("attempt", "duration_s", "position")

Record = dict[str, object]


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def read_json(blocks: Iterator[str]) -> Iterator[CellBatch]:
    block = next(blocks)
    if _START_OF_DOCUMENT.match(block):
        if next(blocks, None) is not None:
            raise InputError(f"It is one JSON document of over {BLOCK_SIZE >> 20} MiB. Write one record a line.")
        records = list(_in_document(block))
        if records:
            yield _batch(kind_of(_keys(records)), records)
        return
    kind = kind_of(_first_keys(block))
    first = 1
    for text in chain([block], blocks):
        count = text.count("\n") + (not text.endswith("\n"))
        numbers = range(first, first + count)
        yield _regular_batch(kind, text, numbers) or _batch(kind, list(_in_lines(lines_of(text), first)))
        first += count


def _keys(records: Iterable[tuple[int, Record | None]]) -> set[str]:
    return {key for _, record in records for key in record or ()}


def _first_keys(text: str) -> set[str]:
    lines = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    return _keys(_in_lines(lines, 1))


def _regular_batch(kind: Kind, text: str, numbers: range) -> CellBatch | None:
    """Parse with Arrow. Return None unless each line is a record with our spelling of the keys and with quoted ids."""
    is_respelled = any(column_name(key) in kind.names for key in _first_keys(text).difference(kind.names))
    if is_respelled or text.count("\n{") + text.startswith("{") != len(numbers):
        return None
    data = text.encode()
    schema = pa.schema((name, pa.float64() if name in _NUMBERS else pa.string()) for name in kind.names)
    try:
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    if len(table) != len(numbers) or any(table[name].null_count for name in kind.required):
        return None
    return CellBatch(kind, table, numbers, len(numbers))


def _in_lines(lines: list[str], first: int) -> Iterator[tuple[int, Record | None]]:
    for number, line in enumerate(lines, first):
        try:
            yield from ((number, record) for record in list(_values(line)))
        except (ValueError, RecursionError):
            yield number, None


def _in_document(text: str) -> Iterator[tuple[int, Record | None]]:
    try:
        yield from enumerate(_values(text), 1)
    except json.JSONDecodeError as error:
        raise InputError(f"It is not valid JSON at line {error.lineno}, column {error.colno}.") from None
    except RecursionError:
        raise InputError("Its JSON is nested too deeply.") from None


def _values(text: str) -> Iterator[Record | None]:
    end = 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        value, end = _DECODER.raw_decode(text, gap.end())
        yield value if isinstance(value, dict) else None


def _batch(kind: Kind, records: list[tuple[int, Record | None]]) -> CellBatch:
    rows, numbers, malformed = [], [], []
    for number, record in records:
        if record is None:
            malformed.append(Rejection("It is not a whole JSON object.", number))
            continue
        row = {name: value for key, value in record.items() if (name := column_name(key)) in kind.names}
        if nested := [name for name in kind.required if isinstance(row.get(name), list | dict)]:
            malformed.append(Rejection(f"Its {nested[0]} is a list or an object, not a single value.", number))
            continue
        rows.append(row)
        numbers.append(number)
    cells = pa.table({name: pa.array([_text(row.get(name)) for row in rows], pa.string()) for name in kind.names})
    return CellBatch(kind, cells, numbers, len(records), malformed)


def _text(value: object) -> bytes | None:
    if value is None:
        return None
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    return (value if isinstance(value, str) else json.dumps(value)).encode(errors="backslashreplace")
