import os

import pytest

from flakypipe.core.garbage import collect_less_often
from tests.support.environment import LOOPBACK_ONLY

pytest_plugins = ["tests.support.pipeline", "tests.support.s3", "tests.support.local_run", "tests.support.webhook"]

for name in [name for name in os.environ if name.startswith(("AWS_", "FLAKYPIPE_"))]:
    if name != "FLAKYPIPE_SHARED_DIR":
        del os.environ[name]
os.environ.update(LOOPBACK_ONLY)
collect_less_often()
# No test cuts the power, and waiting for the disk is a tenth of a small night.
os.fsync = lambda _descriptor: None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a file at a time, or a folder whose files share nights, so that their fixtures are made once."""
    # The local stack takes minutes. If it began last, the other worker would have nothing to do meanwhile.
    items.sort(key=lambda item: item.path.stem != "test_stack")
    for item in items:
        shares_nights = item.path.parent.name in ("dataset", "judge")
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name if shares_nights else item.path.stem))


@pytest.fixture
def cli():
    """Run the command line in this process: cli("table", "tests", ...)."""
    from click.testing import CliRunner

    from flakypipe.cli.main import main

    return lambda *arguments: CliRunner().invoke(main, [str(item) for item in arguments], catch_exceptions=False)
