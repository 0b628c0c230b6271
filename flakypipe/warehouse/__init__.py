"""Parquet tables behind one release record."""

from flakypipe.warehouse.snapshot import Draft, Snapshot
from flakypipe.warehouse.warehouse import Warehouse

__all__ = ["Draft", "Snapshot", "Warehouse"]
