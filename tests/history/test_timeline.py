import numpy as np
import pytest

from flakypipe.history.names import all_verdicts
from flakypipe.history.packing import VERDICT_BITS
from flakypipe.history.timeline import Timeline
from tests.support.histories import DAY, tables_of
from tests.support.pipeline import OUTCOME_OF, publish_rows

COMMITS = 150
MARKS = np.random.default_rng(1).choice(list("PPPF~ST."), (6, COMMITS))
MARKS[:, [0, 63, 70]] = "."


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    tables = tables_of({f"t{number}": "".join(marks) for number, marks in enumerate(MARKS)})
    outdated = tables[VERDICT_BITS][0] | {"block": 99}
    tables[VERDICT_BITS] = [row | {"flaky": 0, "file": ""} for row in (*tables[VERDICT_BITS], outdated)]
    return Timeline.of(publish_rows(tmp_path_factory.mktemp("warehouse"), DAY, tables))


@pytest.mark.parametrize("view", [range(COMMITS), range(40, 130), range(62, 63)], ids=str)
def test_answers_equal_those_of_the_spelled_out_history(history, view):
    marks = np.where(np.isin(np.arange(COMMITS), view), MARKS, ".")
    marks = marks[(marks != ".").any(axis=1)]
    is_step = np.isin(marks, list("P~F"))
    steps = all_verdicts(history.only(view))[1].steps
    test, position = np.nonzero(marks != ".")

    assert sorted(zip(*steps.each(), strict=True)) == sorted(zip(*np.nonzero(is_step), strict=True))
    assert list(steps.count()) == list(is_step.sum(axis=1))
    assert list(steps.latest()) == [np.flatnonzero(row).max(initial=-1) for row in is_step]
    assert list(steps.on(np.arange(COMMITS) % 2 == 0).count()) == list(is_step[:, ::2].sum(axis=1))
    assert list(steps.count_before(test, position)) == list((is_step.cumsum(axis=1) - is_step)[test, position])

    by_group = np.stack([is_step[::2].sum(axis=0), is_step[1::2].sum(axis=0)])
    at, before = steps.count_in_groups(np.arange(len(marks)) % 2, test % 2, position)
    assert list(at) == list(by_group[test % 2, position])
    assert list(at + before) == list(by_group.cumsum(axis=1)[test % 2, position])


def test_incidents_come_by_position(history):
    parts = history.only(range(60, 70)).non_passing(test_ids=["t1"])
    found = {row["position"]: row["verdict"] for part in parts for row in part.to_pylist()}
    assert found == {at: OUTCOME_OF[MARKS[1, at]] for at in range(60, 70) if MARKS[1, at] in "F~T"} != {}


def test_a_range_widens_to_the_commits_stored_with_it(history):
    assert (history.widened(5, 62), history.widened(65, 126)) == (range(1, 64), range(64, COMMITS))
