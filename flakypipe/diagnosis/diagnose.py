"""Find why a test is flaky. `Diagnoser.diagnose` reads from top to bottom, and docs/fix-a-flake.md follows it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from flakypipe.core.diagnoses import Kind
from flakypipe.core.identity import split_id
from flakypipe.diagnosis.chance import FactorSearch
from flakypipe.diagnosis.order import ByChance, OrderSearch
from flakypipe.diagnosis.trials import OutOfTime, Trial, Trials
from flakypipe.errors import InputError
from flakypipe.runners.runner import Conditions

# A test is this many times likelier to be the polluter if it leaves something changed, or is in the flaky test's group.
_IF_IT_LEAKS, _IF_IN_GROUP = 10, 2
_SHUFFLES, _LEAKERS_TRIED, _CONFIRMATIONS = 6, 10, 4


@dataclass(frozen=True)
class Hints:
    """Hints hold what the tables and uploads know about a test. They save runs, and decide nothing."""

    # These tests ran before the flaky test in a CI run in which it failed.
    failing_order: Sequence[str] = ()
    weights: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Diagnosis:
    kind: Kind = Kind.NOT_REPRODUCED
    # The test fails under these conditions.
    conditions: Conditions = field(default_factory=Conditions)
    tests: Sequence[str] = ()
    factor: str | None = None
    # Each entry is True if that attempt failed. The failure rate is measured from these attempts.
    attempts: Sequence[bool] = ()
    leaks: Sequence[str] = ()
    message: str = ""
    is_complete: bool = True


class Diagnoser:
    def __init__(self, trials: Trials, hints: Hints) -> None:
        self._trials, self._hints, self._factors = trials, hints, FactorSearch(trials)
        self._so_far, self._search = Diagnosis(), OrderSearch(trials, (), {}, wanted=True)

    def diagnose(self, whole: Trial) -> Diagnosis:
        """Return the diagnosis, which is incomplete if the time runs out. `whole` is the run of the whole command."""
        if not whole.attempts:
            raise InputError("The test was skipped or did not build, so there is nothing to diagnose.")
        with suppress(OutOfTime):
            return self._diagnose(whole)
        # The time ran out, but the search may have found a set of tests that changes the outcome.
        if (best := self._search.best) and best.conditions.others:
            return replace(self._of_order(best), is_complete=False)
        attempts = [*self._so_far.attempts, *self._factors.attempts] or whole.attempts
        kind = Kind.BROKEN if all(attempts) else Kind.RANDOM if any(attempts) else Kind.NOT_REPRODUCED
        return replace(self._so_far, kind=kind, attempts=attempts, is_complete=False)

    def _diagnose(self, whole: Trial) -> Diagnosis:
        trials = self._trials
        alone = trials.run(replace(trials.pinned, repeats=trials.repeats))
        attempts, start = list(alone.attempts), alone.conditions
        for _ in range(0 if trials.runner.can_repeat else _CONFIRMATIONS - 1):
            attempts += trials.run(start).attempts
        self._so_far = Diagnosis(attempts=attempts, message=alone.message or whole.message)
        if list(alone.attempts[:2]) == [False, True] and all(alone.attempts[1:]):
            # Another test may pollute this test as it pollutes itself, and only that would fail a run without repeats.
            if trials.runner.can_run_alone and (found := self._by_order(whole, attempts)):
                return found
            if self._fails_second_time(twice := replace(start, repeats=2)):
                return replace(self._so_far, kind=Kind.NOT_REPEATABLE, conditions=twice)

        # A test's first attempt may set up its later ones. If its outcome varies otherwise, order is not the cause.
        fails = alone.fails_at_once
        is_steady = len(set(attempts[fails and trials.runner.can_repeat :])) <= 1
        if is_steady and trials.runner.can_run_alone and (found := self._by_order(whole, attempts)):
            return found
        if not any(attempts) and (found := self._in_one_folder()):
            return found

        if fails and is_steady:
            start, attempts = replace(start, repeats=1), attempts[:1]
        self._factors.explore(start, attempts)
        factors, attempts = self._factors, [*attempts, *self._factors.attempts]
        message = factors.message or self._so_far.message
        found = Diagnosis(Kind.RANDOM, factors.failing or start, (), factors.factor, attempts, (), message)
        if factors.factor or len(set(attempts)) > 1:
            return found
        if all(attempts):
            return replace(found, kind=Kind.BROKEN if whole.fails else Kind.RANDOM)
        if whole.fails:
            again = (trials.run(whole.conditions).fails for _ in range(_CONFIRMATIONS))
            return replace(found, conditions=whole.conditions, attempts=[True, *again])
        return replace(found, kind=Kind.NOT_REPRODUCED)

    def _fails_second_time(self, twice: Conditions) -> bool:
        return all(list(self._trials.run(twice).attempts) == [False, True] for _ in range(_CONFIRMATIONS))

    def _in_one_folder(self) -> Diagnosis | None:
        trials = self._trials
        again, message = replace(trials.pinned, keeps_files=True), ""
        for _ in range(_CONFIRMATIONS + 1):
            if trials.run(trials.pinned).fails or not (second := trials.run(again)).fails:
                return None
            message = second.message
        return Diagnosis(Kind.NOT_REPEATABLE, again, attempts=[True], message=message)

    def _by_order(self, whole: Trial, alone: Sequence[bool]) -> Diagnosis | None:
        trials, leaks = self._trials, whole.run.observed.leaks
        group, weights = split_id(trials.test_id)[0], dict[str, float]()
        for test in trials.cases:
            weights[test] = _IF_IT_LEAKS if leaks.get(test) else 1
            weights[test] *= _IF_IN_GROUP if split_id(test)[0] == group else 1
            weights[test] *= self._hints.weights.get(test, 1)
        wanted = not any(alone[:1])
        self._search = search = OrderSearch(trials, alone, weights, wanted=wanted)
        is_shown = whole.fails_at_once == wanted
        with suppress(ByChance):
            for conditions, suspects in self._orders(whole, weights, is_shown=is_shown):
                is_found = suspects and (is_shown or search.shows(conditions)) and search.narrow(conditions, suspects)
                if is_found and search.best:
                    return self._of_order(search.best)
                search.best, is_shown = None, False
        search.best = None
        return None

    def _orders(
        self, whole: Trial, weights: Mapping[str, float], *, is_shown: bool
    ) -> Iterator[tuple[Conditions, Sequence[str]]]:
        """Yield the orders to try, each with its suspects. The whole run's order is first if it changed the outcome."""
        trials, observed = self._trials, whole.run.observed
        reported = [case.test_id for case in whole.run.results.cases.values()]
        ran = [test for order in observed.orders for test in order] or reported
        others = [test for test in dict.fromkeys(ran) if test != trials.test_id and test in trials.cases]
        if not trials.runner.can_order:
            shuffles = range(1, _SHUFFLES + 1) if trials.runner.can_shuffle else ()
            yield from ((replace(whole.conditions, shuffle=seed), others) for seed in [*[None] * is_shown, *shuffles])
            return
        own = next(order for order in observed.orders if trials.test_id in order)
        before = [test for test in own[: own.index(trials.test_id)] if test in trials.cases]
        known = [test for test in self._hints.failing_order if test != trials.test_id and test in trials.cases]
        # Among all the other tests, one that cleans up may hide the polluter. A reversed order or a pair avoids that.
        leakers = sorted((test for test in others if observed.leaks.get(test)), key=lambda test: -weights[test])
        orders = [*[before] * is_shown, known, others, others[::-1], *([test] for test in leakers[:_LEAKERS_TRIED])]
        for order in dict.fromkeys(map(tuple, orders)):
            yield replace(trials.pinned, others=order), order

    def _of_order(self, trial: Trial) -> Diagnosis:
        tests = trial.conditions.others or ()
        leaks = [leak for test in tests for leak in trial.run.observed.leaks.get(test, ())]
        if trial.fails:
            return Diagnosis(Kind.POLLUTED, trial.conditions, tests, None, [True], leaks, trial.message)
        alone = replace(trial.conditions, others=())
        return Diagnosis(Kind.NEEDS_OTHER, alone, tests, None, [True], leaks, self._so_far.message)
