"""Spoil the demo's tables in ways that a bug might, and see each caught."""

import shutil

import pyarrow as pa
import pytest

from flakypipe.config import Settings
from flakypipe.errors import QualityError
from flakypipe.model.findings import Findings
from flakypipe.stages.audit import audit
from flakypipe.stages.context import Context
from flakypipe.stages.publish import publish
from flakypipe.tables import judged, published, store
from flakypipe.warehouse import Draft, Warehouse
from flakypipe.warehouse.release import Release
from flakypipe.warehouse.warehouse import validation_key
from tests.support.pipeline import published_tables

ADDRESS = "someone@example.org"
SPOILED = {
    "blame sums to 1 per breakage": (judged.SUSPECTS, lambda rows: [rows[0] | {"blame": 0.123}, *rows[1:]]),
    "rows read = kept + duplicate + rejected": (store.LEDGER, lambda rows: [rows[0] | {"rows_read": 10**6}, *rows[1:]]),
    "no raw author": (judged.AUTHOR_ATTRIBUTION, lambda rows: [rows[0] | {"author": ADDRESS}, *rows[1:]]),
    "reason holds no address": (judged.FAILURES, lambda rows: [rows[0] | {"reason": f"Ask {ADDRESS}"}, *rows[1:]]),
    "has one row per test_id, variant": (judged.TESTS, lambda rows: [*rows, rows[0]]),
    "monthly transitions add up to the edges": (published.EDGES, lambda rows: rows[1:]),
    "every stored result is in a verdict, once": (store.VERDICT_BITS, lambda rows: rows[1:]),
    "outcome is a known value": (published.OUTCOMES, lambda rows: [rows[0] | {"outcome": "MAUVE"}, *rows[1:]]),
    "size is in range": (published.PATTERN_CLUSTERS, lambda rows: [rows[0] | {"size": 0}, *rows[1:]]),
    "month is never null": (published.MONTHLY_TRANSITIONS, lambda rows: [rows[0] | {"month": None}, *rows[1:]]),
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


@pytest.mark.parametrize("check", SPOILED)
def test_the_error_names_the_check(spoiled, check):
    assert check in spoiled[1]


def test_the_previous_release_stays(spoiled, demo):
    context, _ = spoiled
    with pytest.raises(QualityError, match="has not passed its audit"):
        publish(context)
    assert published_tables(context.warehouse.published()) == published_tables(demo.snapshot)


def test_findings_do_not_repeat_what_they_keep_out(spoiled):
    context, message = spoiled
    assert ADDRESS not in message
    assert ADDRESS.encode() not in context.draft.store.read(validation_key(context.draft.release.release_id))


def test_findings_are_kept_with_the_release(demo):
    findings = Findings.validate_json(demo.snapshot.store.read(validation_key(demo.snapshot.release.release_id)))
    assert {finding.check for finding in findings if finding.success} >= set(SPOILED)


def test_a_quiet_day_warns_and_is_published(demo, tmp_path):
    context = next_night(demo, tmp_path / "warehouse", days_later=1)
    audit(context)
    publish(context)
    [notice] = context.warehouse.published().release.notices
    assert notice.startswith("Warning from check volume")
