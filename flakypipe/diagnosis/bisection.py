"""Find the commit that made a test fail, steadily or now and then.

One pass proves little, so each culprit and rate has a probability, and each run is at the most informative commit.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np

from flakypipe.core.arrow import Floats
from flakypipe.core.diagnoses import Kind
from flakypipe.diagnosis.diagnose import Diagnoser, Hints
from flakypipe.diagnosis.trials import OutOfTime, Trial, Trials
from flakypipe.diagnosis.verify import provoke

SURE = 0.99
_RATES = np.array([0.03, 0.06, 0.1, 0.2, 0.35, 0.5, 0.75, 0.9, 0.995])
# Before the culprit, a test may still fail once in a while for another reason.
_RATE_BEFORE = 0.002
_TRUST_IN_SUSPECTS, _MOST_RUNS = 0.7, 2000


class Beliefs:
    """Beliefs give each culprit and rate a probability. Position 0 means that the good commit failed already."""

    def __init__(self, prior: Floats) -> None:
        self._joint = np.outer(prior, np.ones(len(_RATES)))
        self._joint /= self._joint.sum()
        self.can_run = np.ones(len(prior), bool)

    @property
    def blame(self) -> Floats:
        return np.asarray(self._joint.sum(axis=1))

    def observe(self, position: int, *, fails: bool) -> None:
        chance = np.where(np.arange(len(self._joint))[:, None] <= position, _RATES, _RATE_BEFORE)
        self._joint *= chance if fails else 1 - chance
        self._joint /= self._joint.sum()

    def next_position(self) -> int | None:
        """Return the most informative position to run, or None once the culprit is known as well as it can be."""
        # Commits that cannot be run share their blame with the next commit that can, since no run tells them apart.
        if np.bincount(np.cumsum(self.can_run) - self.can_run, self.blame).max() >= SURE:
            return None
        blame = self.blame
        p_fails = self._joint @ _RATES / blame.clip(1e-300)
        later = 1 - np.cumsum(blame)
        uncertainty = _entropy(np.cumsum(blame * p_fails) + later * _RATE_BEFORE)
        gain = uncertainty - np.cumsum(blame * _entropy(p_fails)) - later * _entropy(np.array(_RATE_BEFORE))
        return int(np.where(self.can_run, gain, -1).argmax())

    def search(self, fails_at: Callable[[int], bool | None]) -> None:
        """Run the test until the culprit is known. `fails_at` returns None for a commit that gives no answer."""
        for _ in range(_MOST_RUNS):
            if (position := self.next_position()) is None:
                return
            if (fails := fails_at(position)) is None:
                self.can_run[position] = False
            else:
                self.observe(position, fails=fails)


def _entropy(chance: Floats) -> Floats:
    chance = chance.clip(1e-12, 1 - 1e-12)
    return np.asarray(-chance * np.log(chance) - (1 - chance) * np.log1p(-chance))


@dataclass(frozen=True)
class Bisection:
    culprit: str | None
    # The likeliest suspect comes first.
    suspects: Sequence[tuple[str, float]]
    summary: str
    is_complete: bool


def bisect(trials: Trials, commits: Sequence[str], suspected: Mapping[str, float], hints: Hints) -> Bisection:
    """Find the culprit in `commits`, which go from good to bad. `suspected` is the blame that the tables give them."""
    known = np.array([suspected.get(commit, 0.0) for commit in commits])
    beliefs = Beliefs((1 - _TRUST_IN_SUSPECTS) / len(commits) + _TRUST_IN_SUSPECTS * known / (known.sum() or 1))
    is_complete, turns = False, count()
    with suppress(OutOfTime):
        diagnosis = Diagnoser(trials, hints).diagnose(trials.start(commits[-1]))
        if diagnosis.kind == Kind.NOT_REPRODUCED:
            why = "The test did not fail at the bad commit, so there is nothing to look for."
            return Bisection(None, [], why, diagnosis.is_complete)

        def fails_at(position: int) -> bool | None:
            trials.commit = commits[position]
            trial = provoke(trials, diagnosis, next(turns))
            return None if trial.does_not_build or _fails_otherwise(trial, diagnosis.message) else trial.fails

        # The failure rate is learned best at the bad commit, where the test is known to fail.
        for _ in range(2):
            beliefs.observe(len(commits) - 1, fails=bool(fails_at(len(commits) - 1)))
        beliefs.search(fails_at)
        is_complete = True
    return _conclusion(commits, beliefs.blame, is_complete=is_complete)


def _fails_otherwise(trial: Trial, message: str) -> bool:
    """Say whether the trial failed with another class of error. Such a break hides whether the one sought is there."""
    classes = {text.partition(":")[0] for text in (trial.message, message) if text}
    return trial.fails and len(classes) > 1 and any(name.endswith(("Error", "Exception")) for name in classes)


def _conclusion(commits: Sequence[str], blame: Floats, *, is_complete: bool) -> Bisection:
    positions = [at for at in np.argsort(-blame, kind="stable").tolist() if at and blame[at] >= blame[1:].max() / 1000]
    suspects = [(commits[at], round(float(blame[at]), 4)) for at in positions]
    if blame[0] >= 0.5:
        return Bisection(None, suspects, "The test fails at the good commit too. Give an older one.", is_complete)
    if suspects[0][1] >= (SURE if is_complete else 0.9):
        return Bisection(suspects[0][0], suspects, f"Commit {suspects[0][0]} made the test fail.", is_complete)
    why = "Commits that cannot be tested hide the culprit" if is_complete else "The time ran out"
    return Bisection(None, suspects, f"{why}. The likeliest is {suspects[0][0]}.", is_complete)
