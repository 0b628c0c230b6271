"""A lost record or a damaged file is named, and there is a way back."""

import shutil
from datetime import date

import pytest

from flakypipe import read_table
from flakypipe.errors import InputError, StorageError
from flakypipe.tables.judged import SUSPECTS
from flakypipe.tables.store import INPUT_TABLES
from flakypipe.warehouse import Warehouse
from tests.support.pipeline import counted, publish_rows, published_tables, results_of, run_pipeline, write_csv

REBUILD = {"rebuild": True}


def publish(place, commit):
    return publish_rows(place, date(2026, 3, 1), {SUSPECTS: [{"commit": commit}]}).release


def spoil(warehouse, *tables):
    files = [file for table in tables for file in warehouse.glob(f"**/{table}/**/*.parquet")]
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    return files


@pytest.mark.parametrize("fate", ["deleted", "garbled", "restored from an old backup"])
def test_a_lost_record_is_refused_and_recovered(anywhere, cli, tmp_path, fate):
    first, *_ = (publish(anywhere, commit) for commit in "abc")
    store = Warehouse(anywhere).store
    if fate == "deleted":
        store.delete("release.json")
    else:
        store.write("release.json", b'{"form' if fate == "garbled" else first.to_json())
    before = {entry.key for entry in store.entries()}

    for command in (("run", tmp_path), ("clean", "--now", "--keep-releases", 1), ("rollback", first.release_id)):
        result = cli(*command, "--warehouse", anywhere)
        assert (result.exit_code, "flakypipe recover" in result.stderr) == (1, True)
    assert {entry.key for entry in store.entries()} == before

    assert "Restored release" in cli("recover", "--warehouse", anywhere).stderr
    assert read_table("suspects", anywhere)["commit"].to_pylist() == ["c"]
    assert "nothing was changed" in cli("recover", "--warehouse", anywhere).stderr


def test_recovery_passes_over_a_damaged_record_only_when_told(tmp_path, cli):
    first, second = sorted((publish(tmp_path, commit) for commit in "ab"), key=lambda release: release.release_id)
    (tmp_path / "release.json").unlink()
    (tmp_path / "releases" / second.release_id / "release.json").write_text("")
    assert f"name an earlier release ({first.release_id})" in cli("recover", "--warehouse", tmp_path).stderr
    assert cli("recover", first.release_id, "--warehouse", tmp_path).exit_code == 0


def test_a_damaged_earlier_record_stops_no_clean_up(tmp_path, cli):
    first, _ = (publish(tmp_path, commit) for commit in "ab")
    (tmp_path / "releases" / first.release_id / "release.json").write_text("")
    assert cli("clean", "--warehouse", tmp_path).exit_code == 0


@pytest.fixture
def warehouse(local_run, tmp_path):
    return shutil.copytree(local_run.warehouse, tmp_path / "warehouse")


@pytest.mark.parametrize("table", ["ledger", "timeline", "verdict_bits", "incidents"])
def test_a_night_names_the_damaged_file(local_run, warehouse, table):
    files = spoil(warehouse, table)
    with pytest.raises(StorageError, match="--rebuild") as error:
        run_pipeline(local_run.source, warehouse, local_run.as_of)
    assert any(str(file) in str(error.value) for file in files)


def test_a_command_names_a_damaged_or_missing_file(warehouse, cli):
    [file] = spoil(warehouse, "tests")
    assert f"{file} is damaged" in cli("table", "tests", "--warehouse", warehouse).stderr
    file.unlink()
    assert f"{file} is missing" in cli("table", "tests", "--warehouse", warehouse).stderr


def test_a_rebuild_mends_all_but_stored_rows_with_no_source(local_run, warehouse, tmp_path):
    names = set(Warehouse(str(warehouse)).published().release.tables) - {table.name for table in INPUT_TABLES}
    spoil(warehouse, *names, "ledger", "spare_batches", "read_commits")
    (tmp_path / "expired").mkdir()
    draft = run_pipeline(tmp_path / "expired", warehouse, local_run.as_of, flags=REBUILD).draft
    assert published_tables(draft) == local_run.tables


@pytest.mark.parametrize("tables", [["read_results"], ["ledger", "spare_ledger"]])
def test_stored_rows_come_back_from_the_source_or_are_given_up_knowingly(tmp_path, tables):
    source, warehouse = tmp_path / "source", tmp_path / "warehouse"
    for name in "ab":
        write_csv(source / name, results_of({name: "PP"}))
    context = run_pipeline(source, warehouse, until="ingest")
    context.warehouse.publish(context.draft.release)
    spoil(warehouse, *tables)

    def rebuilt(**flags):
        return counted(run_pipeline(source, warehouse, until="ingest", flags=REBUILD | flags).draft)

    assert rebuilt() == "aabb"
    (source / "a").unlink()
    with pytest.raises(InputError, match="cannot give back 2 rows"):
        rebuilt()
    assert rebuilt(accept_loss=True) == "bb"
