"""What `flakypipe test` asks of a runner, answered for a command that it knows nothing about."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flakypipe.ci.rerun.process import Invocation
from flakypipe.ci.select.result import Selection, runners_like, skipped_units
from flakypipe.core.identity import pytest_node_id, pytest_test_id
from flakypipe.core.text import counted
from flakypipe.readers.reports import Case

PROBE = "flakypipe_probe"
_STOPS_EARLY = re.compile(r"(?<!\S)(?:--?(?:test\.)?fail-?fast|--bail|--max-fail)(?![\w-]|[= ](?:0|false|all)\b)")
_PYTEST_STOPS_EARLY = re.compile(r"pytest\b.*?\s(?:-[qvs]*x|--exitfirst|--maxfail)")


@dataclass(frozen=True)
class Replay:
    """Runs again the tests that one process ran, in their order."""

    invocation: Invocation
    # The failed tests that it leads up to, and how many tests it must run to count.
    test_ids: set[str]
    size: int


class Runner:
    """Any command may be a script around pytest, so the probe is offered to it."""

    # It runs only tests, so that a failed one cannot have kept another step from running.
    is_understood = False
    may_be_pytest = True
    # It writes a report even when it selects no test.
    always_reports = False
    # The runners whose blind spots the command closes.
    trusted: tuple[str, ...] = ()

    def __init__(self, words: Sequence[str], folder: Path) -> None:
        self.words, self.folder = list(words), folder
        self._probe_folder: Path | None = None
        # What the probe noted in each run of the whole command.
        self._records: list[dict[str, Any]] = []
        self._node_ids: dict[str, str] = {}
        self._skipped: list[str] = []

    def skip(self, selection: Selection) -> bool:
        """From now on, leave out what it skips. False if this runner cannot."""
        skipped = skipped_units(selection, runners_like("pytest"), lambda test: [test.test_id])
        # A wrong guess at a node id names no test, so that the one it was meant for runs.
        tests = (test for test in selection.skipped if test.test_id in skipped)
        self._skipped = [id_ if ".py::" in id_ else pytest_node_id(id_, file) for id_, _, _, file in tests]
        return self.may_be_pytest and bool(skipped)

    def first(self) -> Invocation:
        return self._probed(self.words, {})

    def whole(self) -> Invocation:
        """The same again, with nothing taken from a cache."""
        order = [name for record in self._records for ran in record["by_worker"].values() for name in ran]
        return self._probed(self.words, {"order": list(dict.fromkeys(order)), "is_only": False})

    def only(self, tests: Sequence[Case]) -> Invocation | None:  # noqa: ARG002
        """None if these cannot be singled out. Others may run with them."""
        return None

    def replay(self, tests: Sequence[Case]) -> Replay | None:
        """For at least the first of these. None if the whole command is the way to keep the order."""
        if not self.is_parallel and not isinstance(self, Pytest):
            return None
        wanted = {self._node_id(test.test_id): test.test_id for test in tests}
        first = self._node_id(tests[0].test_id)
        for record in (record for record in self._records if first in record["places"]):
            for ran in (ran for ran in record["by_worker"].values() if first in ran):
                failed = {name: rank for rank, name in enumerate(ran) if name in wanted and name in record["places"]}
                order = ran[: max(failed.values()) + 1]
                return Replay(self._running(order), {wanted[name] for name in failed}, len(order))
        return None

    @property
    def is_parallel(self) -> bool:
        return any(any(record["by_worker"]) for record in self._records)

    def review(self, *, is_whole: bool, has_failures: bool) -> str:
        """After each run: why it may have left something unseen. Empty if there is no such doubt."""
        files = self._probe_folder.glob("record-*.json") if self._probe_folder else ()
        records = [json.loads(file.read_bytes()) for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)]
        self._probe_folder = None
        self._records += records * is_whole
        if not_run := sum(record["not_run"] for record in records):
            return f"pytest stopped early, and left {counted(not_run, 'test')} unrun"
        if any(record["has_other_failure"] for record in records):
            return "pytest failed for more than its tests, as it does for low coverage"
        command = " ".join([*self.words, os.environ.get("GOFLAGS", "")])
        flag = _STOPS_EARLY.search(command) or (None if records else _PYTEST_STOPS_EARLY.search(command))
        return f"{flag[0]} leaves out the tests after a failure" if flag and has_failures else ""

    def place_of(self, test_id: str) -> tuple[str, int | None] | None:
        places = (record["places"].get(self._node_id(test_id)) for record in self._records)
        return next(((file, line) for file, line in filter(None, places)), None)

    def _node_id(self, test_id: str) -> str:
        if test_id not in self._node_ids:
            for record in self._records:
                prefix = record["prefix"] and f"{record['prefix']}."
                for name in (name for ran in record["by_worker"].values() for name in ran):
                    self._node_ids.setdefault(prefix + pytest_test_id(name), name)
        return self._node_ids.setdefault(test_id, "")

    def _running(self, order: list[str]) -> Invocation:
        invocation = self._probed(self.words, {"order": order, "is_only": True})
        if not any(record["has_coverage"] for record in self._records):
            return invocation
        # A part of the tests would miss the coverage threshold, and overwrite the figures.
        flags = f"{os.environ.get('PYTEST_ADDOPTS', '')} --no-cov"
        return Invocation(self.words, {**invocation.variables, "PYTEST_ADDOPTS": flags})

    def _probed(self, words: Sequence[str], plan: dict[str, Any]) -> Invocation:
        """As an installed plugin, so that a script that resets PYTHONPATH merely goes without it."""
        if not self.may_be_pytest:
            return Invocation(words)
        path = self.folder / "probe"
        if not path.exists():
            (about := path / f"{PROBE}-1.dist-info").mkdir(parents=True)
            (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {PROBE}\nVersion: 1\n")
            (about / "entry_points.txt").write_text(f"[pytest11]\n{PROBE} = {PROBE}\n")
            shutil.copy(Path(__file__).with_name("pytest_probe.py"), path / f"{PROBE}.py")
        self._probe_folder = Path(tempfile.mkdtemp(dir=self.folder))
        (self._probe_folder / "plan.json").write_text(json.dumps(plan))
        (self._probe_folder / "skipped.json").write_text(json.dumps(self._skipped))
        paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(path)]))
        return Invocation(words, {"PYTHONPATH": paths, "FLAKYPIPE_PROBE": str(self._probe_folder)})


class Pytest(Runner):
    """The probe picks tests among those collected, so the command's own paths, filters and order need no parsing."""

    always_reports = True

    def __init__(self, words: Sequence[str], folder: Path, at: int) -> None:
        # Naming the plugin works where autoloading is off, but is an error where PYTHONPATH does not get through.
        is_module = at == 2 and words[1] == "-m" and Path(words[0]).name.startswith(("python", "pypy"))
        is_named = is_module or (at == 0 and bool(os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD")))
        super().__init__([*words[: at + 1], *["-p", PROBE] * is_named, *words[at + 1 :]], folder)

    def review(self, *, is_whole: bool, has_failures: bool) -> str:
        doubt = super().review(is_whole=is_whole, has_failures=has_failures)
        self.is_understood = bool(self._records)
        return doubt

    def only(self, tests: Sequence[Case]) -> Invocation | None:
        node_ids = [self._node_id(test.test_id) for test in tests]
        return self._running(node_ids) if all(node_ids) else None
