"""Collect every declared table. Declaring a published table in this package is enough to audit and mirror it."""

import importlib
import pkgutil

from flakypipe import tables
from flakypipe.tables.declaration import Table


def _declared() -> list[Table]:
    modules = (info.name for info in pkgutil.iter_modules(tables.__path__) if info.name != "catalog")
    values = (
        value for name in modules for value in vars(importlib.import_module(f"{tables.__name__}.{name}")).values()
    )
    return sorted((value for value in values if isinstance(value, Table)), key=lambda table: table.name)


DECLARED = _declared()
PUBLISHED = {table.name: table for table in DECLARED if table.is_published}
