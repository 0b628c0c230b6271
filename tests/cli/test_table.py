import csv
import io
import json
from datetime import date

import pytest

from flakypipe.tables.judged import SUSPECTS
from tests.support.pipeline import publish_rows

AT_RISK = ["007", "12e45", "3/4", "=1+1", "\xa0@a", "＝1"]
NAMES = sorted(
    [*AT_RISK, "a;=1", "3fa9", 'a,"b"\nc', "lone\rreturn", "\x1b[31mred", "ünï", *(f"t{n}" for n in range(60))]
)


@pytest.fixture
def table(cli, tmp_path):
    rows = [{"breakage_id": "b", "commit": name, "blame": 0.5} for name in reversed(NAMES)]
    publish_rows(tmp_path, date(2026, 3, 1), {SUSPECTS: rows})
    return lambda *arguments: cli("table", *arguments, "--warehouse", tmp_path)


def commits_in(result):
    return [row["commit"] for row in csv.DictReader(io.StringIO(result.stdout_bytes.decode("utf-8-sig"), newline=""))]


def test_csv_and_json_are_whole_and_exact(table):
    assert commits_in(table("suspects", "--format", "csv")) == NAMES
    assert [row["commit"] for row in json.loads(table("suspects", "--format", "json").stdout)] == NAMES


def test_text_stays_text_in_a_spreadsheet(table):
    result = table("suspects", "--format", "spreadsheet")
    assert commits_in(result) == [f"'{name}" if name in AT_RISK else name for name in NAMES]
    assert '"a;=1"' in result.stdout


def test_the_terminal_gets_no_escapes_and_is_told_what_is_left_out(table):
    result = table("suspects")
    assert "red" in result.stdout
    assert "\x1b" not in result.stdout
    assert "first 50 rows" in result.stderr


def test_an_empty_table_has_its_header(table):
    assert table("rejected_inputs", "--format", "csv").stdout == "path,row,reason\n"
    assert json.loads(table("rejected_inputs", "--format", "json").stdout) == []


def test_a_wrong_name_lists_the_right_ones(table):
    assert "The tables are: author_attribution, build_failures, commit_titles" in table("edge").stderr


def test_an_empty_warehouse_says_what_to_do(cli, tmp_path):
    assert "`flakypipe run` makes the tables" in cli("table", "tests", "--warehouse", tmp_path / "none").stderr
