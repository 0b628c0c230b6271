"""Find the fewest other tests that change a test's outcome."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from flakypipe.diagnosis.trials import Trial, Trials
from flakypipe.runners.runner import Conditions

# Order must explain the outcomes this many times better than chance does.
_ODDS = 300
# A runner that cannot order tests takes their names on the command line, which limits their number.
_MOST_NAMED = 200


class ByChance(Exception):
    """The same tests gave two outcomes, so order does not decide them."""


class OrderSearch:
    """A search narrows down the other tests that change a test's outcome.

    `wanted` is True if those tests make it fail. `alone` holds the test's attempts without them.
    """

    def __init__(self, trials: Trials, alone: Sequence[bool], weights: Mapping[str, float], *, wanted: bool) -> None:
        self._trials, self._alone, self._weights, self._wanted = trials, alone, weights, wanted
        self._outcomes, self._seen, self._searches = list[bool](), dict[Conditions, bool](), 0
        # This is the latest trial that gave the wanted outcome.
        self.best: Trial | None = None

    def shows(self, conditions: Conditions) -> bool:
        trial = self._trials.run(conditions)
        self._outcomes += trial.attempts[:1]
        if is_shown := list(trial.attempts[:1]) == [self._wanted]:
            self.best = trial
        if self._seen.setdefault(conditions, is_shown) != is_shown:
            raise ByChance
        return is_shown

    def narrow(self, conditions: Conditions, suspects: Sequence[str]) -> bool:
        """Narrow down suspects that together give the outcome. Say whether `best` holds the fewest that surely do."""

        def shows(tests: Sequence[str]) -> bool:
            return self.shows(replace(conditions, others=tuple(tests)))

        left, shown = list(suspects), None
        self._outcomes, self._searches = [*self._alone, self._wanted], self._searches + 1
        # The cause is usually one test, so if one part does not give the outcome, the rest is assumed to.
        while len(left) > 1:
            part = self._likelier_half(left)
            left, shown = (part, part) if shows(part) else (_without(left, part), shown)
        if left != shown and not shows(left):
            if shown is None and not shows(suspects):
                return False
            left = self._minimise(conditions, shown or list(suspects))
        while self._odds_against_chance(self._searches * math.comb(len(suspects), len(left))) < _ODDS:
            if not shows(left) or shows(()):
                raise ByChance
        return True

    def _likelier_half(self, tests: list[str]) -> list[str]:
        """Return the likelier half by weight. Later tests win ties, since a clean-up hides only earlier polluters."""
        ranked = sorted(tests, key=lambda test: self._weights.get(test, 1))[::-1]
        sums = list(accumulate(self._weights.get(test, 1) for test in ranked))
        size = 1 + min(range(len(tests) - 1), key=lambda at: abs(sums[at] - sums[-1] / 2))
        return _without(tests, ranked[size if self._trials.runner.can_order else min(size, _MOST_NAMED) :])

    def _minimise(self, conditions: Conditions, tests: list[str]) -> list[str]:
        """Return the fewest tests found when the outcome needs several, by dropping ever smaller parts of the list."""
        for _ in range(3):
            self.shows(replace(conditions, others=tuple(tests)))
        size = len(tests)
        while size > 1:
            size = math.ceil(size / 2)
            for part in [tests[at : at + size] for at in range(0, len(tests), size)]:
                if (rest := _without(tests, part)) and self.shows(replace(conditions, others=tuple(rest))):
                    tests = rest
        return tests

    def _odds_against_chance(self, choices: int) -> float:
        """Return the odds of order against chance. Order predicts each outcome, and chance only how many fail."""
        count = len(self._outcomes)
        return math.exp(min(math.log((count + 1) * math.comb(count, sum(self._outcomes))) - math.log(choices), 99))


def _without(tests: Sequence[str], dropped: Sequence[str]) -> list[str]:
    gone = set(dropped)
    return [test for test in tests if test not in gone]
