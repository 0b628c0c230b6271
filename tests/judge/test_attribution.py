from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pytest

from flakypipe.pipeline import method
from flakypipe.pipeline.traits import extensions_of, flakes_by_file, flakes_by_trait
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import AUTHOR_ATTRIBUTION, EXTENSION_ATTRIBUTION, FILE_ATTRIBUTION
from tests.support.pipeline import publish_rows, rows_of


def rates(story, table, *columns):
    return {(*map(row.get, columns), row["commits"], round(row["blame"], 1)) for row in story.read(table).to_pylist()}


def test_a_commit_counts_once_for_each_extension_and_a_breakage_once_however_many_tests_it_broke(story):
    assert rates(story, EXTENSION_ATTRIBUTION, "extension") == {
        ("go", 197, 6),
        ("py", 2, 2),
        ("md", 1, 0),
        ("(none)", 1, 0),
    }


def test_breakages_by_how_often_and_by_how_many_a_file_is_changed(story):
    assert rates(story, FILE_ATTRIBUTION, "trait", "value") == {
        ("changes", "1", 3, 2),
        ("changes", "3-5", 197, 6),
        ("authors", "1", 3, 2),
        ("authors", "2", 197, 6),
    }


def test_the_blame_of_all_authors_adds_up_to_the_breakages(story):
    authors = story.read(AUTHOR_ATTRIBUTION).to_pandas()
    assert list(authors["commits"]) == [50] * 4
    # Two of them are tests that stopped building.
    assert authors["blame"].sum() == pytest.approx(8)


def test_extensions(tmp_path, monkeypatch):
    paths = ["a/B.PY", "a.tar.gz", ".gitignore", "a/.env.local", "v1.2/Makefile", "v1.2\\run", "end."]
    expected = ["py", "gz", "(none)", "local", "(none)", "(none)", "(none)"]
    changes = [{"commit": path, "path": path} for path in paths]
    draft = publish_rows(tmp_path, date(2026, 3, 1), {CHANGES: changes})
    commits = pa.table({"commit": paths, "month": paths})
    monkeypatch.setattr(method, "_commits", lambda _: {"commits": commits})
    method.attribute_blame(draft, "")
    published = dict(rows_of(draft, EXTENSION_ATTRIBUTION, "month", "extension"))
    assert extensions_of(pa.array(paths)) == [published[path] for path in paths] == expected


def test_a_small_sample_is_shrunk_further_and_has_a_wider_interval_than_a_large_one_of_equal_rate(tmp_path):
    kinds = ["small"] * 2 + ["large"] * 200 + ["calm"] * 800
    commits = pd.DataFrame({"month": "2026-03", "blame": [0.5] * 202 + [0.01] * 800})
    draft = publish_rows(tmp_path, date(2026, 3, 1), {})
    traits = {"commit_traits": pa.table(commits.assign(trait="changes", value=kinds))}
    method.derive(draft, [FILE_ATTRIBUTION], traits)
    found = draft.read(FILE_ATTRIBUTION).to_pandas().set_index("value")
    small, large, mean = found.loc["small"], found.loc["large"], commits["blame"].mean()
    assert small["rate"] == large["rate"] == 0.5
    assert mean < small["shrunk_rate"] < large["shrunk_rate"] < 0.5
    assert small["rate_low"] < large["rate_low"] < 0.5 < large["rate_high"] < small["rate_high"]


@pytest.mark.parametrize("authors", [["ann", "bob", "bob"], [None] * 3])
def test_flake_rates_by_the_recent_changes_authors_and_language_of_a_tests_file(authors):
    times = pd.to_datetime(["2026-03-01", "2026-03-20", "2026-03-21"], utc=True)
    commits = pd.DataFrame({"commit": ["a", "b", "c"], "time": times, "month": "2026-03", "author": authors})
    changes = pa.table({"commit": ["a", "b", "c", "unlisted"], "path": ["x.py"] * 4})
    tests = pa.table({"file": ["x.py", "x.py", "y.ts", None], "flakes": [1, 0, 0, 9], "flake_rate": [0.2, 0, 0, 0.9]})

    found = flakes_by_trait(flakes_by_file(tests), changes, commits, datetime(2026, 3, 10, tzinfo=UTC))

    by_authors = {("authors", "1", 2, 0.5, 0.1), ("authors", "0", 1, 0, 0)} if authors[0] else set()
    assert set(found[["trait", "value", "tests", "flaky_share", "flake_rate"]].itertuples(index=False)) == {
        ("changes", "2", 2, 0.5, 0.1),
        ("changes", "0", 1, 0, 0),
        ("language", "Python", 2, 0.5, 0.1),
        ("language", "TypeScript", 1, 0, 0),
        *by_authors,
    }
