"""The checks that follow from a table's declaration."""

from collections.abc import Iterator

import great_expectations.expectations as gxe
import pyarrow as pa

from flakypipe.model.privacy import ADDRESS_PATTERN, PSEUDONYM_PATTERN
from flakypipe.quality.gate import Check, Suite
from flakypipe.tables.declaration import Column, Table

# The look-ahead spares nearly all text the slow search.
_ANY_ADDRESS = rf"(?s)\A(?=.*(?:@|%40)).*?{ADDRESS_PATTERN}"


def structure_suite(table: Table, rows: pa.Table) -> Suite:
    checks = [Check("has the declared columns", gxe.ExpectTableColumnsToMatchOrderedList(column_list=table.names))]
    if len(rows):
        checks += [*_key_checks(table), *(check for column in table.columns for check in _column_checks(column))]
    return Suite(table.name, rows.to_pandas(), checks)


def _key_checks(table: Table) -> Iterator[Check]:
    name = f"has one row per {', '.join(table.key)}"
    if len(table.key) == 1:
        yield Check(name, gxe.ExpectColumnValuesToBeUnique(column=table.key[0]))
    elif table.key:
        yield Check(name, gxe.ExpectCompoundColumnsToBeUnique(column_list=list(table.key)))


def _column_checks(column: Column) -> Iterator[Check]:
    name = column.name
    if not column.is_optional:
        yield Check(f"{name} is never null", gxe.ExpectColumnValuesToNotBeNull(column=name))
    if allowed := [str(value) for value in column.allowed]:
        yield Check(f"{name} is a known value", gxe.ExpectColumnValuesToBeInSet(column=name, value_set=allowed))
    if column.at_least is not None or column.at_most is not None:
        in_range = gxe.ExpectColumnValuesToBeBetween(column=name, min_value=column.at_least, max_value=column.at_most)
        yield Check(f"{name} is in range", in_range)
    if column.is_free_text:
        yield Check(f"{name} holds no address", gxe.ExpectColumnValuesToNotMatchRegex(column=name, regex=_ANY_ADDRESS))
    if name == "author":
        yield pseudonym_check()


def pseudonym_check() -> Check:
    return Check(
        "no raw author", gxe.ExpectColumnValuesToMatchRegex(column="author", regex=rf"\A{PSEUDONYM_PATTERN}\Z")
    )
