"""Prove that excused failures hid no other error, and kept no test from running."""

from collections.abc import Mapping, Sequence

from flakypipe.experiments.runs import Experiment, Run, Scope, Test
from flakypipe.gate.evidence import Evidence
from flakypipe.gate.findings import Finding
from flakypipe.gate.messages import mentions

_MOST_WHOLE_RUNS = 20


def prove_exit(findings: Mapping[Test, Finding], evidence: Evidence) -> Experiment | str | None:
    """Return the next experiment or a problem, or None once a whole run ran each test with only excused failures."""
    runs = evidence.runs_at_change
    whole = [run for run in runs if run.experiment.scope is Scope.WHOLE]
    # A partial run ended with an error after these tests passed. Only a whole run in which they pass can clear them.
    parts = (run for run in runs if run.doubt and run.experiment.scope is not Scope.WHOLE)
    suspects = {test for run in parts for test in findings if run.results.passed[test]}
    for run in whole:
        if not run.doubt and all(run.results.has_passed(test) for test in suspects):
            return _check_skipped(run, runs, findings, evidence)
    last = whole[-1]
    always_failing = {test for test, finding in findings.items() if finding.always_fails}
    if last.doubt and last.is_final and last.results.failures and always_failing >= {*last.results.failures}:
        return f"{last.doubt}."
    is_same_again = len(whole) > 2 and not last.results.failures and not whole[-2].results.failures
    if is_same_again or sum(not run.experiment.tests for run in whole) > _MOST_WHOLE_RUNS:
        return f"{last.doubt or 'A rerun ended with an error'}. No run of the whole command ruled that out."
    return Experiment(Scope.WHOLE, excused=[test for test in findings if test not in suspects])


def _check_skipped(
    proof: Run, runs: Sequence[Run], findings: Mapping[Test, Finding], evidence: Evidence
) -> Experiment | str | None:
    """Check that no failure caused a skip: a skipped test must run, or be skipped although the failed test passes."""
    excused = [test for test in findings if test in proof.results.failures or test in proof.experiment.excused]
    flakes = [test for test in excused if not findings[test].always_fails]
    never_ran = [
        test
        for test in (proof.results.skipped if excused else ())
        if test not in proof.marked_skips and test not in evidence.may_be_skipped
        if not any(run.results.has_run(test) for run in runs)
    ]
    in_order = [run for run in runs if run.experiment.scope is not Scope.ALONE]
    for flake in flakes:
        passing = [run.results.cases for run in in_order if run.results.has_passed(flake)]
        if waiting := [test for test in never_ran if not any(test in cases for cases in passing)]:
            if sum(waiting[0] in run.experiment.tests for run in runs) > evidence.records[flake].reruns:
                return f"{waiting[0][0]} was skipped, and no run showed whether that was because {flake[0]} failed."
            return Experiment(Scope.IN_ORDER, [*waiting, flake])
    if not (always_failing := [test for test in excused if test not in flakes]):
        return None
    if untried := [test for test in never_ran if not any(test in run.experiment.tests for run in runs[1:])]:
        return Experiment(Scope.ALONE, untried)
    for test, cause in ((test, cause) for test in never_ran for cause in always_failing):
        if mentions(proof.results.cases[test].message, cause[0]):
            return f"{test[0]} did not run, because {cause[0]} failed. Fix that, or mute both."
    return None
