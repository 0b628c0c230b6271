"""Read the few rows of the warehouse that a gate needs."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.arrow import texts
from flakypipe.errors import StorageError
from flakypipe.experiments.runs import Test
from flakypipe.tables.declaration import TEST, Row, Table
from flakypipe.warehouse import Snapshot, Warehouse


def fresh_tables(settings: Settings, day: date) -> Snapshot:
    """Return the published tables. Raise StorageError if they are missing or stale."""
    snapshot = Warehouse(settings.warehouse).published()
    if snapshot.is_stale(day, settings.stale_after_days):
        raise StorageError(f"The tables are stale: they are as of {snapshot.release.as_of}, and the day is {day}.")
    return snapshot


@contextmanager
def damage_as_storage_error() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise StorageError(f"The tables cannot be read: {error}") from None


def rows_by_test(
    snapshot: Snapshot, table: Table, columns: Sequence[str], test_ids: Collection[str] | None = None
) -> dict[Test, list[Row]]:
    rows: dict[Test, list[Row]] = {}
    wanted = None if test_ids is None else texts(test_ids)
    for batch in snapshot.batches(table, [*TEST, *columns]):
        for row in (batch if wanted is None else batch.filter(pc.is_in(batch["test_id"], wanted))).to_pylist():
            rows.setdefault((row["test_id"], row["variant"]), []).append(row)
    return rows


def has_flaked(row: Row) -> bool:
    """Say whether a test's row in `tests` shows it as flaky."""
    status = row.get("status")
    return status == "flaky" or (row.get("rule_label") == "flaky" and status is None)
