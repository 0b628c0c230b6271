"""What the evidence shows, or which experiment comes next. Whatever is not shown to be harmless fails the gate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from flakypipe.core.signatures import hint
from flakypipe.core.text import counted
from flakypipe.experiments.runs import Experiment, Run, Scope, Test
from flakypipe.gate.evidence import Evidence, Record, TestResults, failed_in_a_row, has_passed
from flakypipe.gate.excuses import what_it_stopped, withheld
from flakypipe.gate.findings import Finding, Label, Triage
from flakypipe.gate.messages import are_among, mentions, messages_of, signatures_of
from flakypipe.gate.rates import odds_of_worse

_SAMPLE = 10
# Up to so many tests are measured one at a time, so that they cannot affect each other.
_FEW = 3
# For a test that has failed the same way alone, time after time.
_RERUNS_IN_ORDER = 2
# The odds of a worse rate that settle it, in terms of `rerun_flake_risk`: 1 to 50, 1 to 10, and 500 to 1.
_CLEARS, _KNOWN_CLEARS, _BLOCKS = 2, 10, 5
_MOST_MEASURED, _MOST_WHOLE_RUNS = 100, 20
# A report's name can count three digits of attempts.
_MOST_RUNS = 900
_LEAST_SECONDS, _TIMES_THE_FIRST_RUN = 600, 15
# A checkout lacks what earlier steps built, so it can fail like this for a reason of its own.
_MISSING = re.compile(r"No such file|FileNotFound|ENOENT|No module named|Cannot find module", re.IGNORECASE)


@dataclass(frozen=True)
class Ask:
    """A run that one test needs."""

    scope: Scope
    at_base: bool = False
    is_for_rate: bool = False


def decide(evidence: Evidence) -> Experiment | Triage:
    """It reads no file and no clock."""
    tests = {test: TestResults(test, evidence) for test in evidence.records}
    answers = {test: _judge(tests[test], record, evidence) for test, record in evidence.records.items()}
    findings = {test: answer for test, answer in answers.items() if isinstance(answer, Finding)}
    asks = {test: answer for test, answer in answers.items() if isinstance(answer, Ask)}
    problems = [problem for run in evidence.runs for problem in run.problems]

    if evidence.can_run and not problems and all(finding.is_excused for finding in findings.values()):
        step = _next_rerun(asks, tests, evidence) or _exit_proof(findings, evidence) or _next_repeat(evidence)
        if isinstance(step, str):
            problems.append(step)
        elif step and seconds_left(evidence) > 0 and len(evidence.runs) < _MOST_RUNS:
            waived = [test for test, it in findings.items() if it.label in (Label.MUTED, Label.ALREADY_BROKEN)]
            return step if step.scope is Scope.WHOLE else replace(step, excused=waived)
        elif step and not step.is_repeat:
            problems.append("Reruns reached their limit before they showed enough. See rerun_max_seconds.")

    for test in asks:
        failed = f"It failed {_share(tests[test])}, and reruns ended before they showed why."
        findings[test] = replace(evidence.records[test].finding, label=Label.UNKNOWN, evidence=failed, is_excused=False)
    runs = [run for run in evidence.runs if not run.experiment.at_base]
    retried = {test for run in runs for test in run.results.retried} - findings.keys()
    count = len({test for run in runs for test in run.results.cases})
    return Triage(sorted(findings.values(), key=lambda finding: finding.rank), problems, (), count, len(retried))


def seconds_left(evidence: Evidence) -> float:
    first, *reruns = evidence.runs
    allowed = evidence.settings.rerun_max_seconds or max(_LEAST_SECONDS, _TIMES_THE_FIRST_RUN * first.seconds)
    return allowed - sum(run.seconds for run in reruns)


def _judge(test: TestResults, record: Record, evidence: Evidence) -> Finding | Ask | None:
    """None if it turns out not to have failed as the command runs it."""
    finding, failure = record.finding, record.finding.test

    def blocks(label: Label, why: str) -> Finding:
        return Finding(failure, label, why)

    # Where nothing can be run, history has to answer, and the reports have to vouch for the exit code.
    stopped = what_it_stopped(failure) if failure.failure else None
    if not evidence.can_run:
        return withheld(finding, stopped or evidence.runs[0].doubt)
    if not test.failures:
        return None
    if finding.is_excused and finding.label in (Label.MUTED, Label.ALREADY_BROKEN):
        return withheld(finding, stopped) if failure.failure else None
    if stopped or any(attempt.is_final for attempt in failure.attempts):
        return blocks(Label.UNKNOWN, f"It was not rerun: {stopped or 'the runner was told that every run must pass'}.")

    # It must pass in order, and must not be failing now.
    if len(test.missed) > record.reruns:
        return blocks(Label.UNKNOWN, f"It failed {_share(test)}. Its reruns did not run it.")
    if test.at_change[-1].failure or not has_passed(test.in_order):
        if not test.needs_order and (has_passed(test.in_order) or not has_passed(test.alone)):
            return Ask(Scope.ALONE)
        is_plain = test.alone and not has_passed(test.alone) and not test.fails_otherwise_alone
        if failed_in_a_row(test.in_order) <= (min(record.reruns, _RERUNS_IN_ORDER) if is_plain else record.reruns):
            return Ask(Scope.IN_ORDER)
        return _compare_with_base(test, record, evidence)

    # It flakes. That is the change's doing if the test is new, or if its rate is worse than it was.
    if test.test in evidence.new_tests and not record.is_flaky:
        return blocks(Label.NEW, f"It is new or edited, and it flakes: it failed {_share(test)}.")
    # Reruns for one flake bring out others. Measuring each known one would never end.
    is_incidental = record.is_flaky and not test.at_change[0].failure
    if not evidence.is_only_prose and not is_incidental and (answer := _compare_rates(test, record, evidence)):
        return answer
    if not any(failure.failure for failure in test.failures):
        return None
    is_held = any(result.run.holds_order and not result.failure for result in test.in_order)
    passed = f"failed {_share(test)}, and passed {'in its original order' if is_held else 'in the whole command'}"
    if record.is_known_flake:
        before = f"It has flaked like this before{record.old_id and f', as {record.old_id}'}."
        return Finding(failure, Label.KNOWN_FLAKY, f"It {passed}. {before}", True)
    past = "This is not like its known flakes" if record.is_flaky else "It has no flake on record"
    return Finding(failure, Label.NEW_FLAKE, f"It is a new flake: it {passed}. {past}.", True)


def _compare_with_base(test: TestResults, record: Record, evidence: Evidence) -> Finding | Ask | None:
    """For a test that keeps failing. It is excused only if the base's own code keeps failing in the same way."""
    failure, runs = record.finding.test, test.runs_aimed_at(at_base=True)
    is_spoiled = has_passed(test.alone) and not has_passed(test.in_order)
    failed = f"It failed {_share(test)}{', and passes only alone. Another test may spoil it' * is_spoiled}."
    if record.veto or test.test in evidence.new_tests:
        return Finding(
            failure, Label.NEW, f"{failed} The merge base was not asked: {record.veto or 'the test is new'}."
        )
    if not runs:
        return Ask(Scope.IN_ORDER, at_base=True)
    at_base = [run.results.failures.get(test.test) for run in runs]
    messages = {text for each in at_base if each for text in messages_of(each)}
    doubt = next(filter(None, (run.doubt for run in runs)), "")
    if any(run.results.passed[test.test] and not each for run, each in zip(runs, at_base, strict=True)):
        return Finding(failure, Label.NEW, f"{failed} It passes at the merge base.")
    if failed_in_a_row(test.at_change) == len(test.at_change) - 1 and test.test in evidence.repeats:
        return None  # It passed in the command's own run, and cannot run twice.
    if not evidence.is_only_prose and any(_MISSING.search(text) or hint(text) == "network" for text in messages):
        doubt = doubt or "it may lack a file or a server there that the job made from the change"
    if doubt or not all(at_base):
        unanswered = f"The merge base cannot tell: {doubt or 'the test did not run there'}."
        # Where the base gave no result at all, the failures speak for themselves, unless main has failed too.
        label = Label.UNKNOWN if any(at_base) or record.fails_on_main else Label.NEW
        return Finding(
            failure, label, f"{failed} {unanswered} {record.finding.evidence * (not record.is_flaky)}".strip()
        )
    is_alike = signatures_of(test.failures) <= signatures_of(filter(None, at_base))
    if is_alike and len(runs) < record.reruns:
        return Ask(Scope.IN_ORDER if is_spoiled or test.fails_otherwise_alone else Scope.ALONE, at_base=True)
    if not is_alike or not are_among((text for each in test.failures for text in messages_of(each)), messages):
        return Finding(failure, Label.NEW, f"{failed} It fails at the merge base too, but not in the same way.")
    same = f"It fails in the same way at the merge base, {counted(len(runs), 'time')} in a row."
    return Finding(failure, Label.ALREADY_BROKEN, same, True)


def _compare_rates(test: TestResults, record: Record, evidence: Evidence) -> Finding | Ask | None:
    """None once its rate is plainly the old one."""
    runs, risk = test.runs_aimed_at(at_base=True), evidence.settings.rerun_flake_risk
    at_base = [result for result in test.counting if result.is_at_base]
    # A base that fails in other ways, or that may have run the change's code, is no measure of the old rate.
    is_alike = signatures_of(it.failure for it in at_base if it.failure) <= signatures_of(test.failures)
    is_unanswered = any(test.test not in run.results.cases or test.test in run.results.skipped for run in runs)
    doubt = next(
        filter(None, (run.doubt for run in runs)), "the test does not run alike there" * (is_unanswered or not is_alike)
    )
    for here, there in test.tallies():
        odds = odds_of_worse(record.history, here, None if doubt else there)
        if odds <= (_KNOWN_CLEARS if record.is_known_flake else _CLEARS) * risk:
            return None
    if (is_measured := len(test.at_change) >= _MOST_MEASURED) and odds < 1:
        return None
    if odds < _BLOCKS / risk and not is_measured:
        # Passes alone can clear a test, so the base is asked only once it has failed again.
        is_base_due = not doubt and (odds > 1 or here.failures > 2) and len(runs) < len(test.at_change)
        return Ask(test.scope, at_base=is_base_due, is_for_rate=True)
    failed, failure = f"It failed {_share(test)}", record.finding.test
    if doubt or is_measured:
        why = f"The merge base cannot tell whether it did before: {doubt}" if doubt else "It may have become flakier"
        return Finding(failure, Label.UNKNOWN, f"{failed}, which is more than history explains. {why}.")
    before = f"{sum(bool(result.failure) for result in at_base)} of {len(at_base)}"
    return Finding(failure, Label.NEW, f"{failed}, against {before} at the merge base. The change makes it flaky.")


def _next_rerun(
    asks: Mapping[Test, Ask], tests: Mapping[Test, TestResults], evidence: Evidence
) -> Experiment | str | None:
    """Tests that ask for the same kind of run share it. What can show a break soonest goes first."""
    failed = [test for test, results in tests.items() if not has_passed(results.in_order[:1])]
    failed = [test for test in failed if evidence.records[test].finding.label is not Label.MUTED]
    sample = {failed[number * len(failed) // _SAMPLE] for number in range(_SAMPLE)} if failed else set()
    if any(test in asks and not has_passed(tests[test].alone + tests[test].in_order) for test in sample):
        asks = {test: ask for test, ask in asks.items() if test in sample}
    elif (count := sum(test in asks for test in failed)) > evidence.settings.rerun_max_tests:
        return f"{count:,} tests failed, which is more than rerun_max_tests."
    if not asks:
        return None
    first = min(asks.values(), key=lambda ask: (ask.is_for_rate, ask.at_base, ask.scope is not Scope.ALONE))
    sharing = [test for test, ask in asks.items() if ask == first]
    is_apart = first.is_for_rate and first.scope is Scope.ALONE and len(asks) <= _FEW
    return Experiment(first.scope, sharing[:1] if is_apart else sharing, at_base=first.at_base)


def _exit_proof(findings: Mapping[Test, Finding], evidence: Evidence) -> Experiment | str | None:
    """None once a run of the whole command shows that only excused tests failed, and that each test had its turn."""
    runs = [run for run in evidence.runs if not run.experiment.at_base]
    whole = [run for run in runs if run.experiment.scope is Scope.WHOLE]
    # An error came after these passed in a part of the tests. Only a whole run in which they pass can clear them.
    parts = (run for run in runs if run.doubt and run.experiment.scope is not Scope.WHOLE)
    suspects = {test for run in parts for test in findings if run.results.passed[test]}
    for run in whole:
        if not run.doubt and all(run.results.passed[test] and test not in run.results.failures for test in suspects):
            return _turn_of_skipped(run, runs, findings, evidence)
    steady = [test for test, finding in findings.items() if finding.label in (Label.MUTED, Label.ALREADY_BROKEN)]
    if whole[-1].needs_all_to_pass and any(test in whole[-1].results.failures for test in steady):
        return f"{whole[-1].doubt}. This runner cannot be told to leave excused tests out. See trusted_runners."
    is_same_again = len(whole) > 2 and not whole[-1].results.failures and not whole[-2].results.failures
    if is_same_again or sum(not run.experiment.tests for run in whole) > _MOST_WHOLE_RUNS:
        return f"{whole[-1].doubt or 'A rerun ended with an error'}. No run of the whole command ruled that out."
    return Experiment(Scope.WHOLE, excused=[test for test in findings if test not in suspects])


def _turn_of_skipped(
    proof: Run, runs: Sequence[Run], findings: Mapping[Test, Finding], evidence: Evidence
) -> Experiment | str | None:
    """A test may have been skipped because another one failed. It must run, or be skipped though that one passes."""
    excused = [test for test in findings if test in proof.results.failures or test in proof.experiment.excused]
    flakes = [test for test in excused if findings[test].label in (Label.KNOWN_FLAKY, Label.NEW_FLAKE)]
    never_ran = [
        test
        for test in (proof.results.skipped if excused else ())
        if test not in proof.marked_skips and test not in evidence.may_be_skipped
        if not any(run.results.passed[test] or test in run.results.failures for run in runs)
    ]
    in_order = [run for run in runs if run.experiment.scope is not Scope.ALONE]
    for flake in flakes:
        passing = [
            run.results.cases for run in in_order if run.results.passed[flake] and flake not in run.results.failures
        ]
        if waiting := [test for test in never_ran if not any(test in cases for cases in passing)]:
            if sum(waiting[0] in run.experiment.tests for run in runs) > evidence.records[flake].reruns:
                return f"{waiting[0][0]} was skipped, and no run showed whether that was because {flake[0]} failed."
            return Experiment(Scope.IN_ORDER, [*waiting, flake])
    if not (steady := [test for test in excused if test not in flakes]):
        return None
    if untried := [test for test in never_ran if not any(test in run.experiment.tests for run in runs[1:])]:
        return Experiment(Scope.ALONE, untried)
    for test, cause in ((test, cause) for test in never_ran for cause in steady):
        if mentions(proof.results.cases[test].message, cause[0]):
            return f"{test[0]} did not run, because {cause[0]} failed. Fix that, or mute both."
    return None


def _next_repeat(evidence: Evidence) -> Experiment | None:
    """A flake that the change brings may well pass once."""
    settings, repeats = evidence.settings, [run for run in evidence.runs if run.experiment.is_repeat]
    tests = [TestResults(test, evidence) for test in evidence.repeats]
    due = [test for test in tests if not test.failures and len(test.at_change) <= settings.new_test_runs]
    if not due or len(repeats) >= 2 * settings.new_test_runs:
        return None
    first = evidence.runs[0]
    # As far as the reports tell, the rest of the first run was the runner's start.
    others = first.results.cases.keys() - {test.test for test in due}
    estimate = first.seconds - evidence.can_run_alone * sum(first.results.cases[it].duration_s or 0 for it in others)
    alone = [test.test for test in due if not test.needs_order]
    seconds = first.seconds if not alone else repeats[-1].seconds if repeats else estimate
    if sum(run.seconds for run in repeats) + max(seconds, 0) >= min(settings.new_test_seconds, seconds_left(evidence)):
        return None
    return Experiment(Scope.ALONE if alone else Scope.IN_ORDER, alone or [test.test for test in due], is_repeat=True)


def _share(test: TestResults) -> str:
    return f"{len(test.failures):,} of {counted(len(test.at_change), 'run')}"
