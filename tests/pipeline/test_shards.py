"""More tests than one task should hold are cut by package."""

import numpy as np
import pyarrow as pa
import pytest

from flakypipe.core.packages import buckets_of, make_shards
from flakypipe.pipeline.audit import files
from flakypipe.ranking.state import State
from flakypipe.tables import flakes, judged, published
from flakypipe.tables.selection import SCHEDULE
from tests.support.pipeline import draft_on, in_process, published_tables, results_of, rows_of, run_pipeline, write_csv

PACKAGES = [f"app.area{number}" for number in range(12)]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A change to `area3` on c40 breaks a suite in every package. Some run so seldom that they see it only later."""
    folder, histories = tmp_path_factory.mktemp("shards"), {}
    for number, package in enumerate(PACKAGES):
        broken = "P" * 40 + "FFFFFFFF" + "P" * 12 if package == "app.area3" else "P" * 38 + "...." + "FFFFFF" + "P" * 12
        histories |= {f"{package}.test_api::test_{n}": broken for n in range(3)}
        histories |= {f"{package}.test_quiet::test_{n}": "P" * 60 for n in range(4)}
        histories[f"{package}.test_net::test_it"] = ["FP" if at % 12 == number else "P" for at in range(60)]
    histories |= {"old.test_cart::test_add": ["P", "P", "FP"] * 18, "shop.test_cart::test_add": "." * 54 + "P" * 6}
    write_csv(folder / "source/results.csv", results_of(histories, message="boom", duration_s=1))
    changed = {"c40": ["app/area3/api.py"], "c54": ["old/test_cart.py", "shop/test_cart.py"]}
    changes = [{"commit": f"c{n}", "path": path} for n in range(60) for path in changed.get(f"c{n}", [f"lib/{n}.py"])]
    write_csv(folder / "source/changes.csv", changes)
    whole = run_pipeline(folder / "source", folder / "whole", until="schedule", tests_per_task=1000)
    return whole, run_pipeline(folder / "source", folder / "in-shards", tests_per_task=25)


def test_relatives_share_a_bucket():
    kin = [
        ["a.b.test_x::test_1", "a.b.test_x::test_2[::]", "a.b.test_y::test_1", "a.b.test_y.test_z"],
        ["src/cart/total.test.ts::adds", "src/cart/tax.spec.js::rounds"],
    ]
    assert [len(set(buckets_of(pa.array(ids)))) for ids in kin] == [1, 1]
    assert len(set(buckets_of(pa.array([f"{package}.test_x::t" for package in PACKAGES])))) == len(PACKAGES)


def test_each_test_is_in_one_part_and_no_part_has_all(runs):
    shards = [runs[1].draft.of_shard(shard).read(judged.RULE_TESTS)["test_id"].to_pylist() for shard in runs[1].shards]
    assert sorted(test for shard in shards for test in shard) == sorted(runs[0].draft.read(judged.TESTS)[0].to_pylist())
    assert len(list(filter(None, shards))) == 4


def test_a_breakage_that_crosses_parts_is_one(runs):
    whole, in_shards = (
        rows_of(run.draft, judged.FAILURES, "test_id", "cause", "culprit", "breakage_id") for run in runs
    )
    assert in_shards == whole
    [(cause, culprit, breakage_id)] = {row[1:] for row in in_shards}
    assert (len(in_shards), cause, culprit) == (36, "breakage", "c40")
    assert rows_of(runs[1].draft, judged.SUSPECTS) == {(breakage_id, "c40", 1)}


def test_the_cut_changes_no_table_but_what_the_models_say(runs):
    whole, in_shards = (published_tables(run.draft) for run in runs)
    assert [name for name in whole if whole[name] != in_shards[name]] in (["failures", "schedule"], ["schedule"])
    assert ("shop.test_cart::test_add",) in rows_of(runs[1].draft, flakes.QUARANTINE, "test_id")
    assert not any(shard.holds(buckets_of(pa.array(["old.t::a", "shop.t::a"]))).all() for shard in make_shards(4))


def test_select_sees_the_parts_as_one(runs, cli):
    def known(run):
        state = State.stored(run.draft)
        memory, tests = state.learned.knowledge.memory, state.learned.current
        failed = memory.failures.test[memory.last_failure[tests]] == tests
        columns = (
            state.names["test_id"].to_pylist(),
            memory.last_commit[tests],
            memory.open_failure[tests] >= 0,
            failed,
        )
        return set(zip(*columns, strict=True))

    assert {row[:3] for row in known(runs[0])} == {row[:3] for row in known(runs[1])}
    assert all(row[3] for row in known(runs[1]) if "test_api" in row[0])
    flags = ("--as-of", "2026-03-03", "--budget", "9%", "--changed", "app/area7/api.py", "--format", "csv")
    picks = cli("select", "--warehouse", runs[1].draft.store.uri, *flags).stdout
    assert all(f"app.area7.test_api::test_{number}" in picks for number in range(3))
    ranks = runs[1].draft.read(SCHEDULE)["rank"].to_numpy()
    assert (np.sort(ranks) == np.arange(98) + 1).all()


def test_the_audit_finds_a_key_that_two_tasks_each_see_once(runs, monkeypatch):
    draft = draft_on(runs[0].draft.only([published.EDGES]))
    draft.add(published.EDGES, draft.read(published.EDGES))
    monkeypatch.setattr(files, "_ROWS_PER_TASK", 1)
    failed = [finding.describe() for finding in files.check_new_files(in_process(draft)) if not finding.success]
    assert failed == ['edges "has one row per test_id, variant, commit": not so for 144 of 144 rows.']
