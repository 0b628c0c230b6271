"""Compare a test at the change with the same test at the merge base."""

import re

from flakypipe.core.signatures import hint
from flakypipe.core.text import counted
from flakypipe.experiments.runs import Scope
from flakypipe.gate.evidence import Evidence, NextRun, Record, TestResults, failed_in_a_row
from flakypipe.gate.findings import Finding, Label
from flakypipe.gate.messages import are_among, messages_of, signatures_of
from flakypipe.gate.rates import odds_of_worse

# With the default `rerun_flake_risk`, odds of a worse rate clear a test at 1 to 50, clear a known flake at 1 to 10,
# and block the change at 500 to 1.
_CLEARS, _KNOWN_CLEARS, _BLOCKS = 2, 10, 5
_MOST_MEASURED = 100
# A checkout lacks what earlier steps built, so these errors there may not be the base's fault.
_MISSING = re.compile(r"No such file|FileNotFound|ENOENT|No module named|Cannot find module", re.IGNORECASE)


def compare_failures(test: TestResults, record: Record, evidence: Evidence) -> Finding | NextRun | None:
    """Judge a test that keeps failing. It is excused only if the base's own code keeps failing in the same way."""
    failure, runs = record.finding.test, test.runs_aimed_at(at_base=True)
    is_polluted = test.is_polluted
    failed = f"It failed {test.failure_ratio}{', and passes only alone. Another test may spoil it' * is_polluted}."
    if record.veto or test.test in evidence.new_tests:
        return Finding(
            failure, Label.NEW, f"{failed} The merge base was not asked: {record.veto or 'the test is new'}."
        )
    if not runs:
        return NextRun(Scope.IN_ORDER, at_base=True)
    at_base = [run.results.failures.get(test.test) for run in runs]
    messages = {text for each in at_base if each for text in messages_of(each)}
    doubt = next(filter(None, (run.doubt for run in runs)), "")
    if any(run.results.has_passed(test.test) for run in runs):
        return Finding(failure, Label.NEW, f"{failed} It passes at the merge base.")
    if failed_in_a_row(test.at_change) == len(test.at_change) - 1 and test.test in evidence.repeats:
        return None  # The test passed in the command's own run, and cannot run twice.
    if not evidence.is_only_prose and any(_MISSING.search(text) or hint(text) == "network" for text in messages):
        doubt = doubt or "it may lack a file or a server there that the job made from the change"
    if doubt or not all(at_base):
        unanswered = f"The merge base cannot tell: {doubt or 'the test did not run there'}."
        # Where the base gave no result at all, the failure counts as new, unless the test has failed on main too.
        label = Label.UNKNOWN if any(at_base) or record.fails_on_main else Label.NEW
        return Finding(
            failure, label, f"{failed} {unanswered} {record.finding.evidence * (not record.is_flaky)}".strip()
        )
    is_alike = signatures_of(test.failures) <= signatures_of(filter(None, at_base))
    if is_alike and len(runs) < record.reruns:
        return NextRun(Scope.IN_ORDER if is_polluted or test.fails_otherwise_alone else Scope.ALONE, at_base=True)
    if not is_alike or not are_among((text for each in test.failures for text in messages_of(each)), messages):
        return Finding(failure, Label.NEW, f"{failed} It fails at the merge base too, but not in the same way.")
    same = f"It fails in the same way at the merge base, {counted(len(runs), 'time')} in a row."
    return Finding(failure, Label.ALREADY_BROKEN, same, True)


def compare_rates(test: TestResults, record: Record, evidence: Evidence) -> Finding | NextRun | None:
    """Return a finding or the next run that a flaky test needs, or None once its rate is plainly the old one."""
    runs, risk = test.runs_aimed_at(at_base=True), evidence.settings.rerun_flake_risk
    at_base = [result for result in test.valid_results if result.is_at_base]
    # A base that fails in other ways, or that may have run the change's code, is no measure of the old rate.
    is_alike = signatures_of(it.failure for it in at_base if it.failure) <= signatures_of(test.failures)
    is_unanswered = any(test.test not in run.results.cases or test.test in run.results.skipped for run in runs)
    doubt = next(filter(None, (run.doubt for run in runs)), "")
    if is_unanswered or not is_alike:
        doubt = doubt or "the test does not run alike there"
    for tally, base_tally in test.tallies():
        odds = odds_of_worse(record.history, tally, None if doubt else base_tally)
        if odds <= (_KNOWN_CLEARS if record.is_known_flake else _CLEARS) * risk:
            return None
    if (is_measured := len(test.at_change) >= _MOST_MEASURED) and odds < 1:
        return None
    if odds < _BLOCKS / risk and not is_measured:
        # Passes are enough to clear a test, so the base is asked only once the test has failed again.
        is_base_due = not doubt and (odds > 1 or tally.failures > 2) and len(runs) < len(test.at_change)
        return NextRun(test.scope, at_base=is_base_due, is_for_rate=True)
    failed, failure = f"It failed {test.failure_ratio}", record.finding.test
    if doubt or is_measured:
        why = f"The merge base cannot tell whether it did before: {doubt}" if doubt else "It may have become flakier"
        return Finding(failure, Label.UNKNOWN, f"{failed}, which is more than history explains. {why}.")
    before = f"{sum(bool(result.failure) for result in at_base)} of {len(at_base)}"
    return Finding(failure, Label.NEW, f"{failed}, against {before} at the merge base. The change makes it flaky.")
