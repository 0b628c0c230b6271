"""Hold all that is known of a run: its reports, its reruns, and the history of the tests that failed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, dropwhile, takewhile

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.experiments.runs import Run, Scope, Test
from flakypipe.gate.findings import Finding
from flakypipe.gate.messages import signatures_of
from flakypipe.gate.rates import Tally
from flakypipe.readers.reports.folding import FoldedTest

# If failures came only in the original order and the chance of that is below this limit, the order caused them.
_BY_LUCK, _BY_LUCK_IF_FLAKY = 0.2, 0.05


@dataclass(frozen=True)
class Record:
    """A record holds what the tables, today's uploads and people's marks say about a test's first failure."""

    # This finding is the gate's answer where nothing can be run.
    finding: Finding
    # The veto says why nothing but a mute or a pass can excuse the failure.
    veto: str = ""
    is_flaky: bool = False
    # A known flake has flaked with this message, and nobody has marked it as fixed since.
    is_known_flake: bool = False
    # The test had this id before it was moved or renamed.
    old_id: str = ""
    # After this many more failures in a row, a flake is less likely than `rerun_flake_risk`.
    reruns: int = 0
    history: Tally = field(default_factory=Tally)
    fails_on_main: bool = False


@dataclass(frozen=True)
class Evidence:
    settings: Settings
    # The command's own run comes first.
    runs: Sequence[Run]
    records: Mapping[Test, Record]
    can_run: bool = False
    # The tests in `repeats` run again although they passed. Those in `new_tests` are new or edited.
    repeats: Sequence[Test] = ()
    new_tests: frozenset[Test] = frozenset()
    can_run_alone: bool = False
    # These tests may be skipped, because main skips them too or they are muted.
    may_be_skipped: frozenset[Test] = frozenset()
    is_only_prose: bool = False

    @property
    def runs_at_change(self) -> list[Run]:
        return [run for run in self.runs if not run.experiment.at_base]


@dataclass(frozen=True)
class NextRun:
    """An instance describes the next run that one test needs."""

    scope: Scope
    at_base: bool = False
    is_for_rate: bool = False


@dataclass(frozen=True)
class Result:
    run: Run
    # The failure is None if the test passed.
    failure: FoldedTest | None

    @property
    def is_alone(self) -> bool:
        return self.run.experiment.scope is Scope.ALONE

    @property
    def is_at_base(self) -> bool:
        return self.run.experiment.at_base


class TestResults:
    """An instance holds one test's results over all runs, oldest first."""

    __test__ = False

    def __init__(self, test: Test, evidence: Evidence) -> None:
        self.test, self._evidence, self._record = test, evidence, evidence.records.get(test)
        self._all = [result for run in evidence.runs for result in self._results_in(run)]
        self._at_change = [result for result in self._all if not result.is_at_base]
        self.in_order = [result for result in self._at_change if not result.is_alone]
        self.alone = [result for result in self._at_change if result.is_alone]

    def _results_in(self, run: Run) -> Iterator[Result]:
        test, results = self.test, run.results
        is_aimed_at = test in run.experiment.tests
        # A test that only shares a filter with the wanted ones has run without what it may need.
        if not is_aimed_at and (run.experiment.scope is Scope.ALONE or run.experiment.at_base):
            return
        if failure := results.failures.get(test):
            yield Result(run, failure)
        elif results.passed[test] >= self._occurrences:
            if test in results.retried and (is_aimed_at or test in self._evidence.new_tests):
                yield Result(run, results.retried[test])
            yield Result(run, None)

    @cached_property
    def _occurrences(self) -> int:
        """Count the configurations that share the test's name. One's pass does not clear another's failure."""
        attempts = self._record.finding.test.attempts if self._record and self._record.finding.test.is_collision else ()
        return len({attempt.occurrence for attempt in attempts}) or 1

    @cached_property
    def valid_results(self) -> list[Result]:
        """Return the results at the change and at the base, without runs alone if the test needs its original order."""
        return [result for result in self._all if not (result.is_alone and self.needs_order)]

    @cached_property
    def at_change(self) -> list[Result]:
        return [result for result in self.valid_results if not result.is_at_base]

    @cached_property
    def failures(self) -> list[FoldedTest]:
        return [result.failure for result in self.at_change if result.failure]

    @property
    def failure_ratio(self) -> str:
        """Say in words how often the test failed, as in "2 of 5 runs"."""
        return f"{len(self.failures):,} of {counted(len(self.at_change), 'run')}"

    @property
    def is_polluted(self) -> bool:
        """Say whether the test has passed alone, and has failed each of two or more runs in its original order."""
        return has_passed(self.alone) and len(self.in_order) > 1 and not has_passed(self.in_order)

    @property
    def scope(self) -> Scope:
        return Scope.IN_ORDER if self.needs_order else Scope.ALONE

    def runs_aimed_at(self, *, at_base: bool) -> list[Run]:
        runs = (run for run in self._evidence.runs if run.experiment.at_base == at_base)
        return [run for run in runs if self.test in run.experiment.tests]

    @cached_property
    def missed(self) -> list[Run]:
        """Return the reruns that were meant for the test, but skipped it or never reached it."""
        answered = {id(result.run) for result in self._at_change}
        return [run for run in self.runs_aimed_at(at_base=False) if id(run) not in answered]

    @cached_property
    def needs_order(self) -> bool:
        """Say whether the test must be rerun in its original order, because a run alone is not equivalent."""
        record = self._record
        return (
            self.fails_otherwise_alone
            or self._occurrences > 1
            or any(result.run.holds_order is False for result in self.in_order)
            or self._fails_only_in_order()
            or bool(record and _longest_streak(self.alone) >= record.reruns)
            # Where a test cannot run alone, a request to run it alone gives a run in order.
            or bool(record and _longest_streak(self.in_order) > record.reruns)
            or bool(record and record.is_known_flake and self._evidence.settings.rerun_known_flakes_in_order)
        )

    @cached_property
    def fails_otherwise_alone(self) -> bool:
        alone, in_order = (
            signatures_of(it.failure for it in some if it.failure) for some in (self.alone, self.in_order)
        )
        return bool(in_order and alone - in_order) or any(run.experiment.scope is Scope.ALONE for run in self.missed)

    def _fails_only_in_order(self) -> bool:
        """Say whether the test plainly fails only in order. Ignore its first failure, which caused the reruns."""
        runs = in_order = failures = 0
        later = list(dropwhile(lambda result: not result.failure, self._at_change))[1:]
        by_luck = _BY_LUCK_IF_FLAKY if self._record and self._record.is_flaky else _BY_LUCK
        for result in takewhile(lambda result: not (result.is_alone and result.failure), later):
            runs, in_order, failures = runs + 1, in_order + (not result.is_alone), failures + bool(result.failure)
            if math.comb(in_order, failures) < by_luck * math.comb(runs, failures):
                return True
        return False

    def tallies(self) -> Iterator[tuple[Tally, Tally]]:
        """Yield the tallies at the change and at the base after each result, from the first failure on.

        Flakes come in streaks, so a run that follows a failure does not count. Nor does the failure that drew attention
        to the test, unless the test was being watched already.
        """
        tallies, has_failed, is_first = [Tally(), Tally()], [False, False], True
        results = self.valid_results
        for result in results[1:] if has_passed(results[:1]) else results:
            side, fails = result.is_at_base, bool(result.failure)
            drew_attention = fails and is_first and not result.run.experiment.is_repeat
            if not has_failed[side] and not drew_attention:
                tallies[side] = tallies[side].plus(has_failed=fails)
            has_failed[side], is_first = fails, is_first and not fails
            if not is_first:
                yield tallies[False], tallies[True]


def failed_in_a_row(results: Sequence[Result]) -> int:
    """Count the consecutive failures at the end of the results."""
    return sum(1 for _ in takewhile(lambda result: result.failure, reversed(results)))


def has_passed(results: Sequence[Result]) -> bool:
    return any(not result.failure for result in results)


def _longest_streak(results: Sequence[Result]) -> int:
    return max(accumulate(results, lambda streak, result: (streak + 1) * bool(result.failure), initial=0))
