"""Tables over all history have files for each month, and a night keeps those of the months that did not change."""

from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.tables.judged import FAILURES
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.release import DataFile

# A failure is filed under the month of its fix, since it can change until then. Before, it is filed under this.
UNFIXED = "unfixed"


def current_failures(snapshot: Snapshot, columns: Sequence[str]) -> pa.Table:
    """Those that last, or that began in the window. The files of earlier months hold neither."""
    since, columns = snapshot.release.window_starts_at, [*columns, "first_failed_at", "fixed_commit"]
    files = snapshot.files(FAILURES)
    earlier = {month for file in files for month in file.pieces if month != UNFIXED and month < f"{since:%Y-%m}"}
    is_current = (pc.field("first_failed_at") >= since) | pc.field("fixed_commit").is_null()
    return snapshot.read_where(FAILURES, columns, is_current, files_but(earlier, files))


def files_of(months: Collection[str], files: Iterable[DataFile]) -> list[DataFile]:
    return [file for file in files if file.pieces and file.pieces[0] in months]


def files_but(months: Collection[str], files: Iterable[DataFile]) -> list[DataFile]:
    return [file for file in files if not files_of(months, [file])]
