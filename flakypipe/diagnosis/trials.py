"""Run one test under chosen conditions, again and again, until the time is up."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from flakypipe.core.hashes import short
from flakypipe.core.lookup import find, format_nearest
from flakypipe.core.outcomes import CONTRADICT_A_PASS, Outcome
from flakypipe.core.privacy import mask_id
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.experiments.running import Experiments
from flakypipe.experiments.runs import Run
from flakypipe.readers.reports import Case
from flakypipe.runners.runner import Conditions

_FAILING = {*CONTRADICT_A_PASS, Outcome.FLAKY}
_MOST_REPEATS, _SECONDS_OF_REPEATS = 10, 5
_LINES_OF_OUTPUT = 15


class OutOfTime(Exception):
    """The time limit has passed, or the user has interrupted."""


@dataclass(frozen=True)
class Trial:
    conditions: Conditions
    # Each entry is True if that attempt failed. There are none if the test did not run.
    attempts: Sequence[bool]
    run: Run
    message: str

    @property
    def fails(self) -> bool:
        return any(self.attempts)

    @property
    def fails_at_once(self) -> bool:
        return any(self.attempts[:1])

    @property
    def does_not_build(self) -> bool:
        cases = self.run.results.cases.values()
        is_broken = not self.run.results.reports or any(case.outcome is Outcome.FAILED_TO_BUILD for case in cases)
        return not self.attempts and is_broken


class Trials:
    """An instance runs the trials of one test, in the work tree or at `commit` in a separate checkout."""

    def __init__(self, experiments: Experiments, typed: str, seconds: float, say: Callable[[str], None]) -> None:
        self.experiments, self.runner, self.say = experiments, experiments.runner, say
        self.test_id, self.commit, self._deadline = typed, "", time.monotonic() + seconds
        self.cases: dict[str, Case] = {case.test_id: case for case in experiments.cases.values()}
        self.runs = 0

    @cached_property
    def pinned(self) -> Conditions:
        """Return conditions with fixed seeds, so that a dependence on seeds is not mistaken for one on other tests."""
        stated = os.environ.get("PYTHONHASHSEED", "")
        return Conditions(hash_seed=int(stated) if stated.isdecimal() else 1, random_seed=1)

    @property
    def repeats(self) -> int:
        fitting = int(_SECONDS_OF_REPEATS / (self.cases[self.test_id].duration_s or 1e-3))
        return min(max(fitting, 2), _MOST_REPEATS) if self.runner.can_repeat else 1

    def start(self, commit: str = "") -> Trial:
        """Run the whole command, to learn which tests there are."""
        self.commit, conditions = commit, replace(self.pinned, others=None)
        run = self._launch(conditions)
        # pytest has just shown where it imports from, and that may be an editable install of the work tree.
        if commit and self.runner.can_order and self.runs == 1:
            run = self._launch(conditions)
        cases = {case.test_id: case for report in run.results.reports for case in report.cases}
        if not cases:
            lines = run.output.read_text("utf-8", "replace").splitlines()[-_LINES_OF_OUTPUT:] if run.output else []
            raise InputError("\n".join(["The command reported no test. Is --reports right? Its output ended:", *lines]))
        self.cases |= cases
        if not (found := find(self.test_id, list(cases))):
            where = f" at {short(commit)}" * bool(commit)
            raise InputError(
                f"The command ran no test {mask_id(self.test_id)}{where}.{format_nearest(self.test_id, list(cases))}"
            )
        self.test_id = found
        return self._to_trial(conditions, run)

    def run(self, conditions: Conditions) -> Trial:
        return self._to_trial(conditions, self._launch(conditions))

    def tests_of(self, conditions: Conditions) -> list[Case]:
        others = conditions.others
        return [] if others is None else [self.cases[test_id] for test_id in (*others, self.test_id)]

    def _launch(self, conditions: Conditions) -> Run:
        if (left := self._deadline - time.monotonic()) <= 0 or self.experiments.is_interrupted:
            raise OutOfTime
        run = self.experiments.under(conditions, self.tests_of(conditions), self.commit, left)
        self.runs += 1
        if time.monotonic() >= self._deadline or self.experiments.is_interrupted:
            raise OutOfTime
        return run

    def _to_trial(self, conditions: Conditions, run: Run) -> Trial:
        own = [case for report in run.results.reports for case in report.cases if case.test_id == self.test_id]
        attempts = [case.outcome in _FAILING for case in own if case.outcome in {*_FAILING, Outcome.PASSED}]
        if run.observed.attempts is not None:
            attempts = list(run.observed.attempts.get(self.test_id, ()))
        others = conditions.others
        how = "with all tests" if others is None else f"with {counted(len(others), 'other')}" if others else "alone"
        outcome = f"failed {sum(attempts):,} of {len(attempts):,}" if attempts else "did not run"
        at = f" at {short(self.commit)}" * bool(self.commit)
        self.say(f"Run {self.runs}{at}, {how}: {outcome} ({run.seconds:.1f} s).")
        return Trial(conditions, attempts, run, next((case.message for case in own if case.message), ""))
