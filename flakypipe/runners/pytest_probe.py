"""Record what pytest ran, replay that order, and keep failed tests out of the exit code.

An exit code of 0 then proves that nothing else went wrong. The reports keep the true outcomes.
This plugin is copied into the path of the pytest under test, which may be older and lack flakypipe.
"""

from __future__ import annotations

import atexit
import json
import os
import sys
from collections.abc import Generator
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import pytest

_NAME, _HAS_LEFT_OUT = "flakypipe-probe", "flakypipe_has_left_out"
_KEEP_ORDER = {
    "randomly_reorganize": ["--randomly-dont-reorganize", "--randomly-dont-reset-seed"],
    "random_order_bucket": ["--random-order-bucket=none"],
}
_ENVIRONMENT = dict(os.environ)
_OUTSIDE_CALLS = ("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn", "socket.connect")


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    # The variable is taken away, so that any pytest that a test starts is left alone.
    if folder := os.environ.pop("FLAKYPIPE_PROBE", ""):
        config.pluginmanager.register(Controller(config, Path(folder)), _NAME)
    elif plan := getattr(config, "workerinput", {}).get(_NAME):
        config.pluginmanager.register(Worker(plan))
    yield


class Worker:
    """A worker acts in the process that runs the tests: pytest's own, or each of xdist's."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.marked: set[str] = set()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if self.plan["trial"]:
            trials = import_module("flakypipe_trials")
            session.config.pluginmanager.register(trials.Trial(session.config, **self.plan["trial"]))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collect_file(self, parent: pytest.Collector) -> Generator[None, Any, None]:
        """Collect only the needed files for tests that run alone, since importing a large suite can take far longer."""
        outcome = yield
        files = {name.partition("::")[0] for name in self.plan["order"]} if self.plan["is_alone"] else ()
        # A file that the command names must be collected.
        is_named = any(".py" in str(argument) for argument in parent.config.args)
        if files and not is_named:
            modules = outcome.get_result()
            outcome.force_result([it for it in modules if it.nodeid in files or type(it) is not pytest.Module])

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        left_out = set(self.plan["skipped"])
        # Tests that run alone have their own list, and too few files are collected to tell a new file's shard.
        if (split := self.plan["split"]) and not self.plan["is_alone"]:
            left_out |= of_other_shards([item.nodeid for item in items], split)
        elif items and all(item.nodeid in left_out for item in items):
            left_out.remove(items[0].nodeid)  # With no test at all, pytest would fail.
        if dropped := [item for item in items if item.nodeid in left_out]:
            config.hook.pytest_deselected(items=dropped)
            items[:] = [item for item in items if item.nodeid not in left_out]
            getattr(config, "workeroutput", vars(config))[_HAS_LEFT_OUT] = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Apply the planned order. This hook runs after every plugin that shuffles or filters."""
        if order := self.plan["order"]:
            ranks = {node_id: rank for rank, node_id in enumerate(order)}
            present, others = {item.nodeid for item in session.items}, set(self.plan["others"])
            # Parameters that differ from run to run take the place of the ones that are gone.
            vacant = {name.partition("[")[0]: rank for name, rank in ranks.items() if name not in present}
            last = len(order)
            ranked = [
                (ranks.get(item.nodeid, vacant.get(item.nodeid.partition("[")[0], last)), item)
                for item in session.items
                if item.nodeid in ranks or item.nodeid not in others
            ]
            ranked.sort(key=lambda pair: pair[0])
            session.items[:] = [item for rank, item in ranked if rank < last or self.plan["takes_new"]]
        self.marked = {item.nodeid for item in session.items if _is_marked_to_skip(item)}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        report.flakypipe_is_marked = item.nodeid in self.marked


def of_other_shards(node_ids: list[str], split: dict[str, Any]) -> set[str]:
    """Return other shards' tests. A new test goes with its file. All shards assign the same new files round-robin."""
    known, files = split["shard_of"], {name: name.partition("::")[0] for name in node_ids}
    of_file = {name.partition("::")[0]: shard for name, shard in sorted(known.items(), reverse=True)}
    for turn, file in enumerate(sorted(set(files.values()).difference(of_file))):
        of_file[file] = 1 + turn % split["count"]
    return {name for name in node_ids if known.get(name, of_file[files[name]]) != split["number"]}


def _is_marked_to_skip(item: pytest.Item) -> bool:
    """A `skipif` condition in a string does not count: it is evaluated late, so an earlier failure can decide it."""
    conditions = [arg for mark in item.iter_markers("skipif") for arg in (*mark.args, mark.kwargs.get("condition"))]
    owners = (getattr(item, "function", None), getattr(item, "cls", None))
    return (
        any(mark.name in ("skip", "xfail") for mark in item.iter_markers())
        or any(condition is True for condition in conditions)
        or any(getattr(owner, "__unittest_skip__", False) for owner in owners)
    )


class Controller:
    """The controller acts in the process that sees every result and sets the exit code."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self.config, self.plan = config, json.loads((folder / "plan.json").read_bytes())
        # A script may start pytest several times, and each start has an order of its own.
        for number in count():
            self.file = folder / f"session-{number}.json"
            try:
                self.file.touch(exist_ok=False)
                break
            except FileExistsError:
                continue
        session: dict[str, Any] = next(iter(self.plan["sessions"][number:]), {"orders": [], "is_parallel": None})
        self.orders, self.is_parallel = session["orders"], session["is_parallel"]
        self.unassigned = list(range(len(self.orders)))
        self.collected: dict[str, None] = {}
        # This maps each worker and test, in starting order, to how many tests had started when that test ended.
        self.ran: dict[tuple[str, str], int] = {}
        self.failed: list[str] = []
        self.is_stopped = False
        self.marked_skips: set[str] = set()
        self.locations: dict[str, tuple[str, int | None]] = {}
        if self.plan["is_rerun"]:
            vars(config.option).update(maxfail=0, lf=False, stepwise=False, stepwise_skip=False, flakypipe_record=None)
        if self.is_parallel and getattr(config.option, "numprocesses", 0):
            vars(config.option).update(numprocesses=len(self.orders), maxprocesses=None)
        self.order_flags = ["-n0"] * bool(getattr(config.option, "numprocesses", 0)) + [
            flag for option, flags in _KEEP_ORDER.items() if hasattr(config.option, option) for flag in flags
        ]
        self.attempts: dict[str, list[bool]] = {}
        self.leaks: dict[str, list[str]] = {}
        config.pluginmanager.register(Worker(self._plan_of(0 if self.orders else None)))

    def _plan_of(self, worker: int | None) -> dict[str, Any]:
        return {
            "worker": worker,
            "order": [] if worker is None else self.orders[worker],
            "others": [name for at, order in enumerate(self.orders) if at != worker for name in order],
            "takes_new": worker == 0 and not self.plan["is_part"],
            "skipped": self.plan["skipped"],
            "is_alone": self.plan["is_alone"],
            "split": self.plan["split"],
            "trial": self.plan["trial"],
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_NAME] = self._plan_of(self.unassigned.pop(0) if self.unassigned else None)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """A worker that replaces a crashed one takes over its tests."""
        if _HAS_LEFT_OUT in getattr(node, "workeroutput", ()):
            setattr(self.config, _HAS_LEFT_OUT, True)
        if self.orders:
            self.unassigned.append(node.workerinput[_NAME]["worker"])

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """Each worker collects only its own tests, so it can simply run them all."""
        from xdist.scheduler import EachScheduling  # type: ignore[import-untyped]

        return EachScheduling(config, log) if self.orders else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.collected.update(dict.fromkeys(ids))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.collected.update(dict.fromkeys(item.nodeid for item in session.items))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        worker = getattr(report, "node", None)
        key = (worker.gateway.id if worker else "", report.nodeid)
        self.ran[key] = len(self.ran) + (key not in self.ran)
        if report.failed and not hasattr(report, "wasxfail"):
            self.failed.append(report.nodeid)
            file, line, _ = report.location
            self.locations[report.nodeid] = (str(self.config.rootpath / file), None if line is None else line + 1)
        if self.plan["trial"]:
            self._note_attempt(report)
        if report.skipped and getattr(report, "flakypipe_is_marked", False):
            self.marked_skips.add(report.nodeid)

    def _note_attempt(self, report: pytest.TestReport) -> None:
        """An attempt counts from its call, or from a setup that fails. A plugin's rerun is a failed attempt."""
        attempts = self.attempts.setdefault(report.nodeid, [])
        has_failed = report.outcome not in ("passed", "skipped")
        if report.when == "teardown":
            attempts[-1:] = [True] if has_failed else attempts[-1:]
            self.leaks.setdefault(report.nodeid, getattr(report, "flakypipe_leaks", []))
        elif has_failed or (report.when == "call" and report.passed):
            attempts.append(has_failed)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        """Hide failures in the innermost wrapper, so that plugins still make the checks that a failure would skip."""
        if self.plan["is_part"] and (coverage := self.config.pluginmanager.get_plugin("_cov")):
            coverage.options.cov_fail_under = 0
        yield
        workers = self.config.pluginmanager.get_plugin("dsession")
        self.is_stopped = bool(session.shouldfail or session.shouldstop or getattr(workers, "shouldstop", False))
        hidden = len(self._hidden())
        session.testsfailed = max(session.testsfailed - hidden, len(self.failed) - hidden)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Let a run with no tests left pass, because the other shards may have all the tests."""
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and hasattr(self.config, _HAS_LEFT_OUT):
            session.exitstatus = pytest.ExitCode.OK

    def _hidden(self) -> list[str]:
        return [name for name in self.failed if self.plan["hides_all"] or name in self.plan["hides"]]

    def pytest_unconfigure(self) -> None:
        started = self.config.invocation_params
        record = {
            "command": [sys.executable, "-m", "pytest", *map(str, started.args)],
            "folder": str(started.dir),
            "variables": _ENVIRONMENT,
            "import_roots": _import_roots(),
            "prefix": getattr(self.config.option, "junitprefix", None) or "",
            "collected": list(self.collected),
            "ran": [[worker, name, ended] for (worker, name), ended in self.ran.items()],
            "hidden_failures": len(set(self._hidden())),
            "is_stopped": self.is_stopped,
            "marked_skips": list(self.marked_skips),
            "locations": self.locations,
            "arguments": self.config.option.file_or_dir,
            "root": os.path.relpath(self.config.rootpath, started.dir),
            "order_flags": self.order_flags,
            "attempts": self.attempts,
            "leaks": self.leaks,
        }
        self.file.write_text(json.dumps(record))


def _module_files() -> dict[str, str]:
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {name: file for name, file in files.items() if isinstance(file, str)}


def _import_roots() -> list[str]:
    """Return `sys.path` and the loaded packages' parent folders, since an editable install may not be on the path."""
    files = [Path(file) for name, file in _module_files().items() if "." not in name]
    packages = [str(file.parent.parent) for file in files if file.name == "__init__.py"]
    return list(dict.fromkeys([*sys.path, *packages]))


def _trace(folder: str) -> None:
    """Record the files that this process uses, and the tests that call anything outside the process."""
    files, callers = set[str](), set[str]()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            files.add(os.path.abspath(arguments[0]))  # noqa: PTH100
        elif event in _OUTSIDE_CALLS:
            callers.add(os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0])

    def save() -> None:
        trace = json.dumps({"files": [*files, *_module_files().values()], "callers": list(callers)})
        Path(folder, f"trace-{os.getpid()}.json").write_text(trace)

    sys.addaudithook(audit)
    atexit.register(save)


if "FLAKYPIPE_TRACE" in os.environ:
    _trace(os.environ["FLAKYPIPE_TRACE"])
