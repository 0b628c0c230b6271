"""Read durations and counts, with decimal commas, thousands marks and units. An unreadable value becomes null."""

import re
import unicodedata
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.readers.tabular.cells import Distinct, as_text, is_number, null_where
from flakypipe.tables.declaration import NUMBER

_ABSENT = pa.array(["", "-", "na", "n/a", "#n/a", "nan", "null", "none"])
_SECONDS = {"": 1, "s": 1, "sec": 1, "secs": 1, "second": 1, "seconds": 1, "ms": 1e-3, "min": 60, "h": 3600}
_WITH_UNIT = re.compile(r"([\d.,]+(?:e[+-]?\d+)?)([a-z]*)")
_CLOCK = re.compile(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}[a-z]*")


def read_numbers(column: pa.Array, to: pa.DataType) -> tuple[pa.Array, pa.Array]:
    """Return the numbers, and a flag for each cell that held something unreadable."""
    if pa.types.is_duration(column.type):
        column = pc.divide(column.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(NUMBER, safe=False), 1e6)
    if is_number(column):
        numbers = column.cast(NUMBER, safe=False)
    else:
        column = as_text(column)
        numbers = _from_text(column, is_integer=to != NUMBER)
    if to == NUMBER:
        is_bad = pc.or_(pc.less(numbers, 0.0), pc.invert(pc.less(numbers, 1e12)))
    else:
        is_too_large = pc.greater_equal(pc.abs(numbers), 2.0 ** (to.bit_width - 1))
        is_bad = pc.or_(is_too_large, pc.not_equal(pc.floor(numbers), numbers))
    numbers = null_where(is_bad, numbers).cast(to, safe=False)
    is_unread = numbers.is_null()
    if numbers.null_count:
        is_absent = column.is_null(nan_is_null=True) if is_number(column) else pc.is_in(pc.utf8_lower(column), _ABSENT)
        is_unread = pc.and_not(is_unread, is_absent)
    return numbers, is_unread


def _from_text(column: pa.Array, is_integer: bool) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return null_where(pc.equal(column, ""), column).cast(NUMBER)
    distinct = Distinct.of(column)
    texts = [re.sub(r"[\s']", "", unicodedata.normalize("NFKC", v[:50]).lower()) for v in distinct.values.to_pylist()]
    marks = {mark for text in texts if not _AMBIGUOUS.fullmatch(text) and (mark := _decimal_mark(text))}
    column_mark = marks.pop() if len(marks) == 1 else "." if is_integer else None
    return pa.array([_parse(text, column_mark) for text in texts], NUMBER).take(distinct.indices)


def _decimal_mark(text: str) -> str | None:
    """Return the decimal mark. That is the last mark, unless it repeats and so separates thousands."""
    marks = re.findall("[.,]", text)
    if not marks:
        return None
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else {".": ",", ",": "."}[marks[-1]]


def _parse(text: str, column_mark: str | None) -> float | None:
    if clock := _CLOCK.fullmatch(text):
        return float(clock[1]) * 3600 + float(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if not (match := _WITH_UNIT.fullmatch(text)) or match[2] not in _SECONDS:
        return None
    mark = _decimal_mark(text)
    if _AMBIGUOUS.fullmatch(text):
        if mark == "," and not column_mark:
            return None  # The comma in 1,234 could be a decimal mark or a thousands mark.
        mark = column_mark or mark
    digits = match[1].replace(".", "").replace(",", ".") if mark == "," else match[1].replace(",", "")
    with suppress(ValueError):
        return float(digits) * _SECONDS[match[2]]
    return None
