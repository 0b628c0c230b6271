"""Each rule of the gate, broken in an export that is otherwise sound."""

from dataclasses import replace
from unittest import mock

import pyarrow as pa
import pytest

from flakypipe.exports.dataset import checks as dataset_checks
from flakypipe.exports.dataset import publishing as dataset
from flakypipe.exports.dataset.checks import export_suites
from flakypipe.pipeline.audit.validation import validate
from flakypipe.tables.dataset import TASKS, TRAIT_NAMES
from tests.support.planted import plain_rows, with_faults


def with_values(export, task, **values):
    splits = dict(export.tables[task])
    for split, rows in splits.items():
        for name, value in values.items():
            index = rows.schema.get_field_index(name)
            if index < 0:
                rows = rows.append_column(name, pa.repeat(value, len(rows)))
            else:
                rows = rows.set_column(index, name, pa.repeat(value, len(rows)).cast(rows[name].type))
        splits[split] = rows
    return replace(export, tables={**export.tables, task: splits})


def failed(export, suite):
    findings = validate(each for each in export_suites(export) if each.name == suite)
    assert findings
    return {finding.check for finding in findings if not finding.success}


def test_real_ids_exact_figures_and_message_text_are_caught(sound):
    leaky = with_values(
        sound, "failures", test_id="app.cart", test_file="a.py", month="2026-03-04", tests_failing=3, message="secret"
    )
    assert failed(leaky, "failures") - {"has one row per test_id, variant, commit"} == {
        "has the declared columns",
        "test_id is a pseudonym",
        "test_file is a pseudonym",
        "tests_failing is a band",
        "time is no finer than the month",
    }


def with_commits(export, **columns):
    return replace(export, commits=export.commits.assign(**columns))


def shuffled(values):
    return values.sample(frac=1, random_state=1).array


# The checks across tasks, by suite and name.
PLANTED = {
    ("anonymity groups", "no person wrote more than 1 in 5 of the commits that look alike"): lambda export: (
        with_commits(export, person=[f"p{n % 4}" for n in range(len(export.commits))])
    ),
    ("anonymity groups", "every commit's author is known"): lambda export: with_commits(export, person=None),
    ("extensions", "rare extensions are pooled"): lambda export: with_values(export, "failures", extensions="other,py"),
    ("commits", "a commit has one split and one set of traits"): lambda export: with_values(
        export, "test_breaks", files=64
    ),
    ("splits", "each split begins a gap after the one before"): lambda export: with_commits(
        export, committed_at=shuffled(export.commits["committed_at"])
    ),
    **{
        ("traits", f"{name} is not shown"): lambda export, name=name: replace(
            with_values(export, "failures", **{name: "1"}), has_groups=False
        )
        for name in TRAIT_NAMES
    },
}


@pytest.mark.parametrize(("suite", "check"), PLANTED)
def test_a_planted_fault_trips_its_check(sound, suite, check):
    assert check in failed(PLANTED[suite, check](sound), suite)


def test_every_check_across_tasks_has_a_planted_fault(sound):
    assert all(finding.success for finding in validate(export_suites(sound)))
    suites = [*export_suites(sound), *export_suites(replace(sound, has_groups=False))]
    across = {(suite.name, check.name) for suite in suites if suite.name not in sound.tables for check in suite.checks}
    assert across == set(PLANTED)


@pytest.mark.parametrize("profile", ["shareable", "internal"])
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_every_check_of_a_task_is_tripped_by_its_planted_fault(sound, task, profile):
    table = task.table(profile)

    def suite_of(rows):
        export = replace(sound, profile=profile, tables={task.name: {"train": rows}})
        with mock.patch.object(dataset_checks, "TASKS", [task]):
            return next(export_suites(export))

    names = [check.name for check in suite_of(plain_rows(table)).checks]
    rows = with_faults(table, names)
    findings = validate([suite_of(rows.append_column("extra", pa.nulls(len(rows), pa.int8())))])
    assert [finding.check for finding in findings if finding.success] == []
    assert [finding.check for finding in findings if not finding.unexpected_rows] == ["has the declared columns"]


def test_a_blocked_export_writes_nothing_and_quotes_nothing(sound, nights, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "build_export", lambda *_: with_values(sound, "failures", variant="secret"))
    result = cli("dataset", "--warehouse", nights.early, "--out", tmp_path)
    assert result.exit_code == 1
    assert 'failures "variant is a pseudonym"' in result.output
    assert "secret" not in result.output
    assert list(tmp_path.iterdir()) == []
