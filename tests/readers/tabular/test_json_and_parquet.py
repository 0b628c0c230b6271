import gzip
import io
import json
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakypipe.errors import InputError
from flakypipe.readers.tabular import parquet, text_blocks
from tests.support.objects import read

RECORDS = [
    {"test_id": "007", "commit": "null", "timestamp": "2026-03-01T10:00:00Z", "outcome": "PASSED", "attempt": 1},
    {"test_id": "é", "commit": "1e3", "timestamp": "2026-03-02T10:00:00Z", "outcome": "FAILED", "attempt": 2},
]
AS_CSV = "\n".join(",".join(map(str, row)) for row in [RECORDS[0], *(record.values() for record in RECORDS)])


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def as_parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(pa.Table.from_pylist(RECORDS).to_pydict() | columns), file)
    return file.getvalue()


FORMS = {
    "lines": lines(RECORDS),
    "blank lines, in UTF-16": lines(RECORDS).replace("\n", "\r\n\r\n").encode("utf-16"),
    "capital keys": lines({key.upper(): value for key, value in record.items()} for record in RECORDS),
    "extra keys": lines(record | {"tags": [{"a": 1}]} for record in RECORDS),
    "array": json.dumps(RECORDS),
    "indented": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "parquet": as_parquet(),
    "gzipped parquet": gzip.compress(as_parquet()),
    "parquet of categories": as_parquet(test_id=pa.array(["007", "é"]).dictionary_encode(), attempt=[1.0, 2.0]),
    "parquet of bytes": as_parquet(commit=[b"null", b"1e3"], message=pa.nulls(2)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_rows(form):
    found = read(FORMS[form])
    assert (found.rows(), found.rejections) == (read(AS_CSV).rows(), [])


def test_json_numbers_keep_their_spelling():
    found = read('{"test_id": 1e3, "variant": 3.10, "commit": 12345678901234567890, "timestamp": 1772359200, "outcome": "ok"}')  # fmt: skip # noqa: E501
    assert [found.rows()[0][name] for name in ("test_id", "variant", "commit")] == [
        "1e3",
        "3.10",
        "12345678901234567890",
    ]


def test_an_optional_key_may_first_appear_in_a_later_block(monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_SIZE", 100)
    found = read(lines([*RECORDS * 3, RECORDS[0] | {"branch": "topic"}]) + "{")
    assert (found.column("branch"), found.rejections[0].row) == ([""] * 6 + ["topic"], 8)


@pytest.mark.parametrize(
    "bad",
    [
        '{"test_id": "cut',
        "42",
        "{}",
        json.dumps(RECORDS[0] | {"test_id": ["a"]}),
        '{"a":' * 50_000 + "1" + "}" * 50_000,
    ],
    ids=["cut", "number", "empty", "list", "deep"],
)
def test_a_bad_line_costs_only_itself(bad):
    found = read(f"{json.dumps(RECORDS[0])}\n{bad}\n{json.dumps(RECORDS[1])}\n")
    assert (found.column("test_id"), [each.row for each in found.rejections]) == (["007", "é"], [2])


def test_half_a_surrogate_pair_is_replaced():
    assert read(lines([RECORDS[0] | {"message": "cut \ud83d"}])).column("message")[0].startswith("cut ")


def test_typed_parquet_columns():
    found = read(
        as_parquet(
            test_id=[7, 8],
            variant=[3.0, None],
            timestamp=[date(2026, 3, 1)] * 2,
            duration_s=[timedelta(seconds=1.5)] * 2,
        )
    )
    assert (found.column("test_id"), found.column("variant")) == (["7", "8"], ["3.0", ""])
    assert (found.rows()[0]["timestamp"], found.rows()[0]["duration_s"]) == (datetime(2026, 3, 1, tzinfo=UTC), 1.5)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_parquet_times_are_instants(zone):
    found = read(as_parquet(timestamp=pa.array([1_772_359_200_000_000_123] * 2, pa.timestamp("ns", zone))))
    assert found.column("timestamp")[0] == datetime(2026, 3, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize("name", ["test_id", "commit", "timestamp", "outcome"])
def test_a_null_in_parquet_is_rejected_by_row_number(name, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 1)
    found = read(as_parquet(**{name: [RECORDS[0][name], None], "branch": ["main", None]}))
    assert [(each.row, each.reason) for each in found.rejections] == [(2, f"Its {name} is empty.")]


def test_parquet_that_is_cut_short_is_refused():
    with pytest.raises(InputError, match="damaged or cut short"):
        read(as_parquet()[:-20])
