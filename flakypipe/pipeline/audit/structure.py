"""Build the checks that follow from a table's declaration."""

import zlib
from collections.abc import Iterable, Iterator

import great_expectations.expectations as gxe
import pandas as pd
import pyarrow as pa

from flakypipe.core.credentials import mask_secrets
from flakypipe.core.privacy import PSEUDONYM_PATTERN, mask_addresses
from flakypipe.history.arrays import Array
from flakypipe.pipeline.audit.validation import Check, CheckSuite
from flakypipe.tables.declaration import Column, Table

HAS_ITS_COLUMNS = "has the declared columns"


def structure_suite(table: Table, rows: pa.Table) -> CheckSuite:
    checks = []
    if len(rows):
        checks += [check for column in table.columns for check in _column_checks(column)]
        texts = (column.name for column in table.columns if column.is_free_text and column.name in rows.column_names)
        checks += [check for name in texts for check in _leak_checks(name, rows[name])]
    return CheckSuite(table.name, rows.to_pandas(strings_to_categorical=True), checks)


def key_digests(table: Table, rows: pa.Table) -> Array:
    """Return an eight-byte hash of each row's key, to compare keys across tasks. Hashes differ between tables."""
    keys = rows.select(table.key).to_pandas(strings_to_categorical=True)
    return pd.util.hash_pandas_object(keys, index=False).to_numpy() ^ zlib.crc32(table.name.encode())


def key_suite(table: Table, digests: Array) -> CheckSuite:
    check = Check(f"has one row per {', '.join(table.key)}", gxe.ExpectColumnValuesToBeUnique(column="key"))
    return CheckSuite(table.name, pd.DataFrame({"key": digests}), [check])


def misshapen_suite(table: Table, schemas: Iterable[pa.Schema]) -> CheckSuite | None:
    """Return a failing suite if a file's columns are not the declared ones. Reading the rows would hide that."""
    declared = {column.name: column.type for column in table.columns}
    for schema in schemas:
        held = [each.name if declared.get(each.name) == each.type else f"{each.name}: {each.type}" for each in schema]
        if held != table.names:
            return CheckSuite(table.name, pd.DataFrame(columns=held), [columns_check(table)])
    return None


def columns_check(table: Table) -> Check:
    return Check(HAS_ITS_COLUMNS, gxe.ExpectTableColumnsToMatchOrderedList(column_list=table.names))


def _leak_checks(name: str, texts: pa.ChunkedArray) -> Iterator[Check]:
    """Yield checks that the column holds no address or secret. Each distinct text is searched once."""
    distinct = texts.unique().drop_null().to_pylist()
    for what, mask in (("address", mask_addresses), ("secret", mask_secrets)):
        leaks = [text for text in distinct if mask(text) != text]
        yield Check(f"{name} holds no {what}", gxe.ExpectColumnValuesToNotBeInSet(column=name, value_set=leaks))


def _column_checks(column: Column) -> Iterator[Check]:
    name = column.name
    if not column.is_optional:
        yield Check(f"{name} is never null", gxe.ExpectColumnValuesToNotBeNull(column=name))
    if allowed := [str(value) for value in column.allowed]:
        yield Check(f"{name} is a known value", gxe.ExpectColumnValuesToBeInSet(column=name, value_set=allowed))
    if column.at_least is not None or column.at_most is not None:
        in_range = gxe.ExpectColumnValuesToBeBetween(column=name, min_value=column.at_least, max_value=column.at_most)
        yield Check(f"{name} is in range", in_range)
    if name == "author":
        yield pseudonym_check()


def pseudonym_check() -> Check:
    return Check(
        "no raw author", gxe.ExpectColumnValuesToMatchRegex(column="author", regex=rf"\A{PSEUDONYM_PATTERN}\Z")
    )
