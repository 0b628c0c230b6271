import pytest

from tests.support.pipeline import run_pipeline
from tests.support.story import write_story


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    """The published tables of `tests.support.story`."""
    folder = tmp_path_factory.mktemp("story")
    write_story(folder / "source")
    return run_pipeline(folder / "source", folder / "warehouse").draft


@pytest.fixture
def rows(story):
    """rows(TESTS, "shop/", "status") lists those columns for the tests whose id holds the text."""

    def select(table, text, *columns):
        found = story.read(table).sort_by([(name, "ascending") for name in table.key]).to_pylist()
        return [tuple(row[name] for name in columns) for row in found if text in row["test_id"]]

    return select
