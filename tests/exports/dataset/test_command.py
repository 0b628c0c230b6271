import io
import json
import os
import runpy
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakypipe.config import Settings
from flakypipe.exports.dataset.publishing import export_dataset
from flakypipe.exports.dataset.versions import delete_old_versions, write_version
from flakypipe.history.packing import TIMELINE
from flakypipe.pipeline.job import NOTHING_TO_DO
from flakypipe.storage import open_store
from flakypipe.tables.store import AUTHORS, READ_RESULTS
from tests.support.environment import PROJECT
from tests.support.pipeline import results_of, run_pipeline, write_csv


@pytest.fixture(scope="module")
def version(demo, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return Path(export_dataset(Settings(warehouse=str(demo.warehouse), dataset_out=str(out))))


def python(*arguments, exit_code=0, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done.stdout


def scores_of(example, *versions):
    with mock.patch("sys.argv", [example, *map(str, versions)]), redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(PROJECT / "docs/examples" / example), run_name="__main__")
    return pd.read_csv(io.StringIO(printed.getvalue()))


def test_the_cards_lines_load_it_with_pandas_and_hugging_face(version, tmp_path):
    lines = (version.parent / "README.md").read_text().split("```python")[1].split("```")[0]
    lines = lines.replace("DIR", str(version.parent))
    script = (
        f"import datasets, json, pandas\n{lines}\n"
        f"runs = datasets.load_dataset({str(version)!r}, 'test_breaks')\n"
        "print(json.dumps([len(train), splits.num_rows, runs.num_rows]))"
    )
    offline = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    loaded = json.loads(python("-c", script, env={**os.environ, **offline}))
    rows = json.loads((version / "dataset.json").read_text())["rows"]
    assert loaded == [rows["failures"]["train"], rows["failures"], rows["test_breaks"]]


def test_the_card_counts_the_rows_and_names_every_field(version):
    card, rows = (version / "README.md").read_text(), pd.read_parquet(version / "failures/test.parquet")
    positives, reruns = rows["label"].sum(), (rows["label_source"] == "reruns").sum()
    assert (
        f"| {len(rows)} | {positives} | {100 * positives / len(rows):.3g}% | {reruns} | {len(rows) - reruns} |" in card
    )
    assert [name for name in rows.columns if f"| `{name}` |" not in card] == []


def test_no_file_holds_an_id_a_path_a_message_or_an_author(version, demo):
    tables = [pd.read_parquet(file).to_csv() for file in version.glob("*/*.parquet")]
    text = "".join([*tables, *(file.read_text() for file in version.glob("*.*"))])
    secrets = {
        value
        for table, columns in ((READ_RESULTS, ["test_id", "file", "message"]), (TIMELINE, ["commit"]), (AUTHORS, None))
        for column in demo.snapshot.read(table, columns).columns
        for value in column.unique().to_pylist()
    }
    assert len(tables) == 9
    assert [secret for secret in secrets if secret and secret in text] == []


def test_the_example_beats_the_majority_and_the_transition_rule(version):
    """Two other rules beat it on the demo. The benchmark compares it with all of them on real histories."""
    scores = scores_of("train_failures.py", version)
    accuracy = scores[scores["rows"] == "all failures"].set_index("guess")["accuracy"]
    assert accuracy["model"] > accuracy[["majority", "it has seldom flipped lately"]].max()


def test_two_exports_can_be_concatenated_and_each_task_has_a_baseline(version, nights, tmp_path):
    other = export_dataset(Settings(warehouse=str(nights.later), dataset_out=str(tmp_path)))
    both = pa.concat_tables(pq.read_table(f"{each}/failures/train.parquet") for each in (version, other))
    assert len(both["repository"].unique()) == 2
    scores = scores_of("baselines.py", version, other, version)
    assert scores.groupby("task").size().to_dict() == {"commit_breaks": 3, "failures": 3, "test_breaks": 3}


def test_the_internal_profile_goes_to_a_bucket(demo, bucket, cli):
    result = cli("dataset", "--warehouse", demo.warehouse, "--out", f"{bucket}/data", "--profile", "internal")
    rows = pd.read_parquet(io.BytesIO(open_store(result.stdout.strip()).read("commit_breaks/train.parquet")))
    assert set() < set(rows["commit"]) < set(demo.snapshot.read(TIMELINE)["commit"].to_pylist())


def test_old_versions_go_and_other_files_stay(sound, tmp_path):
    out = open_store(str(tmp_path))
    versions = [write_version(out, sound, []).version for _ in range(4)]
    for age, name in enumerate(reversed(versions)):
        os.utime(tmp_path / name / "dataset.json", (0, 1000 - age))
    out.write(f"{versions[0]}/notes.txt", b"mine")
    delete_old_versions(out, versions[3], keep=2)
    assert {file.name for file in tmp_path.iterdir()} == {"README.md", "dataset.json", versions[0], *versions[2:]}
    assert [file.name for file in (tmp_path / versions[0]).iterdir()] == ["notes.txt"]


def test_a_folder_with_other_contents_is_refused(demo, version, cli, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "has a README.md of its own" in cli("dataset", "--warehouse", demo.warehouse, "--out", tmp_path).output
    assert (tmp_path / "README.md").read_text() == "mine"
    mixed = cli("dataset", "--warehouse", demo.warehouse, "--out", version.parent, "--profile", "internal")
    assert (mixed.exit_code, "holds shareable data sets" in mixed.output) == (1, True)


@pytest.mark.slow
def test_the_job_exports_a_short_history_with_no_commits_file(tmp_path):
    write_csv(tmp_path / "source/results.csv", results_of({"a": "PFFF"}))
    run_pipeline(tmp_path / "source", tmp_path / "warehouse", anonymization_key=None)
    log = python(PROJECT / "jobs/dataset.py", env={**os.environ, "FLAKYPIPE_WAREHOUSE": str(tmp_path / "warehouse")})
    assert "No author is known" in log
    rows = json.loads((tmp_path / "warehouse/private/datasets/dataset.json").read_text())["rows"]
    assert {count for splits in rows.values() for count in splits.values()} == {1}


@pytest.mark.slow
def test_the_job_has_nothing_to_do_with_a_single_commit(tmp_path):
    row = {"test_id": "a", "commit": "1", "timestamp": "2026-03-01", "outcome": "PASSED"}
    write_csv(tmp_path / "source/results.csv", [row])
    run_pipeline(tmp_path / "source", tmp_path / "warehouse")
    environment = {**os.environ, "FLAKYPIPE_WAREHOUSE": str(tmp_path / "warehouse")}
    assert "nothing to export yet" in python(PROJECT / "jobs/dataset.py", exit_code=NOTHING_TO_DO, env=environment)
