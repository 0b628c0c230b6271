"""Decide what to run next, until each failure is settled or the gate is lost."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import takewhile

from flakypipe.ci.rerun.process import Invocation
from flakypipe.ci.rerun.records import Records
from flakypipe.ci.rerun.rounds import Round, Rounds
from flakypipe.ci.rerun.runners import can_take
from flakypipe.ci.rerun.trials import Proof, Trial
from flakypipe.ci.triage.completeness import what_it_stopped
from flakypipe.ci.triage.findings import Triage
from flakypipe.ci.triage.gate import Gate
from flakypipe.ci.triage.tables import Test
from flakypipe.core.outcomes import NO_FAILURE, PASSING, Outcome
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.readers.reports import Case
from flakypipe.readers.reports.folding import FoldedTest

_SAMPLE = 10
# To lift a doubt. Each may meet another flake.
_MOST_WHOLE_RUNS = 5
# A report's name can count three digits of attempts.
_MOST_ROUNDS = 500
_LEAST_SECONDS, _TIMES_THE_FIRST_RUN = 600, 3
_HIDES_STEPS = "The command may have steps that a failed test kept from running"


class Session:
    def __init__(self, rounds: Rounds, gate: Gate, say: Callable[[str], None]) -> None:
        self._rounds, self._runner, self._gate, self._settings, self._say = (
            rounds,
            rounds.runner,
            gate,
            gate.settings,
            say,
        )
        self._cases: dict[Test, Case] = {}
        self._records = Records(gate, self._cases, rounds.variant)
        self._trials: dict[Test, Trial] = {}
        self._problems: list[str] = []
        self._passed_in_whole: set[Test] = set()
        self._passed_on_retry: set[Test] = set()
        self._new: dict[Test, None] = {}
        # Why no run has yet shown all that could go wrong, and how many more may try to.
        self._doubt, self._whole_runs_left = "", _MOST_WHOLE_RUNS
        self._deadline = math.inf

    def run(self, expected_reports: int | None) -> Triage:
        first = self._rounds.run(self._runner.first(), is_whole=True, expected=expected_reports)
        seconds = self._settings.rerun_max_seconds or max(_LEAST_SECONDS, _TIMES_THE_FIRST_RUN * first.seconds)
        self._deadline = time.monotonic() + seconds
        self._problems += first.problems
        if self._gate.change.is_pull_request and self._gate.change.paths is None:
            self._gate.note("The changed paths are unknown, so edited tests are not run again. Fetch more history.")
        self._take(first, set(Proof), ())
        self._doubt = self._doubt_of(first)
        self._settle()
        self._repeat_new_tests()
        return self._result()

    @property
    def _is_lost(self) -> bool:
        return bool(self._problems) or any(trial.is_lost for trial in self._trials.values())

    def _settle(self) -> None:
        while not self._problems and not any(trial.obstacle for trial in self._trials.values()):
            unsettled = {test: trial for test, trial in self._trials.items() if trial.is_open}
            failing = [test for test, trial in unsettled.items() if not (trial.has_passed and trial.owes)]
            if failing and not (self._is_lost and len(self._trials) > _SAMPLE):
                self._rerun(failing)
            elif self._is_lost:
                return
            elif unsettled:
                self._confirm(list(unsettled))
            elif self._doubt and self._whole_runs_left:
                self._whole_runs_left -= 1
                self._run_whole((), f"{self._doubt}. Running the whole command again.")
            else:
                return

    def _rerun(self, failing: Sequence[Test]) -> None:
        if len(failing) > _SAMPLE:
            spread = [test for test, trial in self._trials.items() if not trial.is_waived]
            sample = {spread[number * len(spread) // _SAMPLE] for number in range(_SAMPLE)}
            if sampled := [test for test in failing if test in sample]:
                failing = sampled
            elif len(spread) > self._settings.rerun_max_tests:
                self._problems.append(f"{len(spread):,} tests failed, which is more than rerun_max_tests.")
                return
        can_run_alone = all(self._trials[test].can_run_alone for test in failing)
        if not can_run_alone or not (invocation := self._only(failing)):
            self._run_whole(failing, f"Running the whole command again, for {counted(len(failing), 'failed test')}.")
        elif done := self._run(invocation, f"Rerunning {counted(len(failing), 'failed test')}.", failing):
            for test in set(failing) - done.passed - done.failures.keys():
                self._trials[test].can_run_alone = False
            self._take(done, set(), [test for test in failing if self._trials[test].can_run_alone])

    def _confirm(self, tests: Sequence[Test]) -> None:
        what = f"Confirming {counted(len(tests), 'new flake')} in the original order."
        in_order = [test for test in tests if Proof.IN_ORDER in self._trials[test].owes]
        replay = self._runner.replay([self._cases[test] for test in in_order]) if in_order else None
        is_whole_due = self._doubt and not self._runner.is_parallel
        if not replay or is_whole_due or not self._trials[in_order[0]].can_run_alone:
            self._run_whole(tests, what)
        elif done := self._run(replay.invocation, what, in_order):
            led_up_to = [test for test in in_order if self._cases[test].test_id in replay.test_ids]
            self._take(done, {Proof.IN_ORDER} if len(done.cases) >= replay.size else set(), led_up_to)

    def _run_whole(self, aimed_at: Collection[Test], what: str) -> None:
        if not (done := self._run(self._runner.whole(), what)):
            return
        is_complete = len(done.cases) >= len(self._rounds.done[0].cases)
        # Another parallel run deals the tests out anew, so it is no proof of a worker's order.
        keeps_order = not self._runner.is_parallel
        self._take(done, (set(Proof) if keeps_order else {Proof.WHOLE}) if is_complete else set(), aimed_at)
        if is_complete and not self._doubt_of(done):
            self._doubt = ""
        elif all(self._trials[test].is_waived for test in done.failures):
            self._whole_runs_left = 0  # It would end the same way.

    def _repeat_new_tests(self) -> None:
        tests = [test for test in self._new if test not in self._trials and self._cases[test].outcome in PASSING]
        settings = self._settings
        if not tests or not settings.new_test_runs or self._is_lost or self._doubt:
            return
        ends = min(time.monotonic() + settings.new_test_seconds, self._deadline)
        first, runs = self._rounds.done[0], 0
        # As far as the reports tell, the rest of the first run was the runner's start.
        others = sum(case.duration_s or 0 for test, case in first.cases.items() if test not in self._new)
        seconds = max(first.seconds - others, 0) if self._only(tests) else first.seconds
        while runs < settings.new_test_runs and time.monotonic() + seconds < ends and not self._is_lost:
            what = (
                f"Running {counted(len(tests), 'new or edited test')} again ({runs + 1} of {settings.new_test_runs})."
            )
            invocation = self._only(tests)
            done = self._run(invocation, what, tests) if invocation else self._run(self._runner.whole(), what)
            if not done:
                return
            self._take(done, set(), ())
            self._settle()
            if done.passed.isdisjoint(tests):
                # If the same selection worked before, this was a crash.
                self._problems += [f"In a rerun: {problem}" for problem in done.problems if runs]
                break
            runs, seconds = runs + 1, done.seconds
        if runs < settings.new_test_runs and not self._is_lost:
            self._gate.note(
                f"New and edited tests ran {runs:,} more times, not {settings.new_test_runs:,}: new_test_seconds "
                "allows no more, or they cannot be run apart."
            )

    def _only(self, tests: Sequence[Test]) -> Invocation | None:
        invocation = self._runner.only([self._cases[test] for test in tests])
        return invocation if invocation and can_take(invocation) else None

    def _run(self, invocation: Invocation, what: str, selected: Collection[Test] = ()) -> Round | None:
        """With none selected it is the whole command. None if it did not run, or cannot be believed."""
        if self._rounds.launcher.signal:
            self._problems.append(f"The run was interrupted by signal {self._rounds.launcher.signal}.")
        elif time.monotonic() > self._deadline or len(self._rounds.done) >= _MOST_ROUNDS:
            self._problems.append("Reruns reached their limit. See rerun_max_seconds.")
        else:
            self._say(what)
            try:
                done = self._rounds.run(invocation, is_whole=not selected, deadline=self._deadline)
            except InputError as error:
                self._problems.append(f"In a rerun: {error}")
                return None
            # Runners end with an error when a filter matches nothing.
            has_crashed = done.is_killed or (self._runner.always_reports and not done.reports)
            has_missed = selected and not (has_crashed or done.failures or done.passed)
            if has_missed or not done.problems:
                return done
            self._problems += [f"In a rerun: {problem}" for problem in done.problems]
        return None

    def _doubt_of(self, done: Round) -> str:
        has_failures = any(not self._trials[test].is_waived for test in done.failures)
        return done.doubt or (_HIDES_STEPS if has_failures and not self._runner.is_understood else "")

    def _take(self, done: Round, proves: set[Proof], aimed_at: Collection[Test]) -> None:
        if Proof.WHOLE in proves and not done.cases.keys() <= self._cases.keys():
            self._cases.update(done.cases)
            self._new = {} if self._problems else dict.fromkeys(self._records.new_or_edited())
        for test, trial in self._trials.items():
            # A replay is the order of the tests that it leads up to, and of no others.
            shown = proves if Proof.WHOLE in proves or test in aimed_at else set()
            passed, failed = test in done.passed, test in done.failures
            trial.hear(has_passed=passed, has_failed=failed, proves=shown, was_aimed_at=test in aimed_at)
        retried = {test for test, folded in done.troubled.items() if folded.verdict is Outcome.FLAKY} - {*done.failures}
        self._passed_on_retry |= retried
        fresh = {test: done.troubled[test] for test in retried if test in self._new} | done.failures
        self._cases.update({test: done.cases[test] for test in fresh if test not in self._cases})
        self._open_trials({test: failure for test, failure in fresh.items() if test not in self._trials}, retried)
        if Proof.WHOLE in proves:
            self._passed_in_whole |= done.passed

    def _open_trials(self, failures: dict[Test, FoldedTest], retried: set[Test]) -> None:
        listed = list(failures.values())
        judged = zip(failures.items(), self._gate.findings(listed, {}), self._records.of(listed), strict=True)
        for (test, failure), finding, record in judged:
            is_known = record.explains(failure) and not self._records.is_fixed(failure)
            trial = self._trials[test] = Trial(finding, record, is_known, record.reruns(self._settings))
            trial.is_new = test in self._new and not record.is_flaky
            trial.is_passing = test in retried
            trial.has_passed = trial.is_passing or test in self._passed_in_whole
            may_be_spoiled = not is_known or self._settings.rerun_known_flakes_in_order or self._follows_new_test(test)
            if not trial.has_passed and may_be_spoiled:
                trial.owes = set(Proof) if self._runner.is_parallel else {Proof.IN_ORDER}
            is_repeated = any(case.is_final and case.outcome not in NO_FAILURE for case in failure.attempts)
            if not trial.is_waived and not trial.is_passing:
                trial.obstacle = (
                    what_it_stopped(failure) or "the runner was told that every run must pass" * is_repeated
                )

    def _follows_new_test(self, test: Test) -> bool:
        return bool(self._new) and any(other in self._new for other in takewhile(test.__ne__, self._cases))

    def _result(self) -> Triage:
        folded = self._rounds.folded({test_id for test_id, _ in self._trials})
        findings = []
        for test, trial in self._trials.items():
            finding = trial.verdict(folded[test])
            place = self._runner.place_of(self._cases[test].test_id)
            findings.append(replace(finding, file=place[0], line=place[1]) if place else finding)
        if self._doubt and not self._is_lost:
            self._problems.append(f"{self._doubt}. No run of the whole command ended well enough to rule that out.")
        findings.sort(key=lambda finding: finding.rank)
        retried = len(self._passed_on_retry - self._trials.keys())
        return Triage(findings, self._problems, self._gate.notices, len(self._cases), retried)
