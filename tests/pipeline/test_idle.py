"""A night with nothing new leaves the release as it is, and starts no Spark."""

import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from flakypipe.config import Settings
from flakypipe.pipeline import idle
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.job import stage_job
from flakypipe.pipeline.night import STAGES
from flakypipe.tables.published import EDGES
from flakypipe.warehouse import Draft, Warehouse
from flakypipe.warehouse.release import Release
from tests.support.delta import delta_rows
from tests.support.pipeline import KEY, results_of, run_pipeline, write_csv
from tests.support.s3 import copy_to
from tests.support.s3_proxy import proxied


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("idle")
    write_csv(folder / "source/results.csv", results_of({"a": "PFFP", "b": "PPPP"}))
    write_csv(
        folder / "source/commits.csv",
        [{"commit": "later", "timestamp": datetime.now(UTC) + timedelta(days=30), "author": ""}],
    )
    run_pipeline(folder / "source", folder / "warehouse")
    return folder


@pytest.fixture
def warehouse(published, tmp_path, monkeypatch):
    monkeypatch.setattr(Context, "engine", lambda *_: pytest.fail("An engine was asked for."))
    monkeypatch.setenv("FLAKYPIPE_ANONYMIZATION_KEY", KEY)
    return shutil.copytree(published / "warehouse", tmp_path / "warehouse")


def test_it_takes_few_requests_and_writes_nothing(published, warehouse, bucket, s3_endpoint, cli, monkeypatch):
    copy_to(warehouse, bucket)
    first, methods = cli("run", published / "source", "--warehouse", bucket), []
    with proxied(s3_endpoint, lambda method, _: methods.append(method), page=1000) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        again = cli("run", published / "source", "--warehouse", bucket)
    assert (again.exit_code, again.stdout) == (0, first.stdout)
    assert "Published 8 results" in again.stdout
    assert set(methods) == {"GET"}
    assert len(methods) <= 30


def test_each_job_ends_well_and_a_lost_delta_log_is_mended(published, warehouse, monkeypatch):
    before = Warehouse(str(warehouse)).published()
    shutil.rmtree(warehouse / "tables/edges/_delta_log")
    monkeypatch.setenv("FLAKYPIPE_SOURCE", str(published / "source"))
    monkeypatch.setenv("FLAKYPIPE_WAREHOUSE", str(warehouse))
    monkeypatch.setattr("sys.argv", ["job", "--run-id", "run"])
    for stage in STAGES:
        with pytest.raises(SystemExit, match=r"^0$"):
            stage_job(stage)
    assert Warehouse(str(warehouse)).published().release == before.release
    assert len(delta_rows(before.store, EDGES)) == 2


NEWS = {
    "nothing": {},
    "a later day": {"as_of": date(2026, 3, 2)},
    "a setting": {"settings": {"flaky_transitions": 2}},
    "another key": {"settings": {"anonymization_key": "another"}},
    "a rebuild": {"rebuild": True},
    "an upgrade": {"patch": (idle, "_code_digest", lambda: "newer")},
    "a date that has come": {"patch": (idle, "MOST_AHEAD", timedelta(days=40))},
    "an object": {"object": "more.csv"},
    "a lost file": {"lost": "tables/tests/*.parquet"},
}


@pytest.mark.parametrize("news", NEWS)
def test_what_counts_as_new(published, warehouse, monkeypatch, request, news):
    given, house = NEWS[news], Warehouse(str(warehouse))
    if patch := given.get("patch"):
        monkeypatch.setattr(*patch)
    if name := given.get("object"):
        (published / "source" / name).touch()
        request.addfinalizer((published / "source" / name).unlink)
    if pattern := given.get("lost"):
        next(warehouse.glob(pattern)).unlink()
    settings, current = Settings(**given.get("settings", {})), house.published()
    release = Release.following(current.release, current.release.as_of, settings.window_days)
    release.cache_key = idle.cache_key_of(settings)
    context = Context(
        settings, house, Draft(house.store, release), str(published / "source"), rebuild="rebuild" in given
    )
    assert idle.has_nothing_new(context, current, given.get("as_of")) == (news == "nothing")
