"""Write which functions and files each test used, as a table of dependencies."""

import csv
from collections import defaultdict
from collections.abc import Generator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import pytest

from flakypipe.core.text import counted
from flakypipe.pytest_plugin import names_of
from flakypipe.pytest_plugin.leftovers import Use
from flakypipe.pytest_plugin.tracing import Tracer
from flakypipe.pytest_plugin.uses import SharedFixture, Uses

Hook = Generator[None, Any, Any]
# A record maps the id of a test or of its file to each use, with how many of its lines the test itself ran.
Record = dict[str, dict[Use, int]]

_SENT = "flakypipe_record"
_COLUMNS = ("test_id", "path", "symbol", "lines")


def _refuse_other_file(file: Path) -> None:
    """Refuse to overwrite anything but a recording. If its value is forgotten, the flag takes a test file's path."""
    with suppress(OSError):  # The later write reports any such error.
        if file.is_file() and file.stat().st_size and not file.read_bytes().startswith(",".join(_COLUMNS).encode()):
            raise pytest.UsageError(f"--flakypipe-record would overwrite {file}, which is no earlier recording.")


class Recording:
    """This plugin records what tests use. It is off while pytest-cov starts and stops, because Coverages must nest."""

    def __init__(self, config: pytest.Config) -> None:
        _refuse_other_file(config.invocation_params.dir / config.known_args_namespace.flakypipe_record)
        start = config.rootpath.resolve()
        root = next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)
        self._config, self._tracer = config, Tracer(root)
        self._ran: dict[pytest.Item, set[str]] = {}
        self._cut_short: set[str] = set()
        self._record: Record = defaultdict(dict)
        self._tests = self._left_out = 0
        self._notice = ""
        self._tracer.start()
        config.add_cleanup(self._tracer.stop)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self._tracer.stop()

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Hook:
        if not self._config.pluginmanager.has_plugin("dsession"):  # xdist's controller runs no test.
            self._tracer.start()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Hook:
        is_file = isinstance(collector, pytest.File | pytest.Class)
        with self._tracer.owned_by(collector.path) if is_file else nullcontext():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self) -> None:
        if self._tracer.segments[-1].imports:
            self._tracer.cut()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Hook:
        fixture = SharedFixture(fixturedef.argname, fixturedef.baseid.removeprefix("."))
        with nullcontext() if fixturedef.scope == "function" else self._tracer.owned_by(fixture):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Hook:
        self._ran[item] = set()
        with self._tracer.owned_by(item):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Hook:
        is_uncovered = item.get_closest_marker("no_cover") or "no_cover" in getattr(item, "fixturenames", ())
        is_paused = is_uncovered and self._config.pluginmanager.has_plugin("_cov")
        self._tracer.reads_code = True
        try:
            with self._tracer.paused() if is_paused else nullcontext():
                return (yield)
        finally:
            self._tracer.reads_code = False
            # The request also knows the fixtures that the test asked for while it ran.
            self._ran[item].update(getattr(getattr(item, "_request", item), "fixturenames", ()))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed and not hasattr(report, "wasxfail"):
            self._cut_short.add(report.nodeid)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Hook:
        try:
            return (yield)
        finally:
            self._tracer.stop()
            self._tracer.merge_into_outer_coverage()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        record, tests, left_out = getattr(node, "workeroutput", {}).get(_SENT, ({}, 0, 0))
        self._tests, self._left_out = self._tests + tests, self._left_out + left_out
        for name, used in record.items():
            self._record[name].update(used)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._tracer.stop()
        if self._ran:
            self._interpret()
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_SENT] = dict(self._record), self._tests, self._left_out
        elif name := self._config.option.flakypipe_record:
            self._write(self._config.invocation_params.dir / name)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._notice:
            terminalreporter.write_line(f"flakypipe: {self._notice}")

    def _interpret(self) -> None:
        uses = Uses(self._tracer)
        by_file: dict[str, dict[pytest.Item, set[Use]]] = defaultdict(dict)
        for item, fixture_names in self._ran.items():
            path = self._tracer.in_project(str(item.path))
            if path and item.nodeid not in self._cut_short and (used := uses.of_test(item, path, fixture_names)):
                by_file[path][item] = used
            else:
                self._left_out += 1
        for path, tests in by_file.items():
            imports, side_effects = uses.of_file(path, set[Use]().union(*tests.values()))
            self._record[self._id(next(iter(tests)).nodeid.partition("::")[0])] |= dict.fromkeys(imports, 0)
            for item, used in tests.items():
                lines = uses.lines_of(item)
                self._record[self._id(item.nodeid)] |= {use: lines[use] for use in used | side_effects}
            self._tests += len(tests)

    def _id(self, node_id: str) -> str:
        return names_of(node_id, self._config)[0]

    def _write(self, file: Path) -> None:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
                writer = csv.writer(stream)
                writer.writerow(_COLUMNS)
                for name, used in self._record.items():
                    writer.writerows((name, *use, used[use] or "") for use in sorted(used))
        except OSError as error:
            self._notice = f"The dependencies could not be written to {file}: {error.strerror}."
            return
        self._notice = f"Recorded the dependencies of {counted(self._tests, 'test')} in {file}."
        if self._left_out:
            self._notice += f" {self._left_out:,} more did not pass, or ran code where it cannot be seen."
