"""The Delta mirror, as a second engine reads it."""

from dataclasses import replace
from datetime import date

import polars as pl
import pytest
from deltalake import DeltaTable

from flakypipe.errors import StorageError
from flakypipe.storage import open_store
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.declaration import TEXT, Column
from flakypipe.tables.judged import SUSPECTS
from flakypipe.warehouse import delta
from flakypipe.warehouse.delta import mirror
from tests.support.pipeline import publish_rows

DAY = date(2026, 3, 1)
NOTE = Column("note", TEXT, "")
LOG = f"{SUSPECTS.folder}/_delta_log"


@pytest.fixture
def anywhere(anywhere):
    """polars escapes a space in an S3 prefix twice."""
    return anywhere.replace("a prefix", "prefix")


def publish(place, commit, table=SUSPECTS):
    return publish_rows(place, DAY, {table: [{"breakage_id": "b", "commit": commit, "blame": 1.0, "note": "new"}]})


def seen(store, *columns):
    rows = pl.read_delta(store.uri_of(SUSPECTS.folder), storage_options=store.delta_options() or None)
    return sorted(rows.select(columns).rows())


@pytest.mark.parametrize("columns", [(*SUSPECTS.columns, NOTE), (NOTE, *SUSPECTS.columns)], ids=["last", "first"])
def test_rows_outlast_a_new_column_and_a_rollback(anywhere, monkeypatch, cli, columns):
    earlier = publish(anywhere, "a")
    mirror(earlier)
    wider = replace(SUSPECTS, columns=columns)
    monkeypatch.setitem(PUBLISHED, "suspects", wider)
    mirror(earlier)
    assert seen(earlier.store, "commit", "note") == [("a", None)]

    later = publish(anywhere, "b", wider)
    later.set_files(wider, [*earlier.files(wider), *later.files(wider)])
    mirror(later)
    assert seen(later.store, "commit", "note") == [("a", None), ("b", "new")]

    assert cli("rollback", earlier.release.release_id, "--warehouse", anywhere).exit_code == 0
    assert seen(later.store, "commit", "note") == [("a", None)]
    monkeypatch.setitem(PUBLISHED, "suspects", SUSPECTS)
    mirror(earlier)
    assert seen(later.store, "commit") == [("a",)]


def test_a_table_that_the_release_lacks_is_emptied(tmp_path):
    mirror(publish(tmp_path, "a"))
    without = publish_rows(tmp_path, DAY, {})
    mirror(without)
    assert seen(without.store, "commit") == []


@pytest.mark.parametrize("content", [b"{broken", b"\xff\x00", b"", b'{"add": 1}', None])
@pytest.mark.parametrize("version", [0, 1, 2])
def test_clean_mends_a_damaged_log(tmp_path, cli, version, content):
    for commit in "abc":
        mirror(publish(tmp_path, commit))
    store, key = open_store(str(tmp_path)), f"{LOG}/{version:020}.json"
    store.delete(key) if content is None else store.write(key, content)
    assert cli("clean", "--warehouse", tmp_path).exit_code == 0
    assert seen(store, "commit") == [("c",)]


@pytest.mark.parametrize("name", [f"{0:020}.checkpoint.parquet", "_last_checkpoint"])
def test_the_next_run_mends_a_damaged_checkpoint(anywhere, name):
    store = open_store(anywhere)
    mirror(publish(anywhere, "a"))
    DeltaTable(store.uri_of(SUSPECTS.folder), storage_options=store.delta_options()).create_checkpoint()
    store.write(f"{LOG}/{name}", b"damaged")
    mirror(publish(anywhere, "b"))
    assert seen(store, "commit") == [("b",)]


def test_a_sound_log_is_kept_through_an_outage(tmp_path, monkeypatch):
    def unreachable(uri, **options):
        if uri.startswith(str(tmp_path)):
            raise OSError("timed out")
        return DeltaTable(uri, **options)

    mirror(publish(tmp_path, "a"))
    monkeypatch.setattr(delta, "DeltaTable", unreachable)
    with pytest.raises(StorageError, match="behind until the next run: timed out"):
        mirror(publish(tmp_path, "b"))
    assert seen(open_store(str(tmp_path)), "commit") == [("a",)]


@pytest.mark.parametrize("configured", [None, "us-west-2"])
def test_the_mirror_is_given_the_buckets_own_region(bucket, monkeypatch, configured):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    store = open_store(f"{bucket}-eu")
    store.client.create_bucket(Bucket=store.bucket, CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    monkeypatch.setenv("AWS_DEFAULT_REGION", configured) if configured else monkeypatch.delenv("AWS_DEFAULT_REGION")
    release = publish(store.uri, "a")
    mirror(release)
    assert release.store.delta_options()["aws_region"] == "eu-west-1"
    assert seen(release.store, "commit") == [("a",)]
