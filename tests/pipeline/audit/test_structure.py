"""Every check that follows from a published table's declaration, tripped by a fault in the table's file."""

from dataclasses import replace
from datetime import date

import pyarrow as pa
import pytest

from flakypipe.pipeline.audit.files import check_new_files
from flakypipe.pipeline.audit.structure import key_digests, key_suite
from flakypipe.pipeline.audit.validation import validate
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.declaration import NUMBER, TEXT, Column
from flakypipe.tables.published import EDGES
from flakypipe.warehouse import Draft, Warehouse
from flakypipe.warehouse.release import Release
from tests.support.pipeline import in_process
from tests.support.planted import plain_rows, with_faults

COLUMNS = "has the declared columns"


@pytest.fixture
def draft(tmp_path):
    draft = Draft(Warehouse(str(tmp_path)).store, Release.following(None, date(2026, 3, 1), window_days=30))
    for table in PUBLISHED.values():
        draft.put(table, plain_rows(table))
    return draft


def findings_on(draft):
    return check_new_files(in_process(draft))


def test_every_check_passes_plain_rows_and_is_tripped_by_its_planted_fault(draft):
    sound = findings_on(draft)
    assert all(finding.success for finding in sound)
    for name, table in PUBLISHED.items():
        draft.put(table, with_faults(table, [finding.check for finding in sound if finding.suite == name]))
    tripped = {(each.suite, each.check) for each in findings_on(draft) if each.unexpected_rows and not each.success}
    assert tripped == {(finding.suite, finding.check) for finding in sound if finding.check != COLUMNS}


RESHAPED = {
    "missing": lambda columns: columns[:-1],
    "extra": lambda columns: (*columns, Column("email", TEXT, "")),
    "reordered": lambda columns: columns[::-1],
    "retyped": lambda columns: (Column(columns[0].name, NUMBER, ""), *columns[1:]),
}


@pytest.mark.parametrize("fault", RESHAPED)
def test_one_file_with_other_columns_is_caught(draft, fault):
    for table in PUBLISHED.values():
        other = replace(table, columns=RESHAPED[fault](table.columns))
        draft.set_files(table, [*draft.files(table), *draft.writer.write(other, [plain_rows(other)])])
    failed = {(finding.suite, finding.check) for finding in findings_on(draft) if not finding.success}
    assert failed == {(name, COLUMNS) for name in PUBLISHED}


def test_keys_that_differ_after_a_nul_are_distinct():
    [row] = plain_rows(EDGES).to_pylist()
    rows = pa.Table.from_pylist([row | {"test_id": name} for name in ("a", "a\0b", "a\0c", "a\\0b")], EDGES.schema)
    assert all(finding.success for finding in validate([key_suite(EDGES, key_digests(EDGES, rows))]))
