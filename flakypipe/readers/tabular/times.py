"""Read times as programs and spreadsheets write them. A time with no zone is UTC."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from flakypipe.core.run import EARLIEST
from flakypipe.readers.tabular.cells import Distinct, null_where
from flakypipe.readers.tabular.kinds import UnusableResults
from flakypipe.tables.declaration import TIME

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)

_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?")


class TimeReader:
    """A time reader parses the times of one file, and remembers whether that file puts the day or the month first."""

    def __init__(self, date_order: str | None) -> None:
        self._order = date_order

    def read(self, column: pa.Array) -> pa.Array:
        """Return the times, with null where a cell is not a time."""
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            times = column.cast(TIME, safe=False)
        else:
            distinct = Distinct.of(column)
            times = self._from_text(distinct.values).take(distinct.indices)
        return null_where(pc.or_(pc.less(times, EARLIEST), pc.greater(times, LATEST)), times)

    def _from_text(self, values: pa.Array) -> pa.Array:
        for iso_type in (TIME, pa.timestamp("us")):
            with suppress(pa.ArrowInvalid):
                values[:1].cast(iso_type)  # Arrow is slow to fail on many values.
                return values.cast(iso_type).cast(TIME)
        texts = [unicodedata.normalize("NFKC", value[:100]).strip() for value in values.to_pylist()]
        self._order = self._order or _evident_order(texts)
        return pa.array([self._parse(text) for text in texts], TIME)

    def _parse(self, text: str) -> datetime | None:
        try:
            if _NUMBER.fullmatch(text) and not re.fullmatch(r"20\d{6}(\d{6})?", text):
                return _from_number(float(text.replace(",", ".")))
            if match := _YEAR_LAST.match(text):
                first, mark, second, year = match.groups()
                day, month = (first, second) if mark == "." or self._order != "month-first" else (second, first)
                text = f"{year if len(year) == 4 else f'20{year}'}-{month:0>2}-{day:0>2}{text[match.end() :]}"
            time = _from_words(text)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            return None


def _evident_order(texts: list[str]) -> str | None:
    dates = [match for text in texts if (match := _YEAR_LAST.match(text)) and match[2] != "."]
    pairs = {(int(match[1]), int(match[3])) for match in dates}
    is_day_first = any(second <= 12 < first <= 31 for first, second in pairs)
    is_month_first = any(first <= 12 < second <= 31 for first, second in pairs)
    if is_day_first != is_month_first:
        return "day-first" if is_day_first else "month-first"
    if any(first != second and min(first, second) <= 12 for first, second in pairs):
        raise UnusableResults(
            "Its dates could have the day or the month first, as 01/02/2026 could. "
            'Set date_order to "day-first" or "month-first", or write them as 2026-02-01.'
        )
    return None


def _from_number(number: float) -> datetime:
    """Read a spreadsheet's count of days, or Unix time in the one unit that puts it between 1973 and 2200."""
    if 30_000 <= number < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= number / per_second < LATEST.timestamp():
            return _UNIX_EPOCH + timedelta(seconds=number / per_second)
    raise ValueError


def _from_words(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # dateutil reads GMT+2 as two hours behind, as POSIX does and people do not.
    text = re.sub(r"(?:UTC|GMT)(?=[+-]\d)| \(.*\)$", "", text)
    # dateutil also fills in missing parts. Parsing with two different defaults detects that.
    one, other = (parser.parse(text, default=datetime(n, n, n, tzinfo=UTC), tzinfos=_offset) for n in (1, 3))
    if one != other:
        raise ValueError
    return one


def _offset(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError  # IST and CST each name several zones.
    return offset or 0
