"""No command deletes or overwrites a file that flakypipe did not write."""

from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from flakypipe import read_table
from flakypipe.errors import ConfigError
from flakypipe.exports.demo.folder import replacing_earlier_demo
from flakypipe.storage import open_store
from flakypipe.storage.folder import UNFINISHED
from flakypipe.tables.judged import SUSPECTS
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.delta import mirror
from flakypipe.warehouse.retention import clean
from tests.support.pipeline import publish_rows
from tests.support.releases import publish_histories

DAY = date(2026, 3, 1)
LIKE_OURS = "20250101T000000-abcdef-0123456789ab.parquet"
THEIRS = [
    "releases/v1.2/app.tar.gz",
    "releases/v1.2/release.json",
    "releases/20250101T000000-abcdef/notes.txt",
    "drafts/plan.docx",
    "drafts/plan-20250101.json",
    "tables/sales/2025.parquet",
    "tables/suspects/extract.parquet",
    f"tables/suspects_backup/{LIKE_OURS}",
    "store/ledger/part-0.snappy.parquet",
    "private/store/payroll/2025.parquet",
    # These belong to other warehouses, at private/ and at store/ledger/.
    f"private/tables/tests/{LIKE_OURS}",
    f"store/ledger/tables/tests/{LIKE_OURS}",
]


def publish(place, commit, table=SUSPECTS):
    draft = publish_rows(place, DAY, {table: [{"commit": commit}]})
    mirror(draft)
    return draft


def clean_all(place):
    return {entry.key for entry in clean(Warehouse(str(place)), keep_releases=1, grace=timedelta(days=-1))}


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_clean_up_deletes_our_old_files_and_no_others(anywhere):
    house, theirs = Warehouse(anywhere), b'{"format_version": 3}'
    for key in THEIRS:
        house.store.write(key, theirs)
    assert house.to_build_on() is None
    old = publish(anywhere, "a")
    house.save_draft("scheduled__2026-03-01T02:00:00+00:00", old)
    publish(anywhere, "b")
    assert sorted(key.partition("/")[0] for key in clean_all(anywhere)) == ["drafts", "releases", "tables"]
    assert {house.store.read(key) for key in THEIRS} == {theirs}


def test_clean_up_deletes_half_written_files_and_tables_that_are_no_longer_declared(tmp_path):
    dropped = replace(SUSPECTS, name="dropped", is_published=False)
    old = publish(tmp_path, "a", dropped)
    half_written = [f"tables/suspects/.{LIKE_OURS}", "drafts/.run-0123abcd.json"]
    half_written = {f"{key}.0123abcd{UNFINISHED}" for key in half_written}
    for key in half_written:
        old.store.write(key, b"{")
    publish(tmp_path, "b")
    assert clean_all(tmp_path) > {old.files(dropped)[0].key, *half_written}


@pytest.mark.parametrize("table", ["suspects", "outcomes"])
@pytest.mark.parametrize("is_damaged", [False, True])
def test_someone_elses_delta_table_is_left_as_it_is(tmp_path, table, is_damaged):
    folder = tmp_path / "tables" / table
    for _ in range(2):
        write_deltalake(folder, pa.table({"price": [1]}), mode="append")
    if is_damaged:
        (folder / f"_delta_log/{1:020}.json").write_text("{")
    before = contents(folder)
    assert Warehouse(str(tmp_path)).to_build_on() is None
    publish(tmp_path, "a")
    clean_all(tmp_path)
    assert {file: data for file, data in contents(folder).items() if file in before or ".json" in file.name} == before
    assert read_table("suspects", str(tmp_path))["commit"].to_pylist() == ["a"]


def test_a_report_replaces_only_a_report(anywhere, cli, tmp_path_factory):
    publish_histories(warehouse := tmp_path_factory.mktemp("warehouse"), {"a": "PFP"})
    command = ("report", "--warehouse", warehouse, "--out", anywhere)
    assert [cli(*command).exit_code for _ in range(2)] == [0, 0]
    (site := open_store(anywhere)).write("index.html", b"<h1>We use flakypipe</h1>")
    assert "index.html was not written by flakypipe" in cli(*command).stderr
    assert site.read("index.html") == b"<h1>We use flakypipe</h1>"


def start_demo(out):
    with replacing_earlier_demo(out):
        open_store(str(out)).write("source/results.csv", b"simulated")


def test_a_demo_replaces_the_last_and_keeps_what_lies_beside_it(tmp_path):
    start_demo(tmp_path)
    earlier = publish(tmp_path / "warehouse", "a")
    earlier.store.write("notes.txt", b"mine")
    start_demo(tmp_path)
    assert Warehouse(earlier.store.uri).to_build_on() is None
    assert [earlier.store.read(key) for key in ("notes.txt", earlier.files(SUSPECTS)[0].key)] == [b"mine", None]


@pytest.mark.parametrize("key", ["source/results.csv", "source/mine.csv", "report/CODEOWNERS", "SIMULATED.txt"])
def test_a_demo_refuses_to_replace_what_the_user_wrote(tmp_path, key):
    start_demo(tmp_path)
    open_store(str(tmp_path)).write(key, b"mine")
    before = contents(tmp_path)
    with pytest.raises(ConfigError, match="another folder with --out"):
        start_demo(tmp_path)
    assert contents(tmp_path) == before
