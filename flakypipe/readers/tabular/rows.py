"""Turn a batch of cells into valid rows, and give a reason for each row that is left out."""

import heapq
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.outcomes import Outcome
from flakypipe.core.privacy import ADDRESS_PATTERN, NUL_SYMBOL, is_bot, mask_text
from flakypipe.core.text import counted, printable
from flakypipe.core.titles import title_of
from flakypipe.readers.chunks import Rejection
from flakypipe.readers.tabular.cells import Distinct, as_text, null_where
from flakypipe.readers.tabular.kinds import CellBatch
from flakypipe.readers.tabular.numbers import read_numbers
from flakypipe.readers.tabular.times import TimeReader
from flakypipe.tables.declaration import TEXT, Column

# Each synonym has only one meaning. Users explain 0, 1, true, false and "cancelled" in the outcome_words setting.
_SYNONYMS = {
    Outcome.PASSED: ("pass", "passing", "ok", "success", "successful", "succeeded"),
    Outcome.FAILED: ("fail", "failing", "failure", "not ok", "error", "errored"),
    Outcome.FLAKY: ("flake", "flakey"),
    Outcome.FAILED_TO_BUILD: ("build failed", "build failure", "build error"),
    Outcome.ABORTED_BY_TOOL: ("timeout", "timed out"),
    Outcome.SKIPPED: ("skip", "ignored", "disabled", "xfail", "xfailed"),
}


def _outcomes_by_word(extra: Mapping[str, Outcome]) -> dict[str, str]:
    usual = {word: outcome for outcome in Outcome for word in (outcome.value, *_SYNONYMS.get(outcome, ()))}
    return {_plain(word): outcome.value for words in (usual, extra) for word, outcome in words.items()}


def _plain(word: str) -> str:
    without_colour = re.sub(r"\x1b\[[\d;]*m", "", unicodedata.normalize("NFKC", word[:100]))
    return re.sub(r"\s|(?<=[a-z])[_.-]", "", without_colour.lower())


# A spreadsheet rounds a hash such as 1234e56 to a number of this form.
_ROUNDED_HASH = r"^\d[.,]\d+E\+\d+$"
_LIKE_MAIN = r"(?i)^(refs/heads/|origin/)?(main|master)\.?$"
_PROBLEMS = {
    "commit": "is an address, holds a NUL, or is an id that a spreadsheet rounded. "
    "Check the columns, and format ids as text.",
    "timestamp": "is not a date and time. Write it as 2026-03-01T14:30:00Z, with any zone as an offset.",
    "outcome": f"is unknown. Use one of {', '.join(Outcome)}, or explain it in the setting outcome_words.",
}


@dataclass(frozen=True)
class Checked:
    rows: pa.Table
    rows_lost: int
    # The rejections are lazy, since a file can have millions of bad rows.
    rejections: Iterator[Rejection]


class RowChecker:
    """A row checker validates the batches of one file."""

    def __init__(self, settings: Settings) -> None:
        self._anonymizer = settings.anonymizer
        outcomes = _outcomes_by_word(settings.outcome_words)
        # Each converter returns null for a cell that makes its row unusable.
        self._converters: dict[str, Callable[[pa.Array], pa.Array]] = {
            "test_id": _not_empty,
            "path": lambda cells: pc.replace_substring(_not_empty(cells), "\0", NUL_SYMBOL),
            "commit": _commits,
            "branch": self._branches,
            "timestamp": TimeReader(settings.date_order).read,
            "outcome": lambda cells: Distinct.of(cells).map(lambda word: outcomes.get(_plain(word)), TEXT),
        }
        self._unread_numbers: Counter[str] = Counter()
        self._first_unread: dict[str, int] = {}
        self._near_main: set[str] = set()

    def check(self, batch: CellBatch) -> Checked:
        table = batch.kind.table
        rows = pa.table([self._column(column, batch) for column in table.columns], schema=table.schema)
        faulty = [name for name in batch.kind.required if name in self._converters and rows[name].null_count]
        if not faulty:
            return Checked(rows, len(batch.malformed), iter(batch.malformed))
        is_bad = reduce(pc.or_, (rows[name].is_null() for name in faulty))
        bad = pc.indices_nonzero(is_bad)
        rejections = (_rejection(batch, rows.select(faulty), index.as_py()) for index in bad)
        in_order = heapq.merge(batch.malformed, rejections, key=lambda rejection: rejection.row or 0)
        return Checked(rows.filter(pc.invert(is_bad)), len(bad) + len(batch.malformed), in_order)

    def warnings(self) -> Iterator[Rejection]:
        """Yield warnings about doubtful values in the rows that were kept."""
        for branch in sorted(self._near_main):
            reason = f'The branch "{branch}" is read as written. It is history only if main_branch is exactly that.'
            yield Rejection(reason, rows_lost=0)
        for name, count in self._unread_numbers.items():
            reason = (
                f"The {name} of {counted(count, 'row')}, from row {self._first_unread[name]} on, is not a usable "
                "number or is ambiguous, as 1,234 is. The rest of each row was read."
            )
            yield Rejection(reason, rows_lost=0)

    def _column(self, column: Column, batch: CellBatch) -> pa.Array:
        name, size = column.name, len(batch.cells)
        if name == "key_id":
            return pa.repeat(pa.scalar(self._anonymizer and self._anonymizer.key_id, TEXT), size)
        if name == "is_by_bot":
            return Distinct.of(batch.cells["author"].combine_chunks()).map(is_bot, column.type)
        if name not in batch.cells.column_names:
            return _absent(column, size)
        chunks = batch.cells[name]
        cells = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        if name in self._converters:
            return self._converters[name](cells)
        if name == "author":
            return Distinct.of(cells).map(self._pseudonym, TEXT)
        if name == "title":
            authors = as_text(batch.cells["author"].combine_chunks()).to_pylist()
            return pa.array(map(title_of, as_text(cells).to_pylist(), authors), TEXT)
        if column.type == TEXT:
            return as_text(cells)
        numbers, is_unread = read_numbers(cells, column.type)
        if is_unread.true_count:
            self._unread_numbers[name] += is_unread.true_count
            self._first_unread.setdefault(name, batch.row_numbers[is_unread.index(True).as_py()])
        return numbers

    def _branches(self, cells: pa.Array) -> pa.Array:
        distinct = Distinct.of(cells)
        names = pc.utf8_trim_whitespace(distinct.values)
        near = names.filter(pc.match_substring_regex(names, _LIKE_MAIN)).to_pylist()
        self._near_main.update(name for name in near if name not in ("main", "master"))
        return names.take(distinct.indices)

    def _pseudonym(self, author: str) -> str | None:
        return self._anonymizer.pseudonym(author) if self._anonymizer and author.strip() else None


def _absent(column: Column, size: int) -> pa.Array:
    if column.is_optional:
        return pa.nulls(size, column.type)
    # Zeroed memory is both a run of zeros and the offsets of empty strings, and costs far less than pa.repeat.
    zeros = pa.py_buffer(bytes(column.type.byte_width * size if column.type != TEXT else 4 * (size + 1)))
    buffers = [None, zeros, pa.py_buffer(b"")] if column.type == TEXT else [None, zeros]
    return pa.Array.from_buffers(column.type, size, buffers)


def _not_empty(cells: pa.Array) -> pa.Array:
    text = as_text(cells)
    return null_where(pc.equal(text, ""), text)


def _commits(cells: pa.Array) -> pa.Array:
    distinct = Distinct.of(cells)
    ids = pc.utf8_trim_whitespace(distinct.values)
    is_bad = pc.match_substring_regex(ids, rf"^$|\x00|{_ROUNDED_HASH}")
    if pc.match_substring(ids, "@").true_count:
        is_bad = pc.or_(is_bad, pc.match_substring_regex(ids, ADDRESS_PATTERN))
    return null_where(is_bad, ids).take(distinct.indices)


def _rejection(batch: CellBatch, converted: pa.Table, index: int) -> Rejection:
    name = next(name for name in converted.column_names if not converted[name][index].is_valid)
    cell = as_text(batch.cells[name].slice(index, 1).combine_chunks())[0].as_py().strip()
    if not cell:
        return Rejection(f"Its {name} is empty.", batch.row_numbers[index])
    # In a file of commits, any cell could hold an author's name from a shifted column.
    shown = "" if batch.kind.table.is_private else f' "{printable(mask_text(cell)[:60])}"'
    return Rejection(mask_text(f"Its {name}{shown} {_PROBLEMS[name]}"), batch.row_numbers[index])
