"""`decide` against tests that are only chance, with no process started."""

from collections import Counter
from dataclasses import replace

from flakypipe.config import Settings
from flakypipe.core.outcomes import Outcome
from flakypipe.experiments.runs import Experiment, Results, Run, Scope
from flakypipe.gate.decide import decide
from flakypipe.gate.evidence import Evidence, Record
from flakypipe.gate.findings import Finding, Label
from flakypipe.gate.history import reruns_needed, runs_in_history
from flakypipe.readers.reports import Case, Report

TEST = ("shop::test_pays", "")
SETTINGS = Settings()
FAILED, PASSED = (
    Results.of([Report("unit.xml", "pytest", [case])], "", SETTINGS)
    for case in (Case(TEST[0], Outcome.FAILED, message="boom"), Case(TEST[0], Outcome.PASSED))
)


def luck(chance, rate, persistence=None):
    """Yields whether each execution in a row fails. `persistence` is the chance that a failure is followed by one."""
    persistence = rate if persistence is None else persistence
    onset, fails = rate * (1 - persistence) / (1 - rate) if rate < 1 else 1, chance.random() < rate
    while True:
        yield fails
        fails = chance.random() < (persistence if fails else onset)


def gate(fails, *, flake_rate=None, is_reached=False, can_run_alone=True):
    """Returns the answer, and how many runs of each scope it took. `fails` says of an experiment whether the test does.

    `flake_rate` is what the tables say, and None stands for no tables.
    """
    row = {} if flake_rate is None else {"flake_rate": flake_rate, "flakes": 100 * flake_rate}
    is_known = bool(flake_rate)
    runs, records, step = [], {}, Experiment(Scope.WHOLE)
    evidence = Evidence(SETTINGS, runs, records, can_run=True, repeats=[TEST] * is_reached, can_run_alone=can_run_alone)
    while isinstance(step, Experiment):
        step = step if can_run_alone else replace(step, scope=Scope.WHOLE)
        runs.append(Run(step, results := FAILED if fails(step) else PASSED))
        if results.failures and not records:
            finding = Finding(results.failures[TEST], Label.UNKNOWN, "")
            reruns = reruns_needed(row, SETTINGS, is_known_flake=is_known)
            records[TEST] = Record(finding, "", is_known, is_known, "", reruns, runs_in_history(row))
        step = decide(evidence)
    return step, Counter(run.experiment.scope for run in runs[1:])


def with_rates(chance, before, after, persistence=None, *, shows=True):
    """For `gate`: the test fails at one rate at the base, and at another at the change."""
    sides = {True: luck(chance, before, persistence if before else 0), False: luck(chance, after, persistence)}
    first = [True] * shows
    while shows and not next(sides[False]):
        pass
    return lambda experiment: first.pop() if first else next(sides[experiment.at_base])
