import gzip
import io
import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from flakypipe.errors import InputError
from flakypipe.readers import content
from tests.support.environment import shared
from tests.support.objects import MODIFIED_AT, junit, read, read_source

PATTERN = "{branch}/{commit}/{run_id}/**"
REPORT = junit(test_a="pass", test_b="fail")
CHANGES = "commit,path\nc1,a.py\n"


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return file.getvalue()


def test_the_name_does_not_decide_the_kind():
    assert read(CHANGES, "results.parquet").rows("changes") == [{"commit": "c1", "path": "a.py"}]


@pytest.mark.parametrize(
    ("key", "data"),
    [("a/.DS_Store", b"\0\0\0\1Bud1"), ("_SUCCESS", "{}"), (".part-0.crc", b"crc\0"), ("a.csv", ""), ("a.csv", "\n")],
)
def test_litter_and_empty_objects_yield_only_a_tally(key, data):
    assert len(read(data, key).chunks) == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "neither a test report nor a table"),
        (gzip.compress(CHANGES.encode())[:-10], "ends early"),
        (b"\x1f\x8b" + b"x" * 30, "damaged"),
        (zipped({"xl/workbook.xml": "<workbook/>"}), "Save the sheet as CSV"),
    ],
    ids=["picture", "cut gzip", "bad gzip", "workbook"],
)
def test_an_unreadable_object_is_refused_with_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_gzip_that_grows_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(content, "FREE_EXPANSION_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over"):
        read(gzip.compress(b"\n" * 5_000_000))


def test_a_report_takes_its_run_from_its_key():
    pattern = "ci/{branch}/{commit}/{run_id}.{attempt}/{job}/{variant}/shard-{shard}.xml"
    found = read(REPORT, "ci/fix/login/abc1234/77.2/unit/linux/shard-3.xml", key_pattern=pattern)
    names = ("branch", "commit", "run_id", "attempt", "variant", "shard", "timestamp")
    assert [found.rows()[0][name] for name in names] == [
        "fix/login",
        "abc1234",
        "77",
        2,
        "linux",
        "3",
        MODIFIED_AT,
    ]
    assert found.rows()[0]["job"].startswith("unit#")
    assert found.column("outcome") == ["PASSED", "FAILED"]


def test_a_time_in_the_key_outranks_the_modification_time():
    found = read(REPORT, "20260301T143000Z/abc1234/a.xml", key_pattern="{timestamp}/{commit}/*")
    assert found.column("timestamp")[0] == datetime(2026, 3, 1, 14, 30, tzinfo=UTC)


def test_a_duplicate_has_the_same_content_and_run_whenever_and_however_it_was_stored():
    def fingerprint(data, key, **more):
        return read(data, key, key_pattern=PATTERN, **more).fingerprint

    first = fingerprint(REPORT, "main/abc1234/1/a.xml")
    later = MODIFIED_AT + timedelta(days=3)
    assert fingerprint(gzip.compress(REPORT.encode()), "main/abc1234/1/b.gz", modified_at=later) == first
    assert fingerprint(REPORT, "main/abc1234/2/a.xml") != first
    assert fingerprint(junit(test_a="fail"), "main/abc1234/1/a.xml") != first
    assert fingerprint(CHANGES, "a.csv") == fingerprint(gzip.compress(CHANGES.encode()), "b.gz")


@pytest.mark.parametrize("pattern", [None, PATTERN])
def test_a_report_of_no_known_commit_says_what_to_do(pattern):
    with pytest.raises(InputError, match="flakypipe upload") as error:
        read(REPORT, "report.xml", key_pattern=pattern)
    assert "key_pattern" in str(error.value)


def test_a_partial_report_keeps_its_cases_and_is_listed():
    archive = zipped({"whole.xml": junit(test_c="pass"), "cut.xml": REPORT[: REPORT.index("<failure")]})
    found = read(archive, "main/abc1234/1/reports.zip", key_pattern=PATTERN)
    assert sorted(found.column("test_id")) == ["Suite::test_a", "Suite::test_c"]
    assert ["cut.xml" in each.reason for each in found.rejections] == [True]


def test_ids_and_times_are_those_that_duckdb_reads():
    import duckdb

    source = shared("histories/corner-cases/source")
    query = f"""SET TimeZone = 'UTC'; SELECT test_id, coalesce(variant, ''), commit, epoch(timestamp::TIMESTAMPTZ)
        FROM read_csv('{source}/results.csv', all_varchar = true)"""
    rows = read_source(source).rows()
    ours = [(row["test_id"], row["variant"], row["commit"], row["timestamp"].timestamp()) for row in rows]
    assert ours == duckdb.connect().execute(query).fetchall()
