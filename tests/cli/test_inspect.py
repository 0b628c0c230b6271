import csv
import io
import json
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.environment import shared
from tests.support.reports import FAILURE, case, suite


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_attempts_fold_across_files_and_a_collision_is_flagged(cli, write):
    first = write("1.xml", suite(case("flake", FAILURE), case("twin", FAILURE), case("twin")))
    result = cli("inspect", first, write("1-rerun.xml", suite(case("flake"))), "--format", "json")
    rows = [(row["test_id"], row["verdict"], row["outcomes"], row["is_collision"]) for row in json.loads(result.stdout)]
    assert rows == [("a.B::flake", "FLAKY", "FP", False), ("a.B::twin", "FAILED", "FP", True)]
    assert "collision" in result.stderr


def test_a_folder_is_searched_for_reports(cli, write, tmp_path):
    write("notes.txt", "hello")
    (tmp_path / "empty").mkdir()
    result = cli("inspect", tmp_path, write("1.xml", suite(case("t"))), "--format", "json")
    assert [(row["test_id"], row["attempts"]) for row in json.loads(result.stdout)] == [("a.B::t", 1)]
    assert "holds no test report" in cli("inspect", tmp_path / "empty").stderr


def test_aliases_and_infrastructure_patterns_apply(cli, write):
    config = write("f.toml", 'infrastructure_patterns = ["No space"]\naliases = {"a.B::old" = "a.B::new"}')
    report = write("1.xml", suite(case("old", '<error message="No space, ask ada@example.com"/>'), case("t", FAILURE)))
    rows = json.loads(cli("inspect", report, "--config", config, "--format", "json").stdout)
    assert [(row["test_id"], row["verdict"], row["message"]) for row in rows] == [
        ("a.B::new", "INTERNAL_ERROR", "No space, ask <address>"),
        ("a.B::t", "FAILED", "boom"),
    ]


def test_a_partial_report_is_listed_and_a_refused_file_does_not_hide_the_others(cli, write):
    cut = write("cut.xml", suite(case("t"), case("u"))[:-40])
    assert cli("inspect", cut).exit_code == 0
    result = cli("inspect", write("notes.txt", "hello"), cut)
    assert result.exit_code == 1
    assert "a.B::t" in result.stdout
    assert "cut.xml is partial" in result.stderr
    assert "notes.txt: It holds no test report" in result.stderr


def test_it_imports_neither_spark_nor_arrow(write):
    command = [sys.executable, "-X", "importtime", "-m", "flakypipe", "inspect", write("1.xml", suite(case("t")))]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "flakypipe.readers.reports" in imports
    assert "pyspark" not in imports
    assert "pyarrow" not in imports


def test_real_reports_give_their_expected_counts(cli):
    folder = shared("reports")
    kinds = ("passed", "failed", "flaky", "skipped")
    expected, found = {}, {}
    for entry in csv.DictReader(io.StringIO((folder / "expected.csv").read_text())):
        rows = json.loads(cli("inspect", folder / entry["file"], "--format", "json").stdout)
        found[entry["file"]] = Counter(v if (v := row["verdict"].lower()) in kinds else "other" for row in rows)
        expected[entry["file"]] = Counter({kind: int(entry[kind]) for kind in (*kinds, "other")})
    assert found == expected
