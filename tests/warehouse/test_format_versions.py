"""What users stored with a release must open in every later one. Never rewrite an archive here: add the next.

Each archive holds a source and the warehouse that one run made of it, as of 2026-03-01 with the key of the tests. The
source has this history in a CSV file, a commits and a changes file, and on c7 an upload in which `uploaded` fails.

`1-with-marks.zip` is from a later release, with more tables and a mute.

`1-untidy.zip` has what version 1 took in unchecked: a password, a time in 1970, reports with no time of their own, and
a commit that a force-push abandoned.
"""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from flakypipe import read_table
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.inputs import CHANGES, DIAGNOSES, MARKS
from flakypipe.tables.judged import AUTHOR_ATTRIBUTION, FAILURES
from flakypipe.tables.published import OUTCOMES, REJECTED_INPUTS
from flakypipe.tables.store import INPUT_TABLES, READ_COMMITS
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.counted import counted_commits
from flakypipe.warehouse.release import FORMAT_VERSION
from tests.support.delta import delta_rows
from tests.support.pipeline import results_of, rows_of, run_pipeline, stored_text, write_csv

ARCHIVES = Path(__file__).with_name("format_versions")
HISTORY = {"steady": "PPPPPPPP", "broken": "PPPPFFFF", "flaky": ["P", "FP", "P", "F", "P", "FP", "P", "P"]}
FAILED = {("broken", "c4", None), ("flaky", "c3", "c4"), ("uploaded", "c7", None)}


@pytest.fixture(params=[*range(1, FORMAT_VERSION + 1), "1-with-marks"])
def stored(request, tmp_path):
    shutil.unpack_archive(ARCHIVES / f"{request.param}.zip", tmp_path)
    return tmp_path


def failures_of(snapshot):
    return rows_of(snapshot, FAILURES, "test_id", "first_failed_commit", "fixed_commit")


def test_every_table_opens_with_all_its_rows_and_columns(stored):
    warehouse = stored / "warehouse"
    for name, files in json.loads((warehouse / "release.json").read_text())["tables"].items():
        if files and "tables/" in files[0]["key"]:
            written = pq.read_table([warehouse / file["key"] for file in files])
            read = read_table(name, str(warehouse)).select(written.column_names)
            assert sorted(read.to_pylist(), key=repr) == sorted(written.to_pylist(), key=repr)
    assert failures_of(Warehouse(str(warehouse)).published()) == FAILED


def test_commands_read_it(stored, cli):
    warehouse = ("--warehouse", stored / "warehouse")
    assert "broken" in cli("explain", "broken", *warehouse).stdout
    selection = json.loads(cli("select", "--as-of", "2026-03-02", "--format", "json", *warehouse).stdout)
    assert [pick["test_id"] for pick in selection["picks"]] == ["flaky"]
    assert {skip["test_id"] for skip in selection["skipped"]} == {"broken", "steady", "uploaded"}
    assert not selection["runs_everything"]


def test_the_next_night_carries_on_though_the_source_has_expired(stored):
    write_csv(stored / "new/later.csv", results_of({"broken": "........P"}))
    snapshot = run_pipeline(stored / "new", stored / "warehouse").draft
    assert failures_of(snapshot) == FAILED - {("broken", "c4", None)} | {("broken", "c4", "c8")}
    assert snapshot.count(AUTHOR_ATTRIBUTION) == 1
    assert [len(delta_rows(snapshot.store, table)) for table in PUBLISHED.values()] == [
        snapshot.count(table) for table in PUBLISHED.values()
    ]


def test_a_stored_mark_outlasts_its_source(tmp_path):
    shutil.unpack_archive(ARCHIVES / "1-with-marks.zip", tmp_path)
    write_csv(tmp_path / "new/later.csv", results_of({"broken": "........P"}))
    snapshot = run_pipeline(tmp_path / "new", tmp_path / "warehouse", until="classify").draft
    assert rows_of(snapshot, MARKS, "kind", "test_id") == {("muted", "flaky")}


def test_diagnoses_of_version_1_are_read(tmp_path):
    write_csv(tmp_path / "source/results.csv", results_of(HISTORY))
    shutil.copy(ARCHIVES / "1-diagnoses.json", tmp_path / "source")
    snapshot = run_pipeline(tmp_path / "source", tmp_path / "warehouse").draft
    assert rows_of(snapshot, DIAGNOSES, "test_id", "kind", "tests") == {("flaky", "polluted", "steady")}


def test_stored_titles_and_keys_are_masked_again(tmp_path, monkeypatch):
    secret, source, warehouse = "DB_PSW=MadeUpWord1", tmp_path / "source", tmp_path / "warehouse"
    write_csv(source / "results.csv", results_of(HISTORY))
    commit = {"commit": "c0", "timestamp": "2026-03-01T00:00:00Z", "author": "someone", "title": f"Set {secret}"}
    write_csv(source / f"{secret} commits.csv", [commit])
    with monkeypatch.context() as earlier_rules:
        earlier_rules.setattr("flakypipe.core.privacy.mask_secrets", lambda text: text)
        earlier_rules.setattr("flakypipe.pipeline.intake.upgrade.MASKING_VERSION", 1)
        earlier = run_pipeline(source, warehouse, until="ingest")
    earlier.warehouse.publish(earlier.draft.release)
    assert secret in earlier.draft.read(READ_COMMITS)["title"][0].as_py()
    # The commits have expired, and no file of stored results outlasts the night.
    (source / f"{secret} commits.csv").unlink()
    write_csv(source / "results.csv", results_of({"steady": "PP"}))

    draft = run_pipeline(source, warehouse, until="ingest").draft

    assert draft.read(READ_COMMITS)["title"].to_pylist() == ["Set DB_PSW=<secret>"]
    assert [table.name for table in INPUT_TABLES if "MadeUpWord" in str(draft.read(table).to_pylist())] == []


def test_the_source_is_read_as_it_was(stored):
    assert failures_of(run_pipeline(stored / "source", stored / "new", until="attribute").draft) == FAILED


@pytest.mark.parametrize("has_expired", [False, True])
def test_what_version_1_took_in_unchecked_is_mended(tmp_path, has_expired):
    shutil.unpack_archive(ARCHIVES / "1-untidy.zip", tmp_path)
    source, warehouse = tmp_path / "source", tmp_path / "warehouse"
    assert "MadeUpWord" in stored_text(warehouse)
    if has_expired:
        shutil.rmtree(source)
        source.mkdir()

    snapshot = run_pipeline(source, warehouse, key_pattern="junit/{commit}/**", keep_releases=1, grace_hours=0).draft

    assert "MadeUpWord" not in stored_text(warehouse)
    assert {(day.day, results) for day, results in rows_of(snapshot, OUTCOMES, "day", "results")} == {(1, 8), (1, 2)}
    assert rows_of(snapshot, REJECTED_INPUTS, "path") == {("results.csv",)}
    path_of = dict(rows_of(snapshot, CHANGES))
    assert {path_of[commit] for commit in counted_commits(snapshot)["commit"].to_pylist()} == {"a.py", "b.py", "c.py"}
