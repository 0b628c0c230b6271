"""A pytest plugin that notes what ran in which order, replays part of that, and leaves out what selection skips.

It is copied into the path of the pytest under test, which may be older and lack flakypipe, so it imports nothing of it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

_NAME = "flakypipe-probe"


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Iterator[None]:
    # Taken away, so that xdist's workers and any pytest that a test starts are left alone.
    if folder := os.environ.pop("FLAKYPIPE_PROBE", ""):
        config.pluginmanager.register(Probe(config, Path(folder)), _NAME)
    yield


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    probe = config.pluginmanager.get_plugin(_NAME)
    skipped = set(probe.skipped if probe else getattr(config, "workerinput", {}).get(_NAME, ()))
    # With no test at all, pytest would fail.
    kept = [item for item in items if item.nodeid not in skipped] or items[:1]
    if len(kept) < len(items):
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in skipped and item is not kept[0]])
        items[:] = kept


class Probe:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self.config, self.folder = config, folder
        self.plan = json.loads((folder / "plan.json").read_bytes())
        self.skipped = json.loads((folder / "skipped.json").read_bytes())
        self.collected: set[str] = set()
        self.by_worker: dict[str, dict[str, None]] = {}
        self.places: dict[str, tuple[str, int | None]] = {}
        self.failures = 0
        if self.plan:
            vars(config.option).update(maxfail=0, lf=False, flakypipe_record=None)
        if self.plan.get("is_only"):
            vars(config.option).update(numprocesses=0, dist="no", distload=False, tx=[])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """After every plugin that shuffles or filters."""
        if self.plan:
            ranks = {node_id: rank for rank, node_id in enumerate(self.plan["order"])}
            present = {item.nodeid for item in session.items}
            # Parameters that differ from run to run take the place of the ones that are gone.
            vacant = {name.partition("[")[0]: rank for name, rank in ranks.items() if name not in present}
            last = len(ranks)
            ranked = [
                (ranks.get(item.nodeid, vacant.get(item.nodeid.partition("[")[0], last)), item)
                for item in session.items
            ]
            ranked.sort(key=lambda pair: pair[0])
            session.items[:] = [item for rank, item in ranked if rank < last or not self.plan["is_only"]]
        self.collected.update(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_NAME] = self.skipped

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.collected.update(ids)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.failures += report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        worker = getattr(report, "node", None)
        self.by_worker.setdefault(worker.gateway.id if worker else "", {})[report.nodeid] = None
        if report.failed:
            self.failures += not hasattr(report, "wasxfail")
            file, line, _ = report.location
            self.places[report.nodeid] = (str(self.config.rootpath / file), None if line is None else line + 1)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        record = {
            "by_worker": {worker: list(ran) for worker, ran in self.by_worker.items()},
            "not_run": max(len(self.collected) - len(set().union(*self.by_worker.values())), 0),
            "places": self.places,
            # As when coverage is below its threshold.
            "has_other_failure": session.testsfailed > self.failures,
            "has_coverage": self.config.pluginmanager.hasplugin("_cov"),
            "prefix": getattr(self.config.option, "junitprefix", None) or "",
        }
        (self.folder / f"record-{os.getpid()}.json").write_text(json.dumps(record))
