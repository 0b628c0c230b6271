"""Weigh whether a test fails at its old rate, or at a plainly worse one."""

import math
from functools import lru_cache
from typing import NamedTuple

# A worse rate has eight times the odds of the old one, and is at least `_LEAST_WORSE_RATE`.
_LEAST_WORSE_RATE, _WORSE_ODDS = 0.3, 8
# This is the chance that history says nothing of the rate on this machine today. It applies only if the base can run.
_SURPRISE = 0.1
_OLD_RATES = [((step + 0.5) / 40) ** 2 * 0.7 for step in range(40)]
# The rates lie closer together near 0, so each stands for a width that grows with its square root.
_WIDTHS = [math.sqrt(rate) for rate in _OLD_RATES]


class Tally(NamedTuple):
    failures: float = 0
    passes: float = 0

    def likelihood(self, rate: float) -> float:
        return float(rate**self.failures * (1 - rate) ** self.passes)

    def plus(self, *, has_failed: bool) -> "Tally":
        return Tally(self.failures + has_failed, self.passes + (not has_failed))


@lru_cache(maxsize=10_000)
def odds_of_worse(history: Tally, at_change: Tally, at_base: Tally | None) -> float:
    """Return the Bayes factor of a worse rate against the old one. `at_base` is None where the base cannot be run."""
    known = [width * history.likelihood(rate) for rate, width in zip(_OLD_RATES, _WIDTHS, strict=True)]
    surprise = _SURPRISE * (at_base is not None) * sum(known) / sum(_WIDTHS)
    same = worse = 0.0
    for rate, width, weight in zip(_OLD_RATES, _WIDTHS, known, strict=True):
        belief = (weight + surprise * width) * (1 if at_base is None else at_base.likelihood(rate))
        same += belief * at_change.likelihood(rate)
        worse += belief * at_change.likelihood(_worse(rate))
    return worse / same


def _worse(rate: float) -> float:
    return max(_LEAST_WORSE_RATE, _WORSE_ODDS * rate / (1 - rate + _WORSE_ODDS * rate))
