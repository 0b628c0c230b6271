"""Decide what the evidence shows, or what to run next. Anything not shown to be harmless fails the gate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from flakypipe.config import Settings
from flakypipe.experiments.runs import Experiment, Results, Run, Scope, Test
from flakypipe.gate.comparison import compare_failures, compare_rates
from flakypipe.gate.evidence import Evidence, NextRun, Record, TestResults, failed_in_a_row, has_passed
from flakypipe.gate.excuses import what_it_stopped, withheld
from flakypipe.gate.exit_proof import prove_exit
from flakypipe.gate.findings import Finding, Label, Triage

# Of many failures, a sample of this size is rerun first, so that a break shows soon.
_SAMPLE = 10
# Up to this many tests are measured one at a time, so that they cannot affect each other.
_FEW = 3
# A test that keeps failing in the same way alone needs only this many reruns in order.
_RERUNS_IN_ORDER = 2
# A report's name has room for three digits of attempts.
_MOST_RUNS = 900
_LEAST_SECONDS, _TIMES_THE_FIRST_RUN = 600, 15


def decide(evidence: Evidence) -> Experiment | Triage:
    """Return the next experiment, or the gate's answer if no more is to be run. Read no file and no clock."""
    tests = {test: TestResults(test, evidence) for test in evidence.records}
    answers = {test: _judge(tests[test], record, evidence) for test, record in evidence.records.items()}
    findings = {test: answer for test, answer in answers.items() if isinstance(answer, Finding)}
    next_runs = {test: answer for test, answer in answers.items() if isinstance(answer, NextRun)}
    problems = [problem for run in evidence.runs for problem in run.problems]

    if evidence.can_run and not problems and all(finding.is_excused for finding in findings.values()):
        next_step = _next_rerun(next_runs, tests, evidence) or prove_exit(findings, evidence) or _next_repeat(evidence)
        if isinstance(next_step, str):
            problems.append(next_step)
        elif next_step and seconds_left(evidence) > 0 and len(evidence.runs) < _MOST_RUNS:
            waived = [test for test, it in findings.items() if it.always_fails]
            return next_step if next_step.scope is Scope.WHOLE else replace(next_step, excused=waived)
        elif next_step and not next_step.is_repeat:
            problems.append("Reruns reached their limit before they showed enough. See rerun_max_seconds.")

    for test in next_runs:
        why = f"It failed {tests[test].failure_ratio}, and reruns ended before they showed why."
        findings[test] = replace(evidence.records[test].finding, label=Label.UNKNOWN, evidence=why, is_excused=False)
    runs = evidence.runs_at_change
    retried = {test for run in runs for test in run.results.retried} - findings.keys()
    count = len({test for run in runs for test in run.results.cases})
    return Triage(sorted(findings.values(), key=lambda finding: finding.rank), problems, (), count, len(retried))


def decide_without_reruns(
    settings: Settings, results: Results, records: Mapping[Test, Record], problems: Sequence[str] = (), doubt: str = ""
) -> Triage:
    answer = decide(Evidence(settings, [Run(Experiment(Scope.WHOLE), results, problems, doubt)], records))
    assert isinstance(answer, Triage)
    return answer


def seconds_left(evidence: Evidence) -> float:
    first, *reruns = evidence.runs
    allowed = evidence.settings.rerun_max_seconds or max(_LEAST_SECONDS, _TIMES_THE_FIRST_RUN * first.seconds)
    return allowed - sum(run.seconds for run in reruns)


def _judge(test: TestResults, record: Record, evidence: Evidence) -> Finding | NextRun | None:
    """Return the test's finding or the next run that it needs, or None if it does not fail as the command runs it."""
    finding, failure = record.finding, record.finding.test

    # Where nothing can be run, history must decide, and the reports must explain the exit code.
    stopped = what_it_stopped(failure) if failure.failure else None
    if not evidence.can_run:
        return withheld(finding, stopped or evidence.runs[0].doubt)
    if not test.failures:
        return None
    if finding.is_excused and finding.always_fails:
        return withheld(finding, stopped) if failure.failure else None
    if stopped or any(attempt.is_final for attempt in failure.attempts):
        why = stopped or "the runner was told that every run must pass"
        return Finding(failure, Label.UNKNOWN, f"It was not rerun: {why}.")

    # The test must pass in order, and must not be failing now.
    if len(test.missed) > record.reruns:
        return Finding(failure, Label.UNKNOWN, f"It failed {test.failure_ratio}. Its reruns did not run it.")
    if test.at_change[-1].failure or not has_passed(test.in_order):
        if not test.needs_order and (has_passed(test.in_order) or not has_passed(test.alone)):
            return NextRun(Scope.ALONE)
        if failed_in_a_row(test.in_order) <= _reruns_in_order(test, record, evidence):
            return NextRun(Scope.IN_ORDER)
        return compare_failures(test, record, evidence)

    # The test flakes. The change is at fault if the test is new, or if its rate is worse than it was.
    if test.test in evidence.new_tests and not record.is_flaky:
        return Finding(failure, Label.NEW, f"It is new or edited, and it flakes: it failed {test.failure_ratio}.")
    # Reruns for one flake bring out others, so measuring every known flake would never end.
    is_incidental = record.is_flaky and not test.at_change[0].failure
    if not evidence.is_only_prose and not is_incidental and (answer := compare_rates(test, record, evidence)):
        return answer
    if not any(failure.failure for failure in test.failures):
        return None
    holds_order = any(result.run.holds_order and not result.failure for result in test.in_order)
    how = "in its original order" if holds_order else "in the whole command"
    passed = f"failed {test.failure_ratio}, and passed {how}"
    if record.is_known_flake:
        before = f"It has flaked like this before{record.old_id and f', as {record.old_id}'}."
        return Finding(failure, Label.KNOWN_FLAKY, f"It {passed}. {before}", True)
    past = "This is not like its known flakes" if record.is_flaky else "It has no flake on record"
    return Finding(failure, Label.NEW_FLAKE, f"It is a new flake: it {passed}. {past}.", True)


def _reruns_in_order(test: TestResults, record: Record, evidence: Evidence) -> int:
    if any(earlier.failure and not later.failure for earlier, later in pairwise(test.in_order)):
        return evidence.settings.rerun_max_attempts  # The test has flaked, and flakes come in streaks.
    has_failed_alike = test.alone and not has_passed(test.alone) and not test.fails_otherwise_alone
    return min(record.reruns, _RERUNS_IN_ORDER) if has_failed_alike else record.reruns


def _next_rerun(
    next_runs: Mapping[Test, NextRun], tests: Mapping[Test, TestResults], evidence: Evidence
) -> Experiment | str | None:
    """Return the rerun that can show a break soonest, or a problem. Tests that need the same kind of run share it."""
    failed = [test for test, results in tests.items() if not has_passed(results.in_order[:1])]
    failed = [test for test in failed if evidence.records[test].finding.label is not Label.MUTED]
    sample = {failed[number * len(failed) // _SAMPLE] for number in range(_SAMPLE)} if failed else set()
    if any(test in next_runs and not has_passed(tests[test].alone + tests[test].in_order) for test in sample):
        next_runs = {test: run for test, run in next_runs.items() if test in sample}
    elif (count := sum(test in next_runs for test in failed)) > evidence.settings.rerun_max_tests:
        return f"{count:,} tests failed, which is more than rerun_max_tests."
    if not next_runs:
        return None
    first = min(next_runs.values(), key=lambda run: (run.is_for_rate, run.at_base, run.scope is not Scope.ALONE))
    sharing = [test for test, run in next_runs.items() if run == first]
    is_apart = first.is_for_rate and first.scope is Scope.ALONE and len(next_runs) <= _FEW
    return Experiment(first.scope, sharing[:1] if is_apart else sharing, at_base=first.at_base)


def _next_repeat(evidence: Evidence) -> Experiment | None:
    """Return the next repeat of tests that passed, if one is due and fits the time. A new flake may well pass once."""
    settings, repeats = evidence.settings, [run for run in evidence.runs if run.experiment.is_repeat]
    tests = [TestResults(test, evidence) for test in evidence.repeats]
    due = [test for test in tests if not test.failures and len(test.at_change) <= settings.new_test_runs]
    if not due or len(repeats) >= 2 * settings.new_test_runs:
        return None
    first = evidence.runs[0]
    # The part of the first run that no test's duration accounts for is taken to be the runner's start-up time.
    others = first.results.cases.keys() - {test.test for test in due}
    estimate = first.seconds - evidence.can_run_alone * sum(first.results.cases[it].duration_s or 0 for it in others)
    alone = [test.test for test in due if not test.needs_order]
    seconds = first.seconds if not alone else repeats[-1].seconds if repeats else estimate
    if sum(run.seconds for run in repeats) + max(seconds, 0) >= min(settings.new_test_seconds, seconds_left(evidence)):
        return None
    return Experiment(Scope.ALONE if alone else Scope.IN_ORDER, alone or [test.test for test in due], is_repeat=True)
