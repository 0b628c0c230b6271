"""Verify that a change removes a flake, which must show at the base and then stay away under the same conditions."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count

from flakypipe.core.diagnoses import Kind
from flakypipe.core.text import counted
from flakypipe.diagnosis.chance import TIME_ZONES, varied
from flakypipe.diagnosis.diagnose import Diagnoser, Diagnosis, Hints
from flakypipe.diagnosis.trials import OutOfTime, Trial, Trials
from flakypipe.runners.runner import Conditions

# This limit is half of the promised 1%, since the number of runs at the base depends on their results.
MOST_CHANCE = 0.005
_FAILURES_AT_BASE, _MOST_RUNS_AT_BASE = 6, 300


@dataclass
class Verification:
    is_fixed: bool = False
    # This is the chance that the failures would all fall at the base if nothing had changed.
    chance_if_unfixed: float = 1.0
    summary: str = "The time ran out before the runs showed enough."
    diagnosis: Diagnosis | None = None
    is_complete: bool = False


def provoke(trials: Trials, diagnosis: Diagnosis, turn: int) -> Trial:
    """Run under the conditions that showed the failure. Seeds vary, since any edit can move the ones that fail."""
    conditions = diagnosis.conditions
    if conditions.keeps_files:
        trials.run(replace(conditions, keeps_files=False))
    elif diagnosis.kind == Kind.RANDOM:
        conditions = varied(trials, replace(conditions, repeats=trials.repeats), 100 + turn)
    return trials.run(conditions)


def chance_if_unfixed(failures: int, runs: int, passes: int) -> float:
    """Return the p-value of Fisher's exact test, which allows for how little a few runs show of the base's rate."""
    return math.comb(runs, failures) / math.comb(runs + passes, failures)


def verify(trials: Trials, base: str, hints: Hints) -> Verification:
    verification = Verification()
    with suppress(OutOfTime):
        verification.diagnosis = diagnosis = Diagnoser(trials, hints).diagnose(trials.start(base))
        if diagnosis.is_complete:
            verification.summary, verification.is_complete = _compare(trials, diagnosis, verification), True
    return verification


def _compare(trials: Trials, diagnosis: Diagnosis, verification: Verification) -> str:
    failures = runs = 0
    while diagnosis.kind != Kind.NOT_REPRODUCED and failures < _FAILURES_AT_BASE and runs < _MOST_RUNS_AT_BASE:
        failures, runs = failures + provoke(trials, diagnosis, runs).fails, runs + 1
    if failures < _FAILURES_AT_BASE:
        return "The failure could not be reproduced at the base, so nothing can show that it is gone."

    before, whole = f"It failed {failures:,} of {counted(runs, 'run')} at the base", trials.start()
    for trial in chain([whole], map(trials.run, _extra_conditions(trials, diagnosis, whole))):
        if why := _why_not_fixed(trial):
            return f"{before}, and {why}."
    for passes in count(1):
        if why := _why_not_fixed(provoke(trials, diagnosis, runs + passes)):
            return f"{before}, and {why}."
        verification.chance_if_unfixed = chance_if_unfixed(failures, runs, passes)
        if verification.chance_if_unfixed <= MOST_CHANCE:
            break
    verification.is_fixed = True
    return f"{before}, and passed {passes:,} in a row here under the same conditions."


def _why_not_fixed(trial: Trial) -> str:
    return "it still fails here" if trial.fails else "" if trial.attempts else "it does not run here"


def _extra_conditions(trials: Trials, diagnosis: Diagnosis, whole: Trial) -> Iterator[Conditions]:
    """Yield more conditions to try, since a change may move a flake to another time zone or rename its polluter."""
    conditions = diagnosis.conditions
    if diagnosis.factor:
        yield conditions
    if diagnosis.factor == "time_zone":
        yield from (replace(conditions, time_zone=zone) for zone in TIME_ZONES)
    present = [case.test_id for case in whole.run.results.cases.values() if case.test_id != trials.test_id]
    if diagnosis.kind == Kind.POLLUTED and not set(diagnosis.tests) <= set(present):
        yield from (replace(conditions, others=tuple(order)) for order in (present, present[::-1]))
