"""Publishing, the Delta mirror, clean-up and rollback, on disk and on S3."""

import os
import time
from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa
import pytest

from flakypipe import read_table
from flakypipe.errors import WriteConflict
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.declaration import TEXT, Column
from flakypipe.tables.judged import AUTHOR_ATTRIBUTION, SUSPECTS
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import AUTHORS
from flakypipe.warehouse import Draft, Warehouse
from flakypipe.warehouse.delta import mirror
from flakypipe.warehouse.release import Release
from flakypipe.warehouse.retention import clean
from tests.support.delta import delta_rows
from tests.support.pipeline import publish_rows

DAY = date(2026, 3, 1)


def blaming(*commits):
    return [{"breakage_id": commit, "commit": commit, "blame": 1.0} for commit in commits]


def publish(place, *commits):
    draft = publish_rows(place, DAY, {SUSPECTS: blaming(*commits)})
    mirror(draft)
    return draft


def draft_on(house, *commits):
    current = house.current()
    draft = Draft(house.store, Release.following(current and current.release, DAY, 30))
    draft.put(SUSPECTS, pa.Table.from_pylist(blaming(*commits), SUSPECTS.schema))
    return draft


def age(folder, hours):
    for file in folder.rglob("*"):
        os.utime(file, (time.time(), file.stat().st_mtime - hours * 3600))


def test_delta_readers_see_each_release(anywhere):
    for commits in ("ab", "", "c"):
        draft = publish(anywhere, *commits)
        assert delta_rows(draft.store, SUSPECTS) == read_table("suspects", anywhere).to_pylist() == blaming(*commits)


def test_delta_readers_see_a_column_that_a_later_version_adds(anywhere, monkeypatch):
    earlier = publish(anywhere, "a")
    wider = replace(SUSPECTS, columns=(*SUSPECTS.columns, Column("note", TEXT, "")))
    monkeypatch.setitem(PUBLISHED, "suspects", wider)
    assert earlier.read(wider).to_pylist() == [blaming("a")[0] | {"note": None}]
    rows = [blaming("b")[0] | {"note": "new"}]
    mirror(publish_rows(anywhere, DAY, {wider: rows}))
    assert delta_rows(earlier.store, wider) == rows


def test_of_two_runs_at_once_one_wins_and_the_other_says_so(anywhere):
    house = Warehouse(anywhere)
    for _ in ("from nothing", "on a release"):
        winner, loser = draft_on(house, "a"), draft_on(house, "b")
        house.publish(winner.release)
        with pytest.raises(WriteConflict, match=r"Another run published .* first, so this one published nothing"):
            house.publish(loser.release)
        house.publish(winner.release)
        assert read_table("suspects", anywhere).to_pylist() == blaming("a")


def test_a_run_overtaken_in_the_moment_before_its_swap_loses(anywhere, monkeypatch):
    house = Warehouse(anywhere)
    loser, swap = draft_on(house, "b"), house.store.swap

    def overtaken(*arguments):
        publish(anywhere, "a")
        swap(*arguments)

    monkeypatch.setattr(house.store, "swap", overtaken)
    with pytest.raises(WriteConflict, match="Another run published"):
        house.publish(loser.release)
    assert read_table("suspects", anywhere).to_pylist() == blaming("a")


def test_clean_up_keeps_whole_the_releases_it_keeps(anywhere, cli):
    drafts = [publish(anywhere, commit) for commit in "abc"]
    assert cli("clean", "--warehouse", anywhere, "--keep-releases", 2, "--now").exit_code == 0
    house = Warehouse(anywhere)
    assert list(house.releases()) == [drafts[2].release, drafts[1].release]
    assert [house.store.read(draft.files(SUSPECTS)[0].key) is not None for draft in drafts] == [False, True, True]
    assert delta_rows(house.store, SUSPECTS) == blaming("c")


def test_clean_up_spares_what_running_jobs_need(tmp_path):
    house = Warehouse(str(tmp_path))
    outdated, being_read = publish(tmp_path, "a"), publish(tmp_path, "b")
    abandoned, between_tasks = draft_on(house, "x"), draft_on(house, "y")
    age(tmp_path, hours=48)
    publish(tmp_path, "c")
    house.save_draft("a slow run", between_tasks)
    being_written = draft_on(house, "z")
    deleted = {entry.key for entry in clean(house, keep_releases=1, grace=timedelta(hours=24))}
    assert {key for key in deleted if key.endswith(".parquet")} == {
        draft.files(SUSPECTS)[0].key for draft in (outdated, abandoned)
    }
    assert [len(draft.read(SUSPECTS)) for draft in (being_read, between_tasks, being_written)] == [1, 1, 1]


def test_rollback_restores_the_tables_and_keeps_the_input(anywhere, cli):
    good = publish(anywhere, "a")
    rejected = [{"path": "late.csv", "row": None, "reason": "Empty."}]
    mirror(publish_rows(anywhere, DAY, {SUSPECTS: blaming("b"), REJECTED_INPUTS: rejected}))
    assert good.release.release_id in cli("releases", "--warehouse", anywhere).stdout
    assert cli("rollback", good.release.release_id, "--warehouse", anywhere).exit_code == 0
    assert read_table("suspects", anywhere).to_pylist() == delta_rows(good.store, SUSPECTS) == blaming("a")
    assert read_table("rejected_inputs", anywhere).to_pylist() == rejected
    assert "is not kept" in cli("rollback", "nonsense", "--warehouse", anywhere).stderr


def test_rollback_does_not_bring_back_an_erased_author(tmp_path, cli):
    before = publish_rows(tmp_path, DAY, {AUTHOR_ATTRIBUTION: [{"author": "erased"}, {"author": "kept"}]})
    publish_rows(tmp_path, DAY, {AUTHORS: [{"commit": "c1", "author": "kept"}]})
    cli("rollback", before.release.release_id, "--warehouse", tmp_path)
    assert read_table("author_attribution", str(tmp_path))["author"].to_pylist() == ["kept"]


@pytest.mark.parametrize(("today", "exit_code"), [("2026-03-04", 0), ("2026-03-05", 1)])
def test_an_alert_can_ask_whether_the_tables_are_stale(tmp_path, cli, today, exit_code):
    publish(tmp_path, "a")
    assert cli("releases", "--warehouse", tmp_path, "--fail-if-stale", "--as-of", today).exit_code == exit_code
