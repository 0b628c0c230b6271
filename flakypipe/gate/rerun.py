"""Run the command of `flakypipe test`, and then each experiment that `decide` asks for."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate

from flakypipe.core.diagnoses import Kind, StoredDiagnosis
from flakypipe.core.job_secrets import without_job_secrets
from flakypipe.core.privacy import mask_id
from flakypipe.core.text import counted, printable
from flakypipe.experiments.running import Experiments
from flakypipe.experiments.runs import Experiment, Run, Scope, Test, fold_only
from flakypipe.gate.decide import decide, seconds_left
from flakypipe.gate.evidence import Evidence, Record, TestResults
from flakypipe.gate.findings import Finding, Triage
from flakypipe.gate.history import History
from flakypipe.gate.known_flakes import still_flaking
from flakypipe.gate.known_tests import KnownTests
from flakypipe.readers.reports.files import ReportFile

# A rerun that takes longer than both of these limits is taken to hang.
_LEAST_SECONDS, _TIMES_THE_FIRST_RUN = 600, 3


class Gate:
    def __init__(self, experiments: Experiments, history: History, variant: str, say: Callable[[str], None]) -> None:
        self._experiments, self._history, self._variant, self._say = experiments, history, variant, say
        self._records: dict[Test, Record] = {}
        self._evidence = Evidence(history.settings, experiments.runs, self._records, can_run=True)
        self._known, self._tests_seen = KnownTests(history, {}, variant), 0

    def run(self, expected_reports: int | None, left_out: Collection[str] = ()) -> Triage:
        """Run and rerun the tests, and return the gate's answer. `left_out` holds the ids that a selection skips."""
        experiments, history = self._experiments, self._history
        with experiments.guarding_files():
            first = experiments.first(expected_reports)
            longest = max(_LEAST_SECONDS, _TIMES_THE_FIRST_RUN * first.seconds)
            self._gather_evidence(first)
            while isinstance(answer := decide(self._evidence), Experiment):
                run = experiments.run(answer, min(longest, seconds_left(self._evidence)))
                self._say(printable(f"flakypipe: {_format_run(run)}"))
                self._gather_evidence(run)
            if answer.is_passed and experiments.runner.can_run_alone:
                settings, edited = history.settings, self._known.edited_flakes()
                experiments.notices += still_flaking(
                    experiments, edited, settings.new_test_runs, settings.new_test_seconds
                )
        self._show_what_blocks(answer)
        if history.change.is_pull_request and history.change.paths is None:
            history.note("The changed paths are unknown, so edited tests are not run again. Fetch more history.")
        runs = self._evidence.runs_at_change
        skipped = [test for test in experiments.cases if not any(run.results.has_run(test) for run in runs)]
        missing = self._known.notice_of_missing(skipped, left_out)
        notices = [*history.notices, *experiments.notices, missing, self._notice_of_repeats(answer)]
        return replace(answer, findings=self._completed(answer.findings), notices=list(filter(None, notices)))

    @property
    def files(self) -> list[ReportFile]:
        return [file for run in self._runs_to_upload() for file in run.files]

    def order_diagnoses(self, triage: Triage, commit: str, run_id: str) -> list[StoredDiagnosis]:
        """Return a diagnosis for each test that passes alone and keeps failing in its original order."""
        return [
            StoredDiagnosis(
                test_id=finding.test.test_id,
                variant=finding.test.variant,
                commit=commit,
                found_at=datetime.now(UTC),
                found_by="gate",
                kind=Kind.POLLUTED,
                summary="It depends on order: it passed alone, and kept failing after the tests before it.",
                run_id=run_id,
                is_excused=triage.is_passed,
            )
            for finding in triage.findings
            if TestResults(finding.key, self._evidence).is_polluted
        ]

    def _runs_to_upload(self) -> list[Run]:
        """Return the runs for the night to learn from. A test that needs another would look flaky from runs alone."""
        tests = [TestResults(test, self._evidence) for test in self._records]
        failed_alone = {id(it.run) for test in tests if test.needs_order for it in test.alone if it.failure}
        return [run for run in self._evidence.runs_at_change if id(run) not in failed_alone]

    def _gather_evidence(self, run: Run) -> None:
        if run.experiment.at_base:
            return
        # A later run may get further than the first.
        if run.experiment.scope is Scope.WHOLE and len(self._experiments.cases) > self._tests_seen:
            self._tests_seen = len(self._experiments.cases)
            self._known = KnownTests(self._history, dict(self._experiments.cases), self._variant)
            self._evidence = self._with_repeats(run) if not run.problems else self._evidence
        watched = {*run.experiment.tests, *self._evidence.new_tests}
        failed = {test: each for test, each in run.results.retried.items() if test in watched} | run.results.failures
        if run.experiment.scope is Scope.ALONE:
            failed = {test: each for test, each in failed.items() if test in run.experiment.tests}
        fresh = {test: each for test, each in failed.items() if test not in self._records}
        self._records.update(zip(fresh, self._history.records(list(fresh.values()), self._known.old_ids), strict=True))
        if self._records:
            expected = (it for it in run.results.skipped if self._known.never_runs(it) or self._history.mute_of(it))
            self._evidence = replace(self._evidence, may_be_skipped=self._evidence.may_be_skipped.union(expected))

    def _with_repeats(self, run: Run) -> Evidence:
        known, cases, settings = self._known, self._experiments.cases, self._history.settings
        is_only_prose, new = self._history.change.is_only_prose, known.new_or_edited()
        retried = [test for test in run.results.retried if not is_only_prose and not known.is_flaky(test)]
        others = [test for test in dict.fromkeys([*retried, *known.reached()]) if run.results.passed[test]]
        # A few runs of many tests would show little, so only as many are taken as can have all their runs.
        room = settings.new_test_seconds / max(settings.new_test_runs, 1) - sum(cases[it].duration_s or 0 for it in new)
        spent = accumulate(cases[test].duration_s or 0 for test in others)
        fitting = [test for test, seconds in zip(others, spent, strict=True) if seconds <= room] or others[:1]
        if len(fitting) < len(others):
            self._history.note(
                f"new_test_seconds allows repeats of {len(fitting):,} of the {len(others):,} reached tests."
            )
        repeats = [test for test in dict.fromkeys([*new, *fitting]) if run.results.passed[test]]
        return replace(
            self._evidence,
            repeats=repeats,
            new_tests=frozenset(new),
            can_run_alone=self._experiments.runner.can_run_alone,
            is_only_prose=is_only_prose,
        )

    def _notice_of_repeats(self, triage: Triage) -> str:
        tests = (TestResults(test, self._evidence) for test in self._evidence.repeats if triage.is_passed)
        wanted = self._history.settings.new_test_runs
        passes = {it.test: len(it.at_change) - len(it.failures) - 1 for it in tests}
        for finding in triage.findings:
            passes.pop(finding.key, None)
        if not (short := [test for test, count in passes.items() if count < wanted]):
            return ""
        return (
            f"{counted(len(short), 'new, edited or reached test')} passed fewer than {wanted:,} more times, such as "
            f"{mask_id(short[0][0])}. Either new_test_seconds allows no more, or such a test cannot run twice."
        )

    def _completed(self, findings: Sequence[Finding]) -> list[Finding]:
        """Add to each finding every attempt, as the night will fold them, and the test's file and line."""
        reports = [report for run in self._runs_to_upload() for report in run.results.reports]
        folded = fold_only(reports, {it.test.test_id for it in findings}, self._variant, self._history.settings)
        completed = []
        for finding in findings:
            test, results = finding.key, TestResults(finding.key, self._evidence)
            location = self._experiments.runner.location_of(self._experiments.cases[test].test_id)
            file, line = location or (self._records[test].finding.file or finding.test.file, None)
            attempts = replace(folded.get(test, finding.test), verdict=finding.test.verdict)
            reruns = len({id(result.run) for result in (*results.alone, *results.in_order)}) - 1
            completed.append(replace(finding, test=attempts, reruns=reruns, file=file, line=line))
        return completed

    def _show_what_blocks(self, triage: Triage) -> None:
        """Show the output of the rerun that fails the gate. The first run's output has been shown already."""
        blocking = {it.key for it in triage.findings if not it.is_excused}
        blocking -= self._experiments.runs[0].results.failures.keys()
        for run in reversed(self._experiments.runs):
            failed = {*run.results.failures, *run.results.retried}
            is_blocking = not run.experiment.at_base and not blocking.isdisjoint(failed)
            if run.output and (run.problems or is_blocking):
                output = without_job_secrets(run.output.read_text("utf-8", "replace"))
                self._say(f"flakypipe: This is the output of the rerun that fails the gate.\n{output}")
                return


def _format_run(run: Run) -> str:
    experiment, results = run.experiment, run.results
    if experiment.at_base and not results.reports:
        return f"The merge base cannot be asked: {run.doubt}."
    tests = experiment.tests
    what = mask_id(tests[0][0]) if len(tests) == 1 else counted(len(tests), "test")
    what = f"{what} {experiment.scope.value}" if tests else "the whole command"
    failed = sum(test in results.failures or test in results.retried for test in tests or results.cases)
    passed = sum(results.has_passed(test) and test not in results.retried for test in tests or results.cases)
    outcome = ", ".join(f"{count:,} {word}" for count, word in ((failed, "failed"), (passed, "passed")) if count)
    return f"Ran {what}{' at the merge base' * experiment.at_base}: {outcome or 'no result'} ({run.seconds:.1f} s)."
