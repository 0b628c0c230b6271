"""Run pytest, directly or by a script. A plugin picks among the collected tests, so no command line is parsed."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from flakypipe.ci.checkout import Checkout
from flakypipe.ci.select.result import Selection, runners_like, skipped_units
from flakypipe.core.identity import pytest_node_id, pytest_test_id
from flakypipe.core.text import counted
from flakypipe.readers.reports import Case
from flakypipe.runners.runner import SHELLS, Conditions, Invocation, Observed, Runner, program_of

PROBE = "flakypipe_probe"
_MOST_FILES = 400
_TWICE = "import sys, pytest; pytest.main(sys.argv[1:]); sys.exit(pytest.main(sys.argv[1:]))"
_SEEDED = (
    "import random, sys, pytest; "
    'seed = lambda _: random.seed({seed}) or getattr(sys.modules.get("numpy"), "random", random).seed({seed}); '
    'seed(0); sys.exit(pytest.main(sys.argv[1:], [type("Seed", (), dict(pytest_runtest_setup=seed))()]))'
)
_TASK_RUNNERS = ("make", "gmake", "just", "task", "rake", "tox", "nox", "npm", "pnpm", "yarn")
_TOX_TABLES = ("testenv", "env_run_base", "tool.tox.env_run_base")


def pytest_arguments(selection: Selection) -> str:
    """Return an argument file for flakypipe's plugin.

    `--deselect` is not used, because it takes `test_add` to mean `test_add_more` too. The ids form one argument,
    because argparse takes quadratic time in the number of arguments.
    """
    ids = skipped_units(selection, runners_like("pytest"), lambda test: [test.test_id])
    lists: dict[str, object] = {"skip": sorted(ids)} | ({"split": _split_of(selection)} if selection.split else {})
    # Before plugins are loaded, pytest takes an unknown option with a space in it for a path.
    texts = {name: json.dumps(each, separators=(",", ":")).replace(" ", r"\u0020") for name, each in lists.items()}
    return "".join(f"--flakypipe-{name}={text}\n" for name, text in texts.items())


def _split_of(selection: Selection) -> dict[str, Any] | None:
    """Return the split by node id, for the probe. A test whose node id is guessed wrong is new to every shard alike."""
    if not (split := selection.split):
        return None
    tests = sorted((test.test_id, test.file) for some in (selection.picks, selection.skipped) for test in some)
    return vars(split) | {"shard_of": {node_id_of(*test): split.shard_of[test[0]] for test in tests}}


def node_id_of(test_id: str, file: str) -> str:
    return test_id if ".py::" in test_id else pytest_node_id(test_id, file)


@dataclass(frozen=True)
class Session:
    """A session holds what the probe recorded of one start of pytest."""

    command: list[str]
    folder: str
    variables: dict[str, str]
    import_roots: list[str]
    prefix: str
    collected: list[str]
    # Each entry holds the worker, the node id, and how many tests had started when that test ended.
    ran: list[tuple[str, str, int]]
    hidden_failures: int
    is_stopped: bool
    marked_skips: list[str]
    locations: dict[str, tuple[str, int | None]]
    # These are the command's files and node ids, the folder that node ids start from, and the flags that stop plugins
    # from changing the order.
    arguments: list[str]
    root: str
    order_flags: list[str]
    # These map each node id to whether each attempt failed, and to what the test left changed.
    attempts: dict[str, list[bool]]
    leaks: dict[str, list[str]]

    def test_id(self, node_id: str) -> str:
        return (self.prefix and f"{self.prefix}.") + pytest_test_id(node_id)

    @cached_property
    def node_ids(self) -> dict[str, str]:
        return {self.test_id(name): name for _, name, _ in self.ran}

    @cached_property
    def not_run(self) -> list[str]:
        started = {name for _, name, _ in self.ran}
        return [name for name in self.collected if name not in started]

    def orders(self, started: int | None = None) -> list[list[str]]:
        """Return the tests that each worker ran, in order. `started` keeps only that many of the earliest tests."""
        workers: dict[str, list[str]] = {}
        for worker, name, _ in self.ran[:started]:
            workers.setdefault(worker, []).append(name)
        return [workers[worker] for worker in sorted(workers, key=lambda worker: (len(worker), worker))]

    def completed_orders(self) -> list[list[str]]:
        """Return the orders, adding each test that an early stop left out to the worker of its file or xdist group."""
        orders = self.orders()
        owners = {_group(name): order for order in orders for name in order}
        for name in self.not_run if orders else ():
            owners.setdefault(_group(name), min(orders, key=len)).append(name)
        return orders

    def without_arguments(self, words: Sequence[str]) -> list[str]:
        """Return the command with no test chosen yet, and with nothing that would change their order."""
        kept = [word for word in reversed(words) if word != "--pyargs"]
        for argument in filter(kept.__contains__, self.arguments):
            kept.remove(argument)
        return [*reversed(kept), *(flag for flag in self.order_flags if flag not in kept)]

    def plan(self, orders: list[list[str]]) -> dict[str, Any]:
        return {"orders": orders, "is_parallel": any(worker for worker, _, _ in self.ran)}


def _group(node_id: str) -> str:
    _, is_grouped, group = node_id.rpartition("]")[2].rpartition("@")
    return group if is_grouped else node_id.partition("::")[0]


class Script(Runner):
    """This runner handles any other command. The command may start pytest, so the probe is offered to it."""

    def __init__(self, words: Sequence[str], folder: Path) -> None:
        super().__init__(words, folder)
        programs = [program_of(word) for word in words]
        self.can_be_trusted = not any(
            SHELLS.fullmatch(name.rpartition(".")[2]) or name in _TASK_RUNNERS for name in programs
        )
        # These are the sessions of the latest run of the whole command, which each rerun replays.
        self._sessions: list[Session] = []
        self._skipped: list[str] = []
        self._split: dict[str, Any] | None = None
        self._records, self._is_whole = folder, False
        self._is_trial, self._roots = False, dict[str, None]()
        # These sessions cover every whole run under `Conditions`, newest first, so they name the tests of any commit.
        self._trial_sessions: list[Session] = []

    def skip(self, selection: Selection) -> bool:
        skipped = skipped_units(selection, runners_like("pytest"), lambda test: [test.test_id])
        # A wrongly guessed node id matches no test, so the intended test still runs.
        tests = (test for test in selection.skipped if test.test_id in skipped)
        self._skipped = [node_id_of(test.test_id, test.file) for test in tests]
        self._split = _split_of(selection)
        return bool(skipped or self._split)

    def first(self) -> Invocation:
        """No failure is hidden from a script, which would go on to its later steps."""
        return self._probed(Invocation(self.words), [], is_rerun=False)

    def whole(self, excused: Sequence[Case]) -> Invocation:
        hides = [name for session in self._sessions for name in _node_ids(session, excused)]
        plans = [session.plan(session.completed_orders()) for session in self._sessions]
        return self._probed(Invocation(self.words, spares_excused=bool(plans)), plans, hides=hides)

    def alone(self, tests: Sequence[Case]) -> Invocation | None:
        return self._partial_run(tests, is_alone=True)

    def at_base(self, tests: Sequence[Case], checkout: Checkout, *, is_alone: bool) -> Invocation | None:
        session, part = self._session_with(tests[0].test_id), self._partial_run(tests, is_alone=is_alone)
        if not session or not part:
            return None
        invocation = self.moved(replace(part, words=session.command, folder=Path(session.folder)), checkout)
        return replace(invocation, variables={**invocation.variables, "FLAKYPIPE_TRACE": str(self._records)})

    def moved(self, invocation: Invocation, checkout: Checkout) -> Invocation:
        """The checkout's packages come first on the path, ahead of an editable install of the work tree."""
        invocation = invocation.moved(checkout)
        roots = [str(moved) for root in map(Path, self._roots) if (moved := checkout.path_in_checkout(root))]
        path = os.pathsep.join(filter(None, [*roots, invocation.variables.get("PYTHONPATH")]))
        return replace(invocation, variables={**invocation.variables, "PYTHONPATH": path})

    def under(self, tests: Sequence[Case], conditions: Conditions, folder: Path) -> Invocation:
        """Collect only the tests' own files, as the line that is shown does, and leave out any file that is missing."""
        trial = {"repeats": conditions.repeats, "seed": conditions.random_seed, "seed_step": conditions.seed_step}
        if not tests or not (session := self._session_with(tests[-1].test_id)):
            return self._probed(Invocation(self.words), [], trial=trial | {"repeats": 1})
        start, names = self._start_of(session), [self.own_id(test.test_id) for test in tests]
        files = dict.fromkeys(os.path.normpath(Path(session.root, name.partition("::")[0])) for name in names)
        present = [file for file in files if (folder / os.path.relpath(session.folder) / file).exists()] or [*files]
        targets = present if len(present) < _MOST_FILES else session.arguments
        words = [*session.without_arguments(start.words), f"--rootdir={session.root}", *targets]
        plan = {"orders": [names], "is_parallel": False}
        return self._probed(replace(start, words=words), [plan], is_part=True, trial=trial)

    def shell_line(self, tests: Sequence[Case], conditions: Conditions) -> str:
        if not tests or not (session := self._session_with(tests[-1].test_id)):
            return shlex.join(_without_probe(self.words))
        names = [f"{session.root}/{self.own_id(test.test_id)}".removeprefix("./") for test in tests]
        words = _without_probe(self._start_of(session).words)
        if (seed := conditions.random_seed) is not None or conditions.repeats > 1:
            program = _TWICE if seed is None else _SEEDED.format(seed=seed)
            words = [session.command[0], "-c", program, *_without_probe(session.command[3:])]
        line, folder = shlex.join([*session.without_arguments(words), *names]), os.path.relpath(session.folder)
        return line if folder == "." or isinstance(self, Pytest) else f"(cd {shlex.quote(folder)} && {line})"

    def own_id(self, test_id: str) -> str:
        return session.node_ids[test_id] if (session := self._session_with(test_id)) else test_id

    def _session_with(self, test_id: str) -> Session | None:
        return next((each for each in (*self._trial_sessions, *self._sessions) if test_id in each.node_ids), None)

    def base_caveat(self, tests: Sequence[Case], checkout: Checkout) -> str:
        traces = [json.loads(file.read_bytes()) for file in self._records.glob("trace-*.json")]
        used = {Path(file) for trace in traces for file in trace["files"]}
        callers = {caller for trace in traces for caller in trace["callers"]}
        if not traces:
            return "pytest left no record of the files that it used"
        if file := next(filter(checkout.is_from_change, used), None):
            return f"it used {file}, which is the change's"
        # An earlier step may have compiled any other file into something that the tests use.
        built = (
            path for path in checkout.changed_code if not path.endswith(".py") and checkout.path / path not in used
        )
        if path := next(built, ""):
            return f"{path} has changed, and may have been built into something that the test uses"
        if checkout.changed_code and any(callers.intersection(_node_ids(each, tests)) for each in self._sessions):
            return "the test starts a program or calls a server, which may be built from the change"
        return ""

    def observe(self, *, has_failures: bool) -> Observed:
        files = sorted(self._records.glob("session-*.json"), key=lambda file: (len(file.name), file.name))
        if not (sessions := [Session(**json.loads(text)) for file in files if (text := file.read_bytes())]):
            observed = super().observe(has_failures=has_failures)
            is_unsplit = bool(self._split) and self._is_whole
            return replace(observed, notice="The command started no pytest, so it was not split." * is_unsplit)
        # A script that starts pytest several times at once may have handed each the other's order.
        pairs = zip(self._sessions, sessions, strict=False) if self._is_whole and sessions[1:] else []
        holds_order = all(earlier.command == later.command for earlier, later in pairs)
        if self._is_whole and not self._is_trial:
            self._sessions = sessions + self._sessions[len(sessions) :]
            self.can_spare_excused = self.can_run_alone = True
        self._roots |= dict.fromkeys(root for session in sessions for root in session.import_roots)
        if self._is_trial:
            return self._observed_trial(sessions)
        not_run = sum(len(session.not_run) for session in sessions)
        is_stopped = not_run or any(session.is_stopped for session in sessions)
        return Observed(
            f"pytest stopped early, and left {counted(not_run, 'test')} unrun" if is_stopped else "",
            holds_order,
            sum(session.hidden_failures for session in sessions),
            {session.test_id(name) for session in sessions for name in session.marked_skips},
        )

    def _observed_trial(self, sessions: list[Session]) -> Observed:
        self.can_order = self.can_repeat = self.can_run_alone = True
        if self._is_whole:
            self._trial_sessions = [*sessions, *self._trial_sessions]
        return Observed(
            orders=[list(map(each.test_id, order)) for each in sessions for order in each.orders()],
            attempts={each.test_id(name): failed for each in sessions for name, failed in each.attempts.items()},
            leaks={each.test_id(name): leaks for each in sessions for name, leaks in each.leaks.items()},
        )

    def location_of(self, test_id: str) -> tuple[str, int | None] | None:
        locations = (session.locations.get(session.node_ids.get(test_id, "")) for session in self._sessions)
        return next(((file, line) for file, line in filter(None, locations)), None)

    def _partial_run(self, tests: Sequence[Case], *, is_alone: bool) -> Invocation | None:
        """pytest is started as the script started it, so that no later step runs after only a part of the tests."""
        if not (session := self._session_with(tests[0].test_id)):
            return None
        wanted = set(_node_ids(session, tests))
        if is_alone:
            orders = [list(dict.fromkeys(name for _, name, _ in session.ran if name in wanted))]
        else:
            orders = session.orders(max(ended for _, name, ended in session.ran if name in wanted))
        omitted = [test.test_id for test in tests if test.test_id not in session.node_ids]
        invocation = replace(self._start_of(session), omitted=omitted)
        return self._probed(invocation, [session.plan(orders)], is_part=True, is_alone=is_alone)

    def _start_of(self, session: Session) -> Invocation:
        variables = {name: value for name, value in session.variables.items() if os.environ.get(name) != value}
        return Invocation(session.command, variables, Path(session.folder))

    def _probed(self, invocation: Invocation, sessions: list[dict[str, Any]], **plan: Any) -> Invocation:
        """Add the probe as if it were an installed plugin, so that a script that resets PYTHONPATH still runs."""
        path = self.folder / "probe"
        if not path.exists():
            (about := path / f"{PROBE}-1.dist-info").mkdir(parents=True)
            (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {PROBE}\nVersion: 1\n")
            (about / "entry_points.txt").write_text(f"[pytest11]\n{PROBE} = {PROBE}\n")
            for name in ("probe", "trials"):
                shutil.copy(Path(__file__).with_name(f"pytest_{name}.py"), path / f"flakypipe_{name}.py")
        plan = {"sessions": sessions, "skipped": self._skipped, "is_rerun": True, "hides": []} | plan
        plan = {"is_part": False, "is_alone": False, "split": self._split, "trial": None} | plan
        self._is_trial = bool(plan["trial"])
        plan["hides_all"] = plan["is_part"] or isinstance(self, Pytest)
        self._records, self._is_whole = Path(tempfile.mkdtemp(dir=self.folder)), not plan["is_part"]
        (self._records / "plan.json").write_text(json.dumps(plan))
        earlier = invocation.variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        more = {
            "PYTHONPATH": os.pathsep.join(filter(None, [earlier, str(path)])),
            "FLAKYPIPE_PROBE": str(self._records),
        }
        if not earlier:
            # tox hides every variable that it was not told to pass on. Its `pass_env` setting has two spellings.
            own = os.environ.get("TOX_OVERRIDE", "")
            key = "passenv" if "passenv" in own else "pass_env"
            passing = (f"{table}.{key}+={name}" for table in _TOX_TABLES for name in more)
            more["TOX_OVERRIDE"] = ";".join(filter(None, [own, *passing]))
        return replace(invocation, variables={**invocation.variables, **more})


class Pytest(Script):
    """This runner calls pytest directly, so every failure can be kept out of the exit code from the first run on."""

    always_reports = True

    def __init__(self, words: Sequence[str], folder: Path, at: int) -> None:
        # Naming the plugin works where autoloading is off, but is an error where PYTHONPATH does not get through.
        is_module = at > 1 and words[at - 1] == "-m" and program_of(words[0]).startswith(("python", "pypy", "coverage"))
        is_named = is_module or (at == 0 and bool(os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD")))
        super().__init__([*words[: at + 1], *["-p", PROBE] * is_named, *words[at + 1 :]], folder)
        self.can_be_trusted = False

    def in_order(self, tests: Sequence[Case]) -> Invocation | None:
        return self._partial_run(tests, is_alone=False)

    def _start_of(self, session: Session) -> Invocation:  # noqa: ARG002
        """A launcher such as xvfb-run has to start again too."""
        return Invocation(self.words)


def _without_probe(words: Sequence[str]) -> list[str]:
    pairs = zip(words, [*words[1:], ""], strict=True)
    return [word for word, following in pairs if PROBE not in (word, following)]


def _node_ids(session: Session, tests: Sequence[Case]) -> list[str]:
    return [session.node_ids[test.test_id] for test in tests if test.test_id in session.node_ids]
