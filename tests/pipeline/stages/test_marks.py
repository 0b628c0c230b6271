import shutil
from datetime import timedelta

import pandas as pd
import pyarrow as pa
import pytest

from flakypipe.ci.marking import store_mark
from flakypipe.core.marks import Mark, mutes_in_force
from flakypipe.pipeline.status.quarantine import with_fixes
from flakypipe.storage import open_store
from flakypipe.tables.inputs import MARKS
from flakypipe.tables.published import REJECTED_INPUTS
from tests.support.pipeline import START, run_pipeline


def mark(kind, days, **more):
    at = START + timedelta(days)
    return Mark(
        **{"test_id": "a", "reason": f"day {days}", "expires_at": at + timedelta(5)} | more, kind=kind, marked_at=at
    )


@pytest.mark.slow
def test_a_run_sees_the_marks_of_its_time_though_they_expire_from_the_bucket(tmp_path):
    source = open_store(str(tmp_path / "source"))
    rows = "".join(f"a,c{days},{START + timedelta(days)},PASSED\n" for days in (0, 2))
    source.write("results.csv", f"test_id,commit,timestamp,outcome\n{rows}".encode())
    store_mark(source, mark("muted", 7))
    (tmp_path / "source/marks").rename(tmp_path / "source/uploads")
    for each in (mark("muted", 0, test_id="old", reason="ask ann@example.org"), mark("unmuted", 2), mark("fixed", 4)):
        store_mark(source, each)

    def run(as_of=None, until="publish", **flags):
        aliases = {"old": "a"}
        return run_pipeline(source.uri, tmp_path / "warehouse", as_of, until, flags=flags, aliases=aliases).draft

    early = run(START.date().isoformat())
    assert early.read(MARKS, ["test_id", "reason"]).to_pylist() == [{"test_id": "a", "reason": "ask <address>"}]
    assert early.read(REJECTED_INPUTS)["reason"].to_pylist() == ["It is a mark, and marks count only under marks/."]
    shutil.rmtree(tmp_path / "source/marks")
    assert sorted(run(until="classify", rebuild=True).read(MARKS)["kind"].to_pylist()) == ["fixed", "muted", "unmuted"]


@pytest.mark.parametrize("test_id", ["tests.test_a::test", "tests/test_a.py::test"])
@pytest.mark.parametrize(("days", "variant", "held"), [(2, None, []), (2, "mac", [0]), (0, None, [0, 1])])
def test_a_fix_holds_until_the_next_flake(test_id, days, variant, held):
    flakes = pd.DataFrame({"test": [0, 1], "position": 5, "entry": 5, "last_result_at": START + timedelta(1)})
    tests = pa.table({"test_id": ["tests.test_a::test"] * 2, "variant": ["linux", "mac"]})
    marks = pa.Table.from_pylist([vars(mark("fixed", days, test_id=test_id, variant=variant))], MARKS.schema)
    assert list(with_fixes(flakes, tests, marks).query("fixed_at.isna()")["test"]) == held


def test_the_mutes_in_force_are_those_not_ended_or_expired():
    marks = [
        mark("muted", 0),
        mark("unmuted", 1, variant="mac"),
        mark("muted", 0, test_id="b"),
        mark("fixed", 1, test_id="b"),
    ]
    assert [mutes_in_force(marks, START + timedelta(days)) for days in (4, 5)] == [marks[:1], []]
