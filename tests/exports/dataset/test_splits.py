from datetime import timedelta

import pandas as pd
import pytest

from flakypipe.exports.dataset.splits import TooLittleHistory, assign_splits

LETTERS = {"train": "t", "validation": "v", "test": "s"}


def splits_of(marks, gap_days=7, hours_apart=24):
    """A commit has no failure (.), a flake (f), a real failure (r), or a hundred of those (R)."""
    commits = pd.DataFrame(
        {
            "committed_at": pd.Timestamp("2026-03-01", tz="UTC")
            + pd.to_timedelta(range(len(marks)), "h") * hours_apart,
            "failures": [{".": 0, "R": 100}.get(mark, 1) for mark in marks],
            "real_failures": [{"r": 1, "R": 100}.get(mark, 0) for mark in marks],
        }
    )
    splits, gap = assign_splits(commits, gap_days)
    return "".join(splits.map(LETTERS).reindex(commits.index, fill_value=".")), gap


def test_splits_follow_each_other_with_a_gap():
    assert splits_of("fr" * 100, 1) == ("t" * 129 + "." + "v" * 29 + "." + "s" * 40, timedelta(days=1))
    assert splits_of("fr" * 50 + "f")[1] == timedelta(days=2)


def test_the_cuts_move_until_every_split_has_a_failure():
    assert splits_of("rf.f.f" + "." * 14)[0] == "ttt" + "vv" + "s" * 15


def test_a_burst_of_failures_is_kept_out_of_the_gaps():
    marks = "fr" * 64 + "fR" + "fr" * 35
    assert splits_of(marks, 1)[0][marks.index("R")] != "."


def test_train_gets_both_labels_if_it_can():
    assert splits_of("f" * 16 + "rfff")[0][16] == "t"


@pytest.mark.parametrize(("marks", "hours_apart"), [("....", 24), (".r.f.", 24), ("rfrf", 0)])
def test_an_empty_split_is_an_error_that_says_what_to_do(marks, hours_apart):
    with pytest.raises(TooLittleHistory, match=r"a split would be empty.*Wait for more runs"):
        splits_of(marks, hours_apart=hours_apart)
