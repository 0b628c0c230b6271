"""Keep Parquet tables whose files are listed in one release record."""

from flakypipe.warehouse.snapshot import Draft, Snapshot
from flakypipe.warehouse.warehouse import Warehouse

__all__ = ["Draft", "Snapshot", "Warehouse"]
