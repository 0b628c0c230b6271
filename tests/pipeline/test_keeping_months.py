"""A night computes what it brought, keeps the rest, and publishes what a rebuild would."""

import logging
import random
from datetime import date, timedelta

import pytest

from flakypipe.history.months import Months
from flakypipe.pipeline.audit.results import CheckResults
from flakypipe.pipeline.cache_key import cache_key_of
from flakypipe.pipeline.context import Context
from flakypipe.tables.judged import FAILURES
from flakypipe.tables.published import EDGES, MONTHLY_TRANSITIONS
from flakypipe.tables.store import ACTIVITY, STREAKS
from flakypipe.warehouse import Draft
from flakypipe.warehouse.keys import validation_key
from flakypipe.warehouse.release import Release
from tests.support.pipeline import START, published_tables, results_of, rows_of, run_pipeline, write_csv

# Two commits a day, from 1 March to 8 July.
COMMITS, SETTINGS = 260, {"judge_batch_failures": 1, "tests_per_task": 6}


def histories():
    chance = random.Random(2)
    flaky = {
        f"p{n}.T::flaky": chance.choices(["P", "F", "FP", ".", "B"], [30, n, 1, 3, 1], k=COMMITS) for n in range(5)
    }
    return flaky | {
        "a.T::quiet": "P" * COMMITS,
        "b.T::never_fixed": "P" * 20 + "F" * 240,
        "b.T::fixed_tonight": "PFPFP" + "F" * 254 + "P",
        "c.T::back_tonight": "P" * 30 + "." * 229 + "F",
        "c.T::born_failing": "F" * 150 + "P" * 110,
        "d.T::removed": "P" * 10 + "FF",
        "e.T::skipped_since": "P" * 40 + "S" * 220,
    }


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """On 20 June, when April closes; on 7 July, when May has; and on 8 July."""
    folder = tmp_path_factory.mktemp("months")
    write_csv(folder / "source/results.csv", results_of(histories(), hours_apart=12, duration_s=1, file="t.py"))
    days = ("2026-06-20", "2026-07-07", "2026-07-08")
    return folder, [run_pipeline(folder / "source", folder / "nightly", day, **SETTINGS) for day in days]


def test_the_nights_publish_what_one_run_does(nights):
    folder, (*_, last) = nights
    at_once = run_pipeline(folder / "source", folder / "at-once", "2026-07-08", until="schedule", **SETTINGS)
    assert len(last.parts()) == 2
    assert published_tables(last.draft) == published_tables(at_once.draft)
    failures = last.draft.read(FAILURES, test_id="b.T::fixed_tonight", length=254)
    assert failures.select(["fixed_commit", "rule_cause"]).to_pylist() == [
        {"fixed_commit": "c259", "rule_cause": "flake"}
    ]


def test_closed_months_are_not_read_again(nights):
    _, (first, second, last) = nights
    assert Months.of(second.draft, first.draft) == Months({"2026-03", "2026-04", "2026-05"}, "2026-06", "2026-05")
    assert Months.of(last.draft, second.draft).read_from == "2026-06"


@pytest.mark.parametrize(("changed", "reads_all"), [({}, False), ({"window_days": 31}, True)])
def test_spark_is_sized_for_closed_months_only_if_it_will_read_them(nights, changed, reads_all):
    _, (first, *_) = nights
    settings = first.settings.model_copy(update=changed)
    release = Release.following(first.draft.release, date(2026, 6, 21), settings.window_days)
    release.recipe = cache_key_of(settings)
    tonight = Context(settings, first.warehouse, Draft(first.draft.store, release))
    tonight.base = first.draft
    tests, streaks = first.draft.count(ACTIVITY), first.draft.count(STREAKS)
    assert streaks > 2 * tests
    assert tonight.expected_rows() == tests + (streaks if reads_all else 2 * tests)


@pytest.mark.parametrize(
    ("table", "months"),
    [(EDGES, "3456"), (MONTHLY_TRANSITIONS, "3456"), (FAILURES, "345")],
    ids=lambda it: str(it)[:30],
)
def test_the_files_of_unchanged_months_are_kept_and_not_audited_again(nights, table, months):
    """The judge still has July's first commits in view when it judges June."""
    _, (_, before, last) = nights
    kept = [file for file in last.draft.files(table) if file in before.draft.files(table)]
    assert {file.pieces for file in kept} == {(f"2026-0{month}",) for month in months}
    findings = CheckResults.validate_json(last.draft.store.read(validation_key(last.draft.release.release_id)))
    audited = {finding.rows for finding in findings if finding.suite == table.name}
    assert audited == {last.draft.count(table) - sum(file.rows for file in kept)}


def test_only_new_commits_are_folded_and_a_late_result_opens_its_month_again(tmp_path, caplog):
    def night(warehouse, day):
        caplog.clear()
        with caplog.at_level(logging.INFO, "flakypipe"):
            context = run_pipeline(tmp_path / "source", tmp_path / warehouse, str(day), until="classify")
        context.warehouse.publish(context.draft.release)
        [folded] = (message.split()[1] for message in caplog.messages if message.endswith("to fold"))
        return int(folded), rows_of(context.draft, EDGES, "commit", "previous_commit", "edge")

    write_csv(tmp_path / "source/results.csv", results_of({"a": "P" * 30 + "." * 60 + "PPF"}, hours_apart=24))
    assert night("warehouse", date(2026, 5, 30)) == (31, set())
    assert night("warehouse", date(2026, 5, 31)) == (1, set())
    late = results_of({"a": "F"}, start=START + timedelta(days=29, hours=1), commit="late")
    write_csv(tmp_path / "source/late.csv", late)
    edges = {("late", "c29", "negative"), ("c90", "late", "positive"), ("c92", "c91", "negative")}
    assert night("warehouse", date(2026, 6, 1)) == (2, edges)
