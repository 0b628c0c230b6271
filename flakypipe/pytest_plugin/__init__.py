"""Register the pytest plugin. Every pytest installed with flakypipe loads this file, so other imports are deferred."""

import pytest


def names_of(node_id: str, config: pytest.Config) -> tuple[str, str]:
    """Return the test's id in a JUnit report, and its node id, which a table of results may hold unchanged."""
    from flakypipe.core.identity import pytest_test_id

    prefix, test_id = getattr(config.option, "junitprefix", None), pytest_test_id(node_id)
    return f"{prefix}.{test_id}" if prefix else test_id, node_id


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("flakypipe", "selection and quarantine by flakypipe").addoption
    option("--flakypipe-selection", metavar="FILE", help="Skip what `flakypipe select --format json` skips.")
    option("--flakypipe-skip", metavar="JSON", help="Skip these exact ids, as `select --format pytest` writes them.")
    option("--flakypipe-split", metavar="JSON", help="Keep to one shard, as `select --split` writes it.")
    option("--flakypipe-record", metavar="FILE", help="Write what each test used, for `flakypipe upload` to send.")
    option("--flakypipe-quarantine", action="store_true", help="Let known flakes of quarantined tests pass the build.")
    option("--flakypipe-warehouse", metavar="URI", help="Where the tables are. Implies --flakypipe-quarantine.")
    option("--flakypipe-variant", metavar="NAME", help="The platform or configuration. Default: FLAKYPIPE_VARIANT.")
    option("--flakypipe-base", metavar="REF", default="", help="The branch or commit that the change merges into.")
    option("--flakypipe-changed", metavar="PATH", action="append", help="A changed path, beside those git shows.")
    option("--flakypipe-as-of", metavar="DATE", help="The day by which the tables must be fresh. Default: today.")
    option("--flakypipe-config", metavar="FILE", help="Settings file. Default: flakypipe.toml, if there is one.")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Start recording before any conftest is loaded, since conftests import the project."""
    if early_config.known_args_namespace.flakypipe_record:
        from flakypipe.pytest_plugin.recording import Recording

        early_config.pluginmanager.register(Recording(early_config), "flakypipe-recording")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    if options.flakypipe_record and not config.pluginmanager.has_plugin("flakypipe-recording"):
        raise pytest.UsageError("To record, load the plugin before any conftest: -p flakypipe.pytest_plugin")
    if options.flakypipe_selection or options.flakypipe_skip:
        from flakypipe.pytest_plugin.selecting import Selecting

        config.pluginmanager.register(Selecting(config), "flakypipe-selecting")
    if options.flakypipe_quarantine or options.flakypipe_warehouse:
        # pytest would stop at a failure that is about to be excused, so the plugin does the counting.
        maxfail, options.maxfail = options.maxfail, 0
        # Under xdist, the controller sees every report and decides how the run ends.
        if not hasattr(config, "workerinput"):
            from flakypipe.pytest_plugin.excusing import Excusing

            config.pluginmanager.register(Excusing(config, maxfail), "flakypipe-excusing")
