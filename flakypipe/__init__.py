"""Tell flaky tests from real breakages, from CI history alone.

The names in `__all__` are the public Python API. Everything else may change between releases.
"""

from typing import TYPE_CHECKING

from flakypipe.errors import ConfigError, FlakypipeError

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["FlakypipeError", "read_table"]


def read_table(name: str, warehouse: str) -> "pa.Table":
    """A published table of the current release, sorted by its key. Needs no Java."""
    # Imported here so that the command line and the pytest plugin start fast.
    from flakypipe.tables.catalog import PUBLISHED
    from flakypipe.warehouse import Warehouse

    if name not in PUBLISHED:
        raise ConfigError(f"There is no table {name}. The tables are: {', '.join(PUBLISHED)}.")
    table = PUBLISHED[name]
    rows = Warehouse(warehouse).published().read(table)
    return rows.sort_by([(column, "ascending") for column in table.order or table.key or table.names])
