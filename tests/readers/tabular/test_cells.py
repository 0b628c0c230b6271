from datetime import UTC, datetime

import pytest

from flakypipe.core.privacy import Anonymizer
from flakypipe.errors import InputError
from tests.support.objects import read


def read_cells(name, *cells, **settings):
    rows = [{"test_id": "t", "commit": "c", "timestamp": "2026-03-01", "outcome": "pass", name: cell} for cell in cells]
    return read("\n".join(map(";".join, [rows[0], *(row.values() for row in rows)])), **settings)


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-14T15:30:00Z",
        "2026-03-14 15:30",
        "2026-03-14T21:00:00+0530",
        "2026-03-14 15:30:00 UTC",
        "2026-03-14 16:30:00 +0100",
        "2026-03-14T15:30:00.000000000Z",
        "2026/03/14 15:30",
        "14/03/2026 15:30",
        "3/14/26 3:30 PM",
        "14.03.2026 15:30:00",
        "14 Mar 2026 15:30",
        "Sat Mar 14 16:30:00 2026 +0100",
        "Sat Mar 14 2026 17:30:00 GMT+0200 (Eastern European Time)",
        "20260314153000",
        "1773502200",
        "1773502200000",
        "46095,6458333333",
    ],
)
def test_spellings_of_one_time(spelling):
    assert read_cells("timestamp", spelling).column("timestamp") == [datetime(2026, 3, 14, 15, 30, tzinfo=UTC)]


@pytest.mark.parametrize(
    "cell", ["yesterday", "15:30", "March 2026", "42", "2026-02-30", "2026-03-14 15:30 IST", "0001-01-01T00:00:00Z"]
)
def test_what_is_not_one_certain_time_is_rejected(cell):
    found = read_cells("timestamp", cell, "2026-03-01")
    assert [(each.row, "not a date and time" in each.reason) for each in found.rejections] == [(2, True)]


def test_day_or_month_first_is_settled_by_the_file_or_a_setting_and_never_guessed():
    def months(*cells, **settings):
        return [time.month for time in read_cells("timestamp", *cells, **settings).column("timestamp")]

    assert months("01/02/2026", "13/02/2026") == [2, 2]
    assert months("01/02/2026", "02/13/2026") == [1, 2]
    assert months("01/02/2026", date_order="day-first") == [2]
    assert months("01/02/2026", date_order="month-first") == [1]
    for cells in (["01/02/2026"], ["13/02/2026", "02/13/2026"]):
        with pytest.raises(InputError, match="Set date_order"):
            months(*cells)


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1.5", "", "n/a", "1e2"], [1.5, None, None, 100]),
        (["1,5", "1.234,5", "1.234", "1,234"], [1.5, 1234.5, 1234, 1.234]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["2 s", "250ms", "0:01:30"], [2, 0.25, 90]),
    ],
)
def test_spellings_of_durations(cells, seconds):
    found = read_cells("duration_s", *cells)
    assert (found.column("duration_s"), found.rejections) == (seconds, [])


@pytest.mark.parametrize("cell", ["slow", "-1", "inf", "#DIV/0!", "1,234"])
def test_a_bad_duration_keeps_the_verdict_and_is_mentioned(cell):
    found = read_cells("duration_s", "3", cell)
    assert (found.column("outcome"), found.column("duration_s")) == (["PASSED", "PASSED"], [3, None])
    assert "duration_s of 1 row, from row 3" in found.rejections[0].reason


def test_outcomes_that_could_mean_either_wait_for_a_setting():
    cells = ("0", "Timed out", "failed-to-build", "1")
    assert read_cells("outcome", *cells).column("outcome") == ["ABORTED_BY_TOOL", "FAILED_TO_BUILD"]
    explained = read_cells("outcome", *cells, outcome_words={"0": "passed", "1": "FAILED"})
    assert explained.column("outcome") == ["PASSED", "ABORTED_BY_TOOL", "FAILED_TO_BUILD", "FAILED"]


def test_a_hash_that_a_spreadsheet_rounded_is_not_a_commit():
    found = read_cells("commit", "1.23E+45", "123e456")
    assert found.column("commit") == ["123e456"]
    assert "spreadsheet rounded" in found.rejections[0].reason


def test_a_branch_that_is_nearly_main_is_pointed_out():
    found = read_cells("branch", "Main", "main", "maintenance")
    assert found.column("branch") == ["Main", "main", "maintenance"]
    assert ['"Main"' in each.reason for each in found.rejections] == [True]


COMMITS = "commit,timestamp,author\nc1,2026-03-01, Ann@Example.org\nc2,2026-03-02,\n"


def test_authors_become_pseudonyms_or_nothing():
    anonymizer = Anonymizer("secret")
    found = read(COMMITS, anonymization_key="secret")
    assert found.column("author", "commits") == [anonymizer.pseudonym("ann@example.org"), None]
    assert found.column("key_id", "commits")[0] == anonymizer.key_id
    assert read(COMMITS).column("author", "commits") == [None, None]


def test_an_author_in_the_wrong_place_is_never_repeated():
    found = read(COMMITS + "c3,Bob Ray,2026-03-01\nbob@example.org,2026-03-01,c4\nc5,2026-03-01,Ray, Bob\n")
    assert (found.column("commit", "commits"), len(found.rejections)) == (["c1", "c2"], 3)
    assert "bob" not in str(found.rejections).lower()
    with pytest.raises(InputError) as error:
        read("c1,2026-03-01,Bob Ray\n")
    assert "Bob" not in str(error.value)
