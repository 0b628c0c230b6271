"""Deselect tests by their exact ids."""

import json
from pathlib import Path
from typing import Any

import pytest

from flakypipe.core.text import counted, printable
from flakypipe.pytest_plugin import names_of
from flakypipe.runners.pytest_probe import of_other_shards

_DESELECTED = "flakypipe_deselected"


class Selecting:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.skipped: set[str] = set()
        self.notices: list[str] = []
        self.deselected = 0
        # A truncated split is an error, because a shard could otherwise run other shards' tests or lose tests.
        self.split: dict[str, Any] | None = json.loads(config.option.flakypipe_split or "null")
        try:
            self.skipped = self._listed(config.option.flakypipe_skip, config.option.flakypipe_selection)
        except OSError as error:
            self.notices.append(f"Everything runs: cannot read {error.filename}: {error.strerror}.")
        except (ValueError, LookupError, TypeError):
            self.notices.append("Everything runs: the list is cut short, or is not from `flakypipe select`.")

    def _listed(self, inline: str | None, file: str | None) -> set[str]:
        skipped = {*json.loads(inline or "[]")}
        if file:
            selection = json.loads(Path(self.config.invocation_params.dir, file).read_bytes())
            self.notices += map(str, selection["notices"])
            self.split = self.split or selection.get("split")
            if not selection["runs_everything"]:
                picked = {test["test_id"] for test in selection["picks"]}
                skipped |= {test["test_id"] for test in selection["skipped"]} - picked
        return skipped

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        kept: list[pytest.Item] = []
        dropped: list[pytest.Item] = []
        names = {item.nodeid: names_of(item.nodeid, self.config) for item in items}
        elsewhere = set[str]()
        if self.split:
            known = self.split["shard_of"]
            shard_of = known | {node: known[own] for node, (own, _) in names.items() if own in known}
            elsewhere = of_other_shards(list(names), self.split | {"shard_of": shard_of})
        for item in items:
            is_kept = self.skipped.isdisjoint(names[item.nodeid]) and item.nodeid not in elsewhere
            (kept if is_kept else dropped).append(item)
        if dropped:
            items[:] = kept
            self.config.hook.pytest_deselected(items=dropped)
        self.deselected = len(dropped)
        getattr(self.config, "workeroutput", {})[_DESELECTED] = self.deselected

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.deselected = getattr(node, "workeroutput", {}).get(_DESELECTED, self.deselected)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.deselected and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for text in [*self.notices, f"Selection left out {counted(self.deselected, 'test')}."]:
            terminalreporter.write_line(f"flakypipe: {printable(text)}")
