import logging
import re
from urllib.parse import quote, unquote

import pyarrow.parquet as pq
import pytest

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


def test_no_address_reaches_the_warehouse_or_the_logs(spark, cli, source, tmp_path, monkeypatch, capfd, caplog):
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
