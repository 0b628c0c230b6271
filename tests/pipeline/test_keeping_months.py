"""A night computes what it brought, keeps the rest, and publishes what a rebuild would."""

import hashlib
import logging
import random
from datetime import date, timedelta

import pytest

from flakypipe.history import CLOSED_TABLES, MONTH_BITS
from flakypipe.history.months import Months
from flakypipe.history.packing import BLOCK_OUTCOMES, BLOCK_VARIANTS, NON_PASSING, VERDICT_BITS
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline import checkpoints
from flakypipe.pipeline.audit.results import CheckResults
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.night import run_stage
from flakypipe.pipeline.stages.classify import _restore_months
from flakypipe.tables.flakes import JUDGED_SUSPECTS, JUDGED_VERDICTS, UNBUILT_RUNS
from flakypipe.tables.judged import BUILD_FAILURES, FAILURES, RULE_TESTS
from flakypipe.tables.news import EVENTS, QUOTED_VERDICTS
from flakypipe.tables.published import EDGES, MONTHLY_TRANSITIONS, PATTERN_CLUSTERS
from flakypipe.tables.store import RULE_FAILURES
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.keys import validation_key
from flakypipe.warehouse.rollback import roll_back
from tests.support.pipeline import START, draft_on, published_tables, results_of, rows_of, run_pipeline, write_csv
from tests.support.random_history import random_history, write_source

# Two commits a day, from 1 March to 8 July.
COMMITS, SETTINGS = 260, {"judge_batch_failures": 1, "tests_per_task": 6}


def histories():
    chance = random.Random(2)
    flaky = {
        f"p{n}.T::flaky": chance.choices(["P", "F", "FP", ".", "B"], [30, n, 1, 3, 1], k=COMMITS) for n in range(5)
    }
    return flaky | {
        **{f"f.T::prepared_{n}": "P" * 121 + "II" + "P" * 135 + "IP" for n in range(3)},
        "g.T::unbuilt_across_months": "P" * 60 + "B" * 130 + "P" * 70,
        "g.T::builds_tonight": "P" * 180 + "B" * 79 + "P",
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
    assert len(last.shards) == 3
    assert published_tables(last.draft) == published_tables(at_once.draft)
    failures = last.draft.read(FAILURES, test_id="b.T::fixed_tonight", length=254)
    assert failures.select(["fixed_commit", "rule_cause"]).to_pylist() == [
        {"fixed_commit": "c259", "rule_cause": "flake"}
    ]


def test_what_lasts_over_months_is_one_failure_and_one_event(nights):
    draft = nights[1][-1].draft
    assert rows_of(draft, BUILD_FAILURES, "test_id", "first_failed_commit", "fixed_commit") >= {
        ("g.T::unbuilt_across_months", "c60", "c190"),
        ("g.T::builds_tonight", "c180", "c259"),
    }
    assert {row["text"].splitlines()[0] for row in draft.read(EVENTS, kind="outage").to_pylist()} == {
        "An outage stopped 3 tests on 2 commits, from c121.",
        "An outage stopped 3 tests on 1 commit, from c258.",
    }


@pytest.mark.parametrize("table", [UNBUILT_RUNS, QUOTED_VERDICTS], ids=lambda table: table.name)
def test_failed_builds_and_quotes_are_not_looked_for_in_unchanged_months(nights, table):
    _, (_, before, last) = nights
    written = {file.partitions for file in last.draft.files(table) if file not in before.draft.files(table)}
    assert {("2026-07",)} <= written <= {("2026-06",), ("2026-07",)}
    assert ("2026-03",) in {file.partitions for file in last.draft.files(table)}


def test_events_of_unchanged_months_keep_their_files(nights):
    _, (_, before, last) = nights
    kept = {file.partitions[0] for file in last.draft.files(EVENTS) if file in before.draft.files(EVENTS)}
    assert {"2026-03 breakages", "2026-03 entries", "2026-05 outages"} <= kept


def test_the_small_tables_of_blocks_stay_one_file(nights):
    draft = nights[1][-1].draft
    assert len(draft.files(VERDICT_BITS)) > 1
    assert [len(draft.files(table)) for table in (BLOCK_OUTCOMES, BLOCK_VARIANTS)] == [1, 1]


def test_unchanged_months_are_not_read_again(nights):
    _, (first, second, last) = nights
    unchanged = {"2026-03", "2026-04", "2026-05"}
    expected = Months(unchanged, "2026-06", "2026-06", ("2026-06", "2026-07"), {"2026-07"})
    assert _restore_months(again(second, first)) == expected
    assert _restore_months(again(last, second)).to_read == ("2026-07",)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_rules_equal_a_rebuild_as_months_end_and_late_results_and_other_shards_come(tmp_path, seed):
    history, draw = random_history(seed), random.Random(seed)
    write_source(tmp_path / "source", history)

    def night(warehouse, day):
        shards = {"tests_per_task": draw.choice([12, 20, 100])}
        context = run_pipeline(tmp_path / "source", tmp_path / warehouse, day, until="classify", **shards)
        context.warehouse.publish(context.draft.release)
        return [rows_of(context.draft, table) for table in (EDGES, PATTERN_CLUSTERS, RULE_TESTS, RULE_FAILURES)]

    # Its reruns come 25 days late, into the month before.
    nightly = [night("nightly", day) for day in ("2026-02-27", "2026-03-01", "2026-03-02", "2026-03-20")]
    assert nightly[2:] == [night(f"rebuilt-{day}", day) for day in ("2026-03-02", "2026-03-20")]


def again(night, before, **settings):
    """The same night, on a draft that may be written to."""
    context = Context(night.settings.model_copy(update=settings), night.warehouse, draft_on(night.draft))
    context.base = before.draft
    return context


@pytest.mark.parametrize(
    ("settings", "versions", "months"),
    [({"max_skip_days": 3}, {}, 4), ({}, {"judge": 0}, 4), ({"flaky_transitions": 2}, {}, 0), ({}, {"rules": 0}, 0)],
)
def test_months_are_kept_unless_the_rules_or_their_settings_change(nights, monkeypatch, settings, versions, months):
    monkeypatch.setattr(checkpoints, "VERSIONS", checkpoints.VERSIONS | versions)
    found = _restore_months(again(nights[1][2], nights[1][1], **settings))
    assert (len(found.unchanged), found.read_from) == (months, "2026-07" if months else "")


@pytest.mark.parametrize(
    ("step", "tables", "version", "digest"),
    [
        ("fold", (NON_PASSING, VERDICT_BITS), 5, "fbb29cab6401"),
        ("rules", (EDGES, MONTHLY_TRANSITIONS, RULE_FAILURES), 1, "b5ec52e61024"),
        ("totals", CLOSED_TABLES, 1, "dcf4022b16d9"),
        ("judge", (JUDGED_VERDICTS, JUDGED_SUSPECTS), 7, "df7defa8b46d"),
        ("failures", (FAILURES,), 3, "2459f7856204"),
        ("builds", (UNBUILT_RUNS,), 1, "b140a4c87579"),
        ("quotes", (QUOTED_VERDICTS,), 2, "95268e43dded"),
        ("events", (EVENTS,), 3, "bd538495d745"),
    ],
)
def test_a_step_whose_rows_change_has_a_new_version(nights, step, tables, version, digest):
    """If this fails, raise the step's version, or warehouses will keep its old rows. Then note the new pair here."""
    assert (checkpoints.VERSIONS[step], digest_of(nights[1][-1].draft, tables)) == (version, digest)


def digest_of(snapshot, tables):
    rows = [
        sorted(repr([round(it, 3) if isinstance(it, float) else str(it) for it in row.values()]) for row in found)
        for found in (snapshot.read(table, [it for it in table.names if it != "block"]).to_pylist() for table in tables)
    ]
    assert all(rows)
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:12]


@pytest.mark.parametrize(
    ("table", "months"),
    [(EDGES, "3456"), (MONTHLY_TRANSITIONS, "3456"), (FAILURES, "345")],
    ids=lambda it: str(it)[:30],
)
def test_the_files_of_unchanged_months_are_kept_and_not_audited_again(nights, table, months):
    """The judge still has July's first commits in view when it judges June."""
    _, (_, before, last) = nights
    kept = [file for file in last.draft.files(table) if file in before.draft.files(table)]
    assert {file.partitions for file in kept} == {(f"2026-0{month}",) for month in months}
    findings = CheckResults.validate_json(last.draft.store.read(validation_key(last.draft.release.release_id)))
    audited = {finding.rows for finding in findings if finding.suite == table.name}
    assert audited == {last.draft.count(table) - sum(file.rows for file in kept)}


def test_a_past_month_of_several_blocks_is_merged_once_and_answers_as_its_blocks_do(tmp_path):
    chance = random.Random(3)
    spelled = {name: chance.choices(["P", "F", "FP", "S", "."], k=280) for name in ("a.T::x", "b.T::y", "c.T::z")}
    write_csv(tmp_path / "source/results.csv", results_of(spelled, hours_apart=8))

    def night(day):
        context = run_pipeline(tmp_path / "source", tmp_path / "warehouse", day, until="classify", tests_per_task=2)
        context.warehouse.publish(context.draft.release)
        for view in (range(280), range(70, 200)):
            with_months, without = (
                Timeline.of(draft_on(context.draft, left_out)).only(view) for left_out in ((), [MONTH_BITS])
            )
            assert answers(with_months) == answers(without) != []
        return context.draft.files(MONTH_BITS)

    def answers(history):
        parts = history.summaries("test_id", "ran", "passing", "flaky", "failed", test_ids=["a.T::x", "c.T::z"])
        return sorted(tuple(row.values()) for part in parts for row in part.to_pylist())

    first = night("2026-05-31")
    assert {file.partitions for file in first} == {("2026-03",), ("2026-04",)}
    merged = Warehouse(str(tmp_path / "warehouse")).published()
    assert (checkpoints.VERSIONS["months"], digest_of(merged, [MONTH_BITS])) == (1, "8e9d2f9505bd")
    second = night("2026-06-01")
    assert {file.partitions for file in second if file not in first} == {("2026-05",)}
    assert set(first) < set(second)
    write_csv(
        tmp_path / "source/late.csv", results_of({"a.T::x": "F"}, start=START + timedelta(days=40), commit="late")
    )
    assert {file.partitions for file in night("2026-06-01") if file not in second} == {("2026-04",)}


def test_a_stage_that_runs_twice_on_the_first_night_keeps_nothing_of_its_own(tmp_path):
    write_csv(tmp_path / "source/results.csv", results_of({"a": "PF"}))
    context = run_pipeline(tmp_path / "source", tmp_path / "warehouse", until="classify")
    run_stage("classify", Context(context.settings, context.warehouse, context.draft))
    assert rows_of(context.draft, EDGES, "commit", "edge") == {("c1", "negative")}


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
    warehouse = Warehouse(str(tmp_path / "warehouse"))
    roll_back(warehouse, warehouse.published().release.previous_id)
    assert night("warehouse", date(2026, 6, 1)) == (2, edges)
