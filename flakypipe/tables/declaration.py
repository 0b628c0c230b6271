"""Define the declaration from which a table's schema, structural checks, place in the warehouse and docs follow."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import pyarrow as pa

from flakypipe.core.outcomes import Outcome

Row = dict[str, Any]

TEXT = pa.string()
INT = pa.int32()
LONG = pa.int64()
NUMBER = pa.float64()
FLAG = pa.bool_()
DAY = pa.date32()
TIME = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    description: str
    _: KW_ONLY
    is_optional: bool = False
    allowed: tuple[str, ...] = ()
    at_least: float | None = None
    at_most: float | None = None
    # Free text is written by users and masked by flakypipe. The audit looks for addresses in it.
    is_free_text: bool = False

    def optional(self) -> "Column":
        return replace(self, is_optional=True)


@dataclass(frozen=True)
class Table:
    name: str
    grain: str
    columns: tuple[Column, ...]
    _: KW_ONLY
    key: tuple[str, ...] = ()
    # `flakypipe table` sorts the rows by these columns, or by the key if there are none.
    order: tuple[str, ...] = ()
    # Published tables are audited, documented and mirrored to Delta. The others are our own working store.
    is_published: bool = True
    is_private: bool = False
    # In a sharded table, a task that works on some packages sees only the rows of their tests.
    is_sharded: bool = False

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema((column.name, column.type) for column in self.columns)

    @property
    def folder(self) -> str:
        return f"{'private/' * self.is_private}{'tables' if self.is_published else 'store'}/{self.name}"


def count(name: str, description: str) -> Column:
    return Column(name, LONG, description, at_least=0)


def share(name: str, description: str) -> Column:
    return Column(name, NUMBER, description, at_least=0, at_most=1)


TEST_ID = Column("test_id", TEXT, "The test's name.")
VARIANT = Column("variant", TEXT, "The platform or configuration; empty by default.")
COMMIT = Column("commit", TEXT, "The commit's id.")
MONTH = Column("month", TEXT, "The calendar month in UTC, such as `2026-03`.")
OUTCOME = Column("outcome", TEXT, "What happened.", allowed=tuple(Outcome))

TEST = ("test_id", "variant")
