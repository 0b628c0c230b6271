"""Print data to standard output, and progress and notices to standard error."""

import csv
import json
import logging
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import click

from flakypipe.core.privacy import mask_id, mask_text
from flakypipe.core.text import printable

Row = Mapping[str, object]

_ROWS_ON_SCREEN = 50
_CELL_WIDTH = 80
# A spreadsheet would run such text as a formula, or turn it into a number or a date.
_NOT_TAKEN_AS_TEXT = re.compile(r"[\t\r\n]|\s*[=+\-@]|\s*\.?\d[\d\s.,:/%eE+-]*\Z")


def notice(text: str) -> None:
    click.echo(printable(mask_text(text)), err=True)


def warn(text: str) -> None:
    notice(f"Warning: {text}")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).splitlines():
            notice(line)


def show_progress(verbose: bool = False) -> None:
    log = logging.getLogger("flakypipe")
    log.handlers, log.propagate = [_Notices()], False
    log.setLevel(logging.DEBUG if verbose else logging.INFO)


def print_json(answer: object) -> None:
    click.echo(json.dumps(answer, indent=1, default=str))


def print_rows(columns: Sequence[str], rows: Iterable[Row], output_format: str) -> None:
    if output_format == "table":
        _print_table(columns, rows)
    elif output_format == "json":
        lines = (json.dumps({column: row[column] for column in columns}, default=str) for row in rows)
        sys.stdout.write("[")
        sys.stdout.writelines(f"{',' if index else ''}\n{line}" for index, line in enumerate(lines))
        sys.stdout.write("\n]\n")
    elif output_format == "spreadsheet":
        sys.stdout.write("\N{BYTE ORDER MARK}")  # Excel needs this mark to read UTF-8.
        writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows([_for_spreadsheet(row[column]) for column in columns] for row in rows)
    else:
        cells = ([row[column] for column in columns] for row in rows)
        writer = csv.writer(sys.stdout, lineterminator="\n")
        # The csv module leaves a lone carriage return unquoted, and readers take it for the end of a row.
        quoting_writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow(columns)
        for row in cells:
            (quoting_writer if any(isinstance(cell, str) and "\r" in cell for cell in row) else writer).writerow(row)


def _print_table(columns: Sequence[str], rows: Iterable[Row]) -> None:
    from tabulate import tabulate

    remaining = iter(rows)
    shown = [[_on_screen(row[column]) for column in columns] for row in islice(remaining, _ROWS_ON_SCREEN)]
    click.echo(tabulate(shown, headers=columns, disable_numparse=True))
    if next(remaining, None) is not None:
        notice(f"These are the first {_ROWS_ON_SCREEN} rows. --format csv or json gives them all.")


def _on_screen(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.3g}"
    text = "" if cell is None else printable(mask_id(str(cell)))
    half = _CELL_WIDTH // 2
    return text if len(text) <= _CELL_WIDTH else f"{text[:half]}…{text[1 - half :]}"


def _for_spreadsheet(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would not keep as text."""
    cell = mask_id(cell) if isinstance(cell, str) else cell
    is_at_risk = isinstance(cell, str) and _NOT_TAKEN_AS_TEXT.match(unicodedata.normalize("NFKC", cell))
    return f"'{cell}" if is_at_risk else cell
