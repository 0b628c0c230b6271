import pytest

from tests.support.pipeline import run_pipeline


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def night(source, tmp_path):
    """Run the first stages, and keep what they made for the next call."""

    def run(until="ingest", source=source, **settings):
        context = run_pipeline(source, tmp_path / "warehouse", until=until, **settings)
        context.warehouse.publish(context.draft.release)
        return context.draft

    return run
