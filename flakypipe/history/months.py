"""Work out each month's input: its own commits and results, and those of earlier months, but no later ones."""

import hashlib
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.history.packing import MONTH_BITS
from flakypipe.history.timeline import Timeline
from flakypipe.tables.declaration import TEST


@dataclass(frozen=True)
class Months:
    # These months have kept last night's files.
    unchanged: frozenset[str]
    # This is the first month with a part in the window. Each test's totals are kept up to it, and to each later one.
    open_from: str
    # Last night's totals up to this month still hold. If it is empty, all months are read.
    read_from: str
    # These months are read tonight, in order. The totals up to the months in `lack_totals` are not yet kept.
    to_read: tuple[str, ...]
    lack_totals: frozenset[str]


def month_digests(history: Timeline) -> dict[str, str]:
    """Return, in order, a hash for each month of all that has happened up to its end."""
    commits, so_far, digests = history.commits, hashlib.sha256(), {}
    columns = (commits["month"], commits["commit"], commits["time"].cast("int64"), history.revisions)
    for month, rows in groupby(zip(*(column.to_pylist() for column in columns), strict=True), lambda row: row[0]):
        so_far.update(repr(list(rows)).encode())
        digests[month] = so_far.hexdigest()
    return digests


def month_ranges(history: Timeline) -> dict[str, range]:
    """Return the positions of each month."""
    months, starts, sizes = np.unique(history.commits["month"].to_numpy(), return_index=True, return_counts=True)
    return {month: range(start, start + size) for month, start, size in zip(months, starts, sizes, strict=True)}


def blocks_to_merge(history: Timeline) -> dict[str, list[int]]:
    """Return the blocks of each month that has several, except for the newest month, which still grows."""
    past = list(month_ranges(history).items())[:-1]
    blocks = {month: history.revisions.take(list(at)).drop_null().unique().to_pylist() for month, at in past}
    return {month: names for month, names in blocks.items() if len(names) > 1}


def month_bits(history: Timeline, month: str) -> pa.Table:
    view, bits = history.only(month_ranges(history)[month]), MONTH_BITS.names[len(TEST) :]
    rows = pa.concat_tables(view.summaries(*TEST, *bits[1:]))
    rows = rows.set_column(0, "block", view.layout.names.take(rows["block"]))
    lists = rows.group_by(list(TEST), use_threads=False).aggregate([(name, "list") for name in bits])
    return lists.rename_columns({f"{name}_list": name for name in bits})


def first_open_month(history: Timeline) -> str:
    """A month stays open while the window holds any of its days, or a result on any of its commits."""
    window_start = history.snapshot.release.window_start
    in_window = history.commits["month"].filter(history.has_results_since(window_start))
    return min(filter(None, [f"{window_start:%Y-%m}", pc.min(in_window).as_py()]))
