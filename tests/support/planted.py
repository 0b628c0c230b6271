"""Rows that fit a table's declaration, and a faulty row for each check that follows from it."""

from datetime import UTC, date, datetime

import pyarrow as pa

from flakypipe.tables.declaration import DAY, FLAG, TEXT, TIME

_PLAIN = {TEXT: "0" * 64, FLAG: True, DAY: date(2026, 3, 1), TIME: datetime(2026, 3, 1, tzinfo=UTC)}
# By what a check says of its column.
_FAULTS = {
    "is never null": lambda column: None,
    "is a known value": lambda column: "MAUVE" if column.type == TEXT else 77,
    "is in range": lambda column: column.at_most + 1 if column.at_least is None else column.at_least - 1,
    "holds no address": lambda column: "Ask\nsomeone@example.org",
    "holds no secret": lambda column: "postgres://ci:" + "MadeUpWord@db",
    "is a pseudonym": lambda column: "app.cart",
    "is a band": lambda column: 3,
}
_OTHER_FAULTS = {
    "no raw author": {"author": "Ada"},
    "time is no finer than the month": {"month": "2026-03-04"},
    # No row can trip it: the caller changes the columns.
    "has the declared columns": {},
}


def plain_rows(table):
    row = {
        column.name: str(column.allowed[0]) if column.allowed else _PLAIN.get(column.type, 1)
        for column in table.columns
    }
    return pa.Table.from_pylist([row], table.schema)


def with_faults(table, checks):
    """Raises KeyError for a check that has no fault here."""
    [row] = plain_rows(table).to_pylist()
    return pa.Table.from_pylist([row, *(row | _fault(table, check) for check in checks)], table.schema)


def _fault(table, check):
    if check.startswith("has one row per "):
        return {}
    if check in _OTHER_FAULTS:
        return _OTHER_FAULTS[check]
    name, _, claim = check.partition(" ")
    return {name: _FAULTS[claim]({column.name: column for column in table.columns}[name])}
