import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakypipe.errors import InputError
from flakypipe.readers import tabular
from flakypipe.readers.tabular import text_blocks
from tests.support.objects import read

HEADER = "test_id,commit,timestamp,outcome,message\n"
CLEAN = HEADER + 'café,007,2026-03-01T10:00:00Z,PASSED,\nNA,1e3,2026-03-14T11:30:00Z,FAILED,"a, b"\n'


def row(name, outcome="PASSED", message=""):
    return f"{name},c1,2026-03-01,{outcome},{message}\n"


def separated_by(mark):
    return CLEAN.replace(",", mark).replace(f"a{mark} b", "a, b")


SAVED = {
    "gzip": gzip.compress(CLEAN.encode()),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Windows code page": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": separated_by("\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + separated_by(";"),
    "bars": separated_by("|"),
    "spaces after commas": separated_by(", "),
    "spaces at line ends": CLEAN.replace("\n", " \n"),
    "title": "Nightly results, by commit\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\nNA", "\n\n,,,,\n  \nNA") + ",,,,\n\n",
    "headings as words": CLEAN.replace(HEADER, "Test ID,COMMIT,Time stamp,Outcome ,Message\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "short row": CLEAN.replace("PASSED,", "PASSED"),
    "no last line end": CLEAN.rstrip(),
    "joined files": CLEAN.replace("\nNA", f"\n{HEADER}NA"),
    "pass and fail": CLEAN.replace("PASSED", "Pass").replace("FAILED", "fail"),
}


def test_ids_stay_text():
    found = read(CLEAN)
    assert [(each["test_id"], each["commit"], each["message"]) for each in found.rows()] == [
        ("café", "007", ""),
        ("NA", "1e3", "a, b"),
    ]


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(how):
    found = read(SAVED[how])
    assert found.rows() == read(CLEAN).rows()
    assert not found.rejections


def test_bad_rows_are_listed_under_the_number_a_spreadsheet_shows():
    lines = [row("a", message='"two\nlines"'), "\n", row("b", "EXPLODED"), row(""), row("c", message="x,y"), row("d")]
    found = read("Title\n" + HEADER + "".join(lines))
    assert found.column("test_id") == ["a", "d"]
    assert [(each.row, each.reason.split(".")[0]) for each in found.rejections] == [
        (5, 'Its outcome "EXPLODED" is unknown'),
        (6, "Its test_id is empty"),
        (7, "It has 6 cells and the header has 5"),
    ]


@pytest.mark.parametrize("later_message", ["", '"quoted"', '"also unclosed'])
def test_an_unclosed_quote_does_not_swallow_the_rows_below(later_message):
    found = read(HEADER + row("a", message='"unclosed') + row("b") + row("c", message=later_message) + row("d"))
    assert {"b", "d"} <= set(found.column("test_id"))
    assert (found.rejections[0].row, found.rejections[0].reason) == (2, "A quote is opened and not closed.")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text('ab,;"\n é', max_size=12), min_size=1, max_size=20), st.integers(50, 120))
def test_what_a_csv_writer_wrote_comes_back_wherever_blocks_end(messages, block_size):
    text = io.StringIO()
    csv.writer(text).writerows(["t", "c", "2026-03-01", "PASSED", message] for message in messages)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_blocks, "BLOCK_SIZE", block_size)
        found = read((HEADER + text.getvalue()).encode("utf-8-sig"))
    assert found.column("message") == [message.strip() for message in messages]


def test_a_flood_of_bad_rows_is_counted_in_full_and_listed_in_part(monkeypatch):
    monkeypatch.setattr(tabular, "MAX_LISTED_ROWS", 2)
    found = read(HEADER + row("a", "?") * 7 + row("b"))
    assert [(each.row, each.rows_lost) for each in found.rejections] == [(2, 1), (3, 1), (None, 5)]


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_SIZE", 100)
    monkeypatch.setattr(text_blocks, "MAX_LINE", 100)
    with pytest.raises(InputError, match="line of over"):
        read(HEADER + "x" * 1000)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("test_id,commit,timestamp,author", "looks like results, but is missing the column outcome"),
        ("commit,timestamp", "looks like commits, but is missing the column author"),
        ("commit,path,Path", "more than one column named path"),
        ("name,colour", "neither a test report nor a table"),
    ],
)
def test_wrong_columns_are_named(header, message):
    with pytest.raises(InputError, match=message):
        read(header + "\n")
