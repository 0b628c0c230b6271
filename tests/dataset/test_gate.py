"""Each rule of the gate, broken in an export that is otherwise sound."""

from dataclasses import replace

import pyarrow as pa
import pytest

from flakypipe.quality.gate import validate
from flakypipe.stages import dataset
from flakypipe.stages.dataset_checks import export_suites


@pytest.fixture(scope="module")
def sound(nights, export_of):
    return export_of(nights.early)


def with_values(export, task, **values):
    splits = dict(export.tables[task])
    for split, rows in splits.items():
        for name, value in values.items():
            place = rows.schema.get_field_index(name)
            if place < 0:
                rows = rows.append_column(name, pa.repeat(value, len(rows)))
            else:
                rows = rows.set_column(place, name, pa.repeat(value, len(rows)).cast(rows[name].type))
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


def test_a_crowd_with_one_author_too_many_times_is_caught(sound):
    commits = sound.commits.assign(person=[f"p{n % 4}" for n in range(len(sound.commits))])
    expected = {"no person wrote more than 1 in 5 of the commits that look alike"}
    assert failed(replace(sound, commits=commits), "crowds") == expected


def test_a_rare_extension_is_caught(sound):
    assert failed(with_values(sound, "failures", extensions="other,py"), "extensions") == {"rare extensions are pooled"}


def test_a_trait_that_only_one_task_shows_is_caught(sound):
    expected = {"a commit has one split and one set of traits"}
    assert failed(with_values(sound, "test_breaks", files=64), "commits") == expected


def test_traits_with_no_crowds_are_caught(sound):
    assert "files is not shown" in failed(replace(sound, has_crowds=False), "traits")


def test_splits_out_of_order_are_caught(sound):
    commits = sound.commits.assign(committed_at=sound.commits["committed_at"].sample(frac=1, random_state=1).array)
    assert failed(replace(sound, commits=commits), "splits") == {"each split begins a gap after the one before"}


def test_a_blocked_export_writes_nothing_and_quotes_nothing(sound, nights, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "build_export", lambda *_: with_values(sound, "failures", variant="secret"))
    result = cli("dataset", "--warehouse", nights.early, "--out", tmp_path)
    assert result.exit_code == 1
    assert 'failures "variant is a pseudonym"' in result.output
    assert "secret" not in result.output
    assert list(tmp_path.iterdir()) == []
