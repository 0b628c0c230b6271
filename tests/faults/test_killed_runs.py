"""SIGKILL in each stage and at each step of publishing, on the second night of a warehouse."""

import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from flakypipe.pipeline.night import STAGES, run_stage
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse import Warehouse
from tests.support.delta import delta_rows
from tests.support.environment import PROJECT
from tests.support.pipeline import KEY, published_tables, run_pipeline

pytestmark = pytest.mark.slow

DRAFT, STORE = "flakypipe.warehouse.snapshot.Draft", "flakypipe.storage.folder.FolderStore"
CLEAN_AT_ONCE = {"keep_releases": 1, "grace_hours": 0}


@pytest.fixture(scope="module")
def nights(local_run, tmp_path_factory):
    """A warehouse with one release, and the next night's draft as it stood before each stage."""
    folder = tmp_path_factory.mktemp("nights")
    source, warehouse = folder / "source", folder / "warehouse"
    shutil.copytree(local_run.source, source)
    lines = (source / "results.csv").read_text().splitlines(keepends=True)
    (source / "results.csv").write_text("".join(lines[: len(lines) // 2]))
    old = published_tables(run_pipeline(source, warehouse, "2026-03-10").draft)
    (source / "more.csv").write_text("".join([lines[0], *lines[len(lines) // 2 :]]))
    context = run_pipeline(source, warehouse, local_run.as_of, until="ingest")
    for stage in list(STAGES)[1:]:
        context.warehouse.save_draft(stage, context.draft)
        if stage != "publish":
            run_stage(stage, context)
    new = published_tables(context.draft)
    # These attempts came from two objects, where the local run had one.
    as_one = sorted((row | {"path": "results.csv"} for row in new["failed_attempts"]), key=repr)
    assert new | {"failed_attempts": as_one} == local_run.tables
    return SimpleNamespace(source=source, warehouse=warehouse, as_of=local_run.as_of, old=old, new=new)


@pytest.mark.parametrize(
    ("stage", "function", "call", "release"),
    [
        ("ingest", f"{DRAFT}.set_files", 2, "old"),
        ("classify", f"{DRAFT}.set_files", 9, "old"),
        ("attribute", "flakypipe.warehouse.warehouse.Warehouse.save_draft", 1, "old"),
        ("schedule", f"{DRAFT}.set_files", 1, "old"),
        ("audit", "pathlib.Path.replace", 1, "old"),
        pytest.param("publish", "pathlib.Path.replace", 1, "old", id="writing the record"),
        pytest.param("publish", "pathlib.Path.replace", 2, "old", id="holding the lock of the swap"),
        pytest.param("publish", "flakypipe.warehouse.delta._mirror", 1, "new", id="after the swap"),
        pytest.param("publish", "flakypipe.warehouse.delta._mirror", 8, "new", id="amid the Delta logs"),
        pytest.param("publish", f"{STORE}.delete", 20, "new", id="amid the clean-up"),
    ],
)
def test_readers_see_a_whole_release_and_the_next_run_finishes(nights, tmp_path, stage, function, call, release):
    warehouse = shutil.copytree(nights.warehouse, tmp_path / "warehouse")
    settings = {"source": nights.source, "warehouse": warehouse, "anonymization_key": KEY, **CLEAN_AT_ONCE}
    variables = os.environ | {f"FLAKYPIPE_{name.upper()}": str(value) for name, value in settings.items()}
    job = [stage, function, str(call), "--run-id", stage, "--as-of", nights.as_of]
    killed = subprocess.run([sys.executable, "-m", "tests.support.dying", *job], cwd=PROJECT, env=variables)
    assert killed.returncode == -signal.SIGKILL

    snapshot = Warehouse(str(warehouse)).published()
    assert published_tables(snapshot) == getattr(nights, release)
    for name, table in PUBLISHED.items():
        assert delta_rows(snapshot.store, table) in (nights.old[name], getattr(nights, release)[name])

    snapshot = run_pipeline(nights.source, warehouse, nights.as_of, **CLEAN_AT_ONCE).draft
    assert published_tables(snapshot) == nights.new
    assert {name: delta_rows(snapshot.store, table) for name, table in PUBLISHED.items()} == nights.new
    listed = {file.key for files in snapshot.release.tables.values() for file in files}
    assert {entry.key for entry in snapshot.store.entries() if ".parquet" in entry.key} == listed
