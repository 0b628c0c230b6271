"""Spoil the demo's tables in ways that a bug might, and see each caught."""

import shutil
from dataclasses import replace

import pyarrow as pa
import pytest

from flakypipe.config import Settings
from flakypipe.errors import QualityError
from flakypipe.history.packing import VERDICT_BITS
from flakypipe.pipeline.audit.results import CheckResults
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.job import RETRY_IS_FUTILE, stage_job
from flakypipe.pipeline.night import STAGES
from flakypipe.pipeline.stages.audit import audit
from flakypipe.pipeline.stages.publish import publish
from flakypipe.tables import judged, published, store
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse import Draft, Warehouse
from flakypipe.warehouse.keys import validation_key
from flakypipe.warehouse.release import Release
from tests.support.pipeline import published_tables

ADDRESS = "someone@example.org"
SECRET = "password=" + "MadeUpWord"


def first_with(**values):
    return lambda rows: [rows[0] | values, *rows[1:]]


# The checks across tables, by suite and name. Those that follow from a declaration are in test_structure.py.
SPOILED = {
    ("breakages", "blame sums to 1 per breakage"): (judged.SUSPECTS, first_with(blame=0.123)),
    ("objects", "rows read = kept + duplicate + rejected"): (store.LEDGER, first_with(rows_read=10**6)),
    ("commits", "no raw author"): (store.READ_COMMITS, first_with(author=ADDRESS)),
    ("totals", "monthly transitions add up to the edges"): (published.EDGES, lambda rows: rows[1:]),
    ("totals", "every stored result is in a verdict, once"): (VERDICT_BITS, lambda rows: rows[1:]),
    ("totals", "outcomes count every result of the history, once"): (published.OUTCOMES, lambda rows: rows[1:]),
    ("totals", "each negative edge opens one failure"): (
        judged.FAILURES,
        lambda rows: [row | {"last_passed_commit": None, "reason": f"Ask {ADDRESS}, {SECRET}"} for row in rows],
    ),
}


def next_night(demo, folder, days_later=0):
    shutil.copytree(demo.warehouse, folder)
    house, current = Warehouse(str(folder)), demo.snapshot.release
    as_of = current.as_of.fromordinal(current.as_of.toordinal() + days_later)
    release = Release.following(current, as_of, current.window_days)
    release.tables = dict(current.tables)
    return Context(Settings(), house, Draft(house.store, release))


@pytest.fixture(scope="module")
def spoiled(demo, tmp_path_factory):
    context = next_night(demo, tmp_path_factory.mktemp("spoiled") / "warehouse")
    for table, spoil in SPOILED.values():
        context.draft.put(table, pa.Table.from_pylist(spoil(context.draft.read(table).to_pylist()), table.schema))
    with pytest.raises(QualityError) as failure:
        audit(context)
    return context, str(failure.value)


@pytest.mark.parametrize(("suite", "check"), SPOILED)
def test_the_error_names_the_check(spoiled, suite, check):
    assert f'{suite} "{check}"' in spoiled[1]


def test_the_previous_release_stays(spoiled, demo):
    context, _ = spoiled
    with pytest.raises(QualityError, match="has not passed its audit"):
        publish(context)
    assert published_tables(context.warehouse.published()) == published_tables(demo.snapshot)


@pytest.mark.parametrize("stage", ["classify", "audit"])
def test_an_audit_holds_only_until_a_stage_runs_again(demo, tmp_path, monkeypatch, stage):
    context = next_night(demo, tmp_path / "warehouse")
    context.draft.release.is_audited = True
    context.warehouse.save_draft("run", context.draft)

    def fail(_context):
        raise QualityError

    monkeypatch.setitem(STAGES, stage, replace(STAGES[stage], work=fail))
    monkeypatch.setenv("FLAKYPIPE_WAREHOUSE", str(tmp_path / "warehouse"))
    monkeypatch.setattr("sys.argv", ["job", "--run-id", "run"])
    for job in (stage, "publish"):
        with pytest.raises(SystemExit, match=str(RETRY_IS_FUTILE)):
            stage_job(job)
    assert context.warehouse.published().release == demo.snapshot.release


def test_findings_do_not_repeat_what_they_keep_out(spoiled):
    context, message = spoiled
    told = message + context.draft.store.read(validation_key(context.draft.release.release_id)).decode()
    assert "reason holds no address" in message
    assert "reason holds no secret" in message
    assert ADDRESS not in told
    assert SECRET not in told


def test_findings_are_kept_and_every_check_has_a_planted_fault(demo):
    findings = CheckResults.validate_json(demo.snapshot.store.read(validation_key(demo.snapshot.release.release_id)))
    assert all(finding.success for finding in findings if finding.is_blocking)
    across = [finding for finding in findings if finding.suite not in PUBLISHED]
    assert {(finding.suite, finding.check) for finding in across if finding.is_blocking} == set(SPOILED)
    assert [finding.suite for finding in across if not finding.is_blocking] == ["volume"]  # The quiet day, below.


def test_a_quiet_day_warns_and_is_published(demo, tmp_path):
    context = next_night(demo, tmp_path / "warehouse", days_later=1)
    audit(context)
    publish(context)
    [notice] = context.warehouse.published().release.notices
    assert notice.startswith("Warning from check volume")
