"""Read results, commits, changes and dependencies from CSV, JSON Lines and Parquet."""

from collections.abc import Callable, Generator
from contextlib import closing, suppress
from itertools import islice

import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.readers.chunks import Rejection, Rows
from flakypipe.readers.content import Content
from flakypipe.readers.tabular.delimited import read_delimited
from flakypipe.readers.tabular.json_lines import is_json, read_json
from flakypipe.readers.tabular.kinds import CellBatch
from flakypipe.readers.tabular.parquet import read_parquet
from flakypipe.readers.tabular.rows import RowChecker
from flakypipe.readers.tabular.text_blocks import read_blocks
from flakypipe.tables.declaration import Table

MAX_LISTED_ROWS = 10_000


def read_table(
    content: Content, settings: Settings, completed: Callable[[Table, pa.Table], pa.Table] = lambda _, rows: rows
) -> Generator[Rows | Rejection, None, int]:
    """Yield the rejections and the rows, which `completed` may fill in. Return the number of rows that were parsed."""
    checker = RowChecker(settings)
    rows_read = listed = unlisted = 0
    for batch in _batches(content):
        rows_read += batch.rows_read
        checked = checker.check(batch)
        if checked.rows.num_rows:
            yield Rows(batch.kind.table, completed(batch.kind.table, checked.rows))
        shown = list(islice(checked.rejections, MAX_LISTED_ROWS - listed))
        listed += len(shown)
        unlisted += checked.rows_lost - len(shown)
        yield from shown
    if unlisted:
        reason = f"{counted(unlisted, 'more row')} could not be read. Only the first {listed:,} are listed."
        yield Rejection(reason, rows_lost=unlisted)
    yield from checker.warnings()
    return rows_read


def table_in(content: Content) -> Table | None:
    """Return the input table that the content's first rows belong to, or None."""
    with suppress(InputError), closing(_batches(content)) as batches:
        return next((batch.kind.table for batch in batches), None)
    return None


def _batches(content: Content) -> Generator[CellBatch]:
    if content.head.startswith(b"PAR1"):
        yield from read_parquet(content)
        return
    with content.open() as file:
        first, blocks = read_blocks(file)
        if first.count("\0") > len(first) // 20:
            raise InputError("It is neither a test report nor a table in CSV, JSON Lines or Parquet.")
        if first.strip():
            yield from read_json(blocks) if is_json(first) else read_delimited(blocks)
