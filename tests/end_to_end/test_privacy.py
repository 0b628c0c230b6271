import logging
import re
from urllib.parse import quote, unquote

import pyarrow.parquet as pq
import pytest

from flakypipe.core.privacy import mask_id
from flakypipe.tables.judged import AUTHOR_ATTRIBUTION
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.warehouse import Warehouse
from tests.support.pipeline import KEY, results_of, write_csv

ADDRESS = "Unique.Person@example.org"
TRACE = re.compile("unique.person", re.IGNORECASE)


@pytest.fixture
def source(tmp_path):
    """The address as an author, and in every other place where CI systems leave one."""
    folder = tmp_path / "source"
    elsewhere = {"message": f"mail {ADDRESS}", "job": f"by {ADDRESS}", "run_id": quote(ADDRESS)}
    write_csv(folder / ADDRESS / "results.csv", results_of({"a": "PPFFPPPP", "b": ["P", "FP"] * 4}, **elsewhere))
    write_csv(folder / "side.csv", results_of({"a": "F"}, branch=f"{ADDRESS}/fix"))
    commits = [{"commit": f"c{n}", "timestamp": f"2026-03-01T0{n}:00:00", "author": ADDRESS} for n in range(8)]
    shifted = {"commit": "c8", "timestamp": ADDRESS, "author": "2026-03-01"}
    write_csv(folder / "commits.csv", [*commits, shifted])
    (folder / f"{ADDRESS}.txt").write_text(f"{ADDRESS}\n")
    return folder


def decoded(file):
    if file.suffix == ".parquet":
        return f"{file} {pq.read_table(file).to_pylist()} {pq.read_metadata(file).to_dict()}"
    return f"{file} {file.read_text()}"


def test_no_address_reaches_the_warehouse_or_the_logs(cli, source, tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.setenv("FLAKYPIPE_ANONYMIZATION_KEY", KEY)
    caplog.set_level(logging.INFO)
    warehouse = tmp_path / "warehouse"
    result = cli("run", source, "--warehouse", warehouse, "--verbose")
    assert result.exit_code == 0

    texts = {file: decoded(file) for file in warehouse.rglob("*") if file.is_file()}
    assert [file for file, text in texts.items() if TRACE.search(unquote(text))] == []
    assert not TRACE.search(" ".join([result.output, caplog.text, *capfd.readouterr()]))

    snapshot = Warehouse(str(warehouse)).published()
    assert snapshot.count(REJECTED_INPUTS) == 2
    [pseudonym] = snapshot.read(AUTHOR_ATTRIBUTION)["author"].to_pylist()
    assert {file.relative_to(warehouse).parts[0] for file, text in texts.items() if pseudonym in text} == {"private"}
    assert pseudonym not in result.output


def test_a_secret_in_an_id_is_masked_for_people_and_whole_for_programs(cli, tmp_path):
    ids = [f"db::test_connects[postgres://ci:{'MadeUp' + word}@db]" for word in ("One", "Two")]
    write_csv(tmp_path / "source/results.csv", results_of({ids[0]: "PPPPPPFF", ids[1]: ["P", "FP"] * 4}))
    warehouse = ("--warehouse", tmp_path / "warehouse")
    commands = [
        ("run", tmp_path / "source"),
        ("report", "--out", tmp_path / "site"),
        *(("explain", name) for name in (*ids, mask_id(ids[1]))),
        *(("table", name, "--format", form) for name in ("tests", "events") for form in ("table", "spreadsheet")),
        ("notify", "--dry-run", "--to", "json://127.0.0.1:1"),
    ]
    results = [cli(*command, *warehouse) for command in commands]
    page = (tmp_path / "site/index.html").read_text()
    assert [result.exit_code for result in results] == [0] * len(commands)
    assert "MadeUp" not in str([page, *(result.output for result in results)])
    assert all(f"#test={quote(mask_id(name), safe='')}" in page for name in ids)
    assert results[4].output == results[3].output
    assert ids[0] in cli("table", "tests", "--format", "csv", *warehouse).stdout
