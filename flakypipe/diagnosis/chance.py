"""Find what controls a test that fails at random."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from flakypipe.diagnosis.trials import Trial, Trials
from flakypipe.runners.runner import Conditions

# At any hour, at least one of these time zones has a different date from UTC.
TIME_ZONES = ("UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kolkata")
_FEWEST_RUNS, _MOST_RUNS, _RUNS_UNDER_LOAD = 8, 30, 5
# A factor controls a test if the test fails this many times in a row with one value, and passes as often with another.
_IN_A_ROW = 5


def varied(trials: Trials, conditions: Conditions, turn: int) -> Conditions:
    """Give each run, and each repeat within it, its own seeds. Keep a hash seed that the user has fixed."""
    hash_seed = trials.pinned.hash_seed if os.environ.get("PYTHONHASHSEED", "").isdecimal() else 2 + turn
    return replace(conditions, hash_seed=hash_seed, random_seed=2 + turn * conditions.repeats, seed_step=1)


class FactorSearch:
    """A search varies seeds, time zone and load, to find the factor that decides whether a test fails."""

    def __init__(self, trials: Trials) -> None:
        self._trials, self.seen = trials, list[Trial]()
        self.factor: str | None = None
        # The test fails under these conditions, and does so every time if a factor was found.
        self.failing: Conditions | None = None
        # This is the test's first message in any trial, also in another time zone or under load.
        self.message = ""

    @property
    def attempts(self) -> list[bool]:
        return [failed for trial in self.seen for failed in trial.attempts]

    def explore(self, start: Conditions, known: Sequence[bool]) -> None:
        """Look for the factor. `known` holds the test's attempts under `start`."""
        trials, fails = self._trials, any(known)
        for turn in count():
            is_mixed = len({*known, *self.attempts}) > 1
            if turn >= (_FEWEST_RUNS if is_mixed or fails else _MOST_RUNS):
                break
            self.seen.append(trial := self._run(varied(trials, start, turn)))
            self.failing = self.failing or (start if trial.fails else None)
        examples = {fails: replace(start, repeats=1)} | dict(self._attempts_with_seeds())
        if len(examples) > 1 and len(set(known)) == 1 and trials.runner.can_order:
            for factor in ("hash_seed", "random_seed"):
                changed = replace(examples[False], **{factor: getattr(examples[True], factor)})
                if changed != examples[False] and self._controls(factor, changed, examples[False]):
                    return
        elsewhere = (replace(start, repeats=1, time_zone=zone) for zone in TIME_ZONES if not is_mixed)
        for there in elsewhere:
            if self._run(there).fails != fails:
                here = replace(there, time_zone=None)
                if self._controls("time_zone", *((here, there) if fails else (there, here))):
                    return
        self._try_load(start)

    def _run(self, conditions: Conditions) -> Trial:
        trial = self._trials.run(conditions)
        self.message = self.message or trial.message
        return trial

    def _attempts_with_seeds(self) -> Iterator[tuple[bool, Conditions]]:
        for trial in self.seen:
            for number, failed in enumerate(trial.attempts):
                seed = (trial.conditions.random_seed or 0) + number
                yield failed, replace(trial.conditions, repeats=1, random_seed=seed, seed_step=0)

    def _controls(self, factor: str, failing: Conditions, passing: Conditions) -> bool:
        if all(self._run(failing).fails and not self._run(passing).fails for _ in range(_IN_A_ROW)):
            self.factor, self.failing = factor, failing
        return self.factor is not None

    def _try_load(self, start: Conditions) -> None:
        """Take load as the factor if a test that seldom fails does so much more often under load."""
        loaded, rate = replace(start, is_under_load=True), sum(self.attempts) / max(len(self.attempts), 1)
        attempts: list[bool] = []
        for turn in range(_RUNS_UNDER_LOAD if rate < 0.25 else 0):
            attempts += self._run(varied(self._trials, loaded, turn)).attempts
        if sum(attempts) >= 3 and sum(attempts) > len(attempts) * (0.25 + 2 * rate if rate else 0):
            self.factor, self.failing = "load", loaded
