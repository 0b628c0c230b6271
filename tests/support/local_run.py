"""One small source, and what a local run makes of it, for tests that get there another way."""

from types import SimpleNamespace

import pytest

from tests.support.pipeline import KEY, published_tables
from tests.support.random_history import AS_OF, random_history, write_source


@pytest.fixture(scope="session")
def local_run(tmp_path_factory):
    from click.testing import CliRunner

    from flakypipe.cli.main import main
    from flakypipe.warehouse import Warehouse

    folder = tmp_path_factory.mktemp("local")
    source, warehouse = folder / "source", folder / "warehouse"
    write_source(source, random_history(seed=4))
    (source / "notes.txt").write_text("No results in here.")
    arguments = ["run", str(source), "--warehouse", str(warehouse), "--as-of", str(AS_OF)]
    result = CliRunner().invoke(main, arguments, env={"FLAKYPIPE_ANONYMIZATION_KEY": KEY}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    tables = published_tables(Warehouse(str(warehouse)).published())
    assert all(tables[name] for name in ("failures", "suspects", "author_attribution", "schedule", "rejected_inputs"))
    return SimpleNamespace(source=source, warehouse=warehouse, as_of=str(AS_OF), tables=tables)
