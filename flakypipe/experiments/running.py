"""Run experiments with the user's command, and say what each run shows."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from flakypipe.ci.change import Change
from flakypipe.ci.checkout import Checkout
from flakypipe.ci.git import Repository
from flakypipe.config import Settings
from flakypipe.core.outcomes import PASSING
from flakypipe.errors import InputError
from flakypipe.experiments.exit_codes import unexplained_exits
from flakypipe.experiments.fresh_state import FreshState
from flakypipe.experiments.process import Launcher, busy_processors, can_take
from flakypipe.experiments.report_store import ReportStore, as_attempt
from flakypipe.experiments.runs import Experiment, Results, Run, Scope, Test, read_run
from flakypipe.readers.reports import Case, Report
from flakypipe.readers.reports.files import ReportFile, files_matching
from flakypipe.runners.runner import Conditions, Invocation, Observed, Runner

# A shell's exit code above this value says that the command was not started or was killed.
_HIGHEST_OWN_CODE = 125


class Experiments:
    def __init__(
        self,
        runner: Runner,
        launcher: Launcher,
        reports: Sequence[str],
        settings: Settings,
        variant: str,
        change: Change,
    ) -> None:
        self.runner, self._launcher, self._patterns = runner, launcher, reports
        self._settings, self._variant, self._change = settings, variant, change
        self.runs: list[Run] = []
        self.notices: list[str] = []
        # This holds every test that the command has reported so far.
        self.cases: dict[Test, Case] = {}
        self._outputs: set[Path] = set()
        self._expected_reports: int | None = None
        self._variables: dict[str, str] = {}

    @contextmanager
    def guarding_files(self) -> Iterator[None]:
        """Pass signals on, and restore the first run's files at the end. Every run must take place in this context."""
        stores = [Path(uri).resolve() for uri in (self._settings.source, self._settings.warehouse) if uri]
        self._state = FreshState(stores, self._files_elsewhere, self.runner.folder)
        self._launcher.on_process = self._state.watch
        try:
            with self._launcher.passing_signals_on():
                try:
                    yield
                finally:
                    self.notices += filter(None, [self._state.restore(self._outputs)])
        except OSError as error:
            raise InputError(f"The files of the first run cannot be set aside or put back: {error}") from None

    def first(self, expected_reports: int | None = None) -> Run:
        self._expected_reports = expected_reports
        return self._keep(self._launch(Experiment(Scope.WHOLE), self.runner.first()))

    def run(self, experiment: Experiment, seconds: float) -> Run:
        try:
            variables = self._state.rewind()
            experiment, invocation = self._at_base(experiment) if experiment.at_base else self._at_change(experiment)
            invocation = replace(invocation, variables={**invocation.variables, **variables})
            run = self._launch(experiment, invocation, seconds)
        except InputError as error:
            run = Run(experiment, doubt=str(error).rstrip("."), problems=[str(error)] * (not experiment.at_base))
        return self._keep(replace(run, problems=[f"In a rerun: {problem}" for problem in run.problems]))

    def under(self, conditions: Conditions, tests: Sequence[Case], commit: str, seconds: float) -> Run:
        """Run the tests at `commit`, or in the work tree if that is empty. The run leaves no lasting change."""
        experiment = Experiment(Scope.ALONE, at_base=bool(commit), conditions=conditions)
        if not conditions.keeps_files:
            self._variables = self._reset_checkout(commit) if commit else self._state.rewind()
        invocation = self.runner.under(tests, conditions, self._checkout.moved_path(Path()) if commit else Path())
        if not can_take(invocation):
            invocation = self.runner.under([], conditions, Path())
        invocation = self.runner.moved(invocation, self._checkout) if commit else invocation
        variables = {**invocation.variables, **self._variables, **conditions.variables}
        with busy_processors() if conditions.is_under_load else nullcontext():
            return self._launch(experiment, replace(invocation, variables=variables), seconds)

    def _reset_checkout(self, commit: str) -> dict[str, str]:
        self._checkout.reset(commit)
        return {"TMPDIR": mkdtemp(prefix="", dir=self.runner.folder)}

    @property
    def is_interrupted(self) -> bool:
        return bool(self._launcher.signal)

    def _keep(self, run: Run) -> Run:
        self.runs.append(run)
        if not run.experiment.at_base:
            self.cases.update(run.results.cases)
        return run

    def _at_change(self, experiment: Experiment) -> tuple[Experiment, Invocation]:
        runner, cases = self.runner, [self.cases[test] for test in experiment.tests]
        scopes_to_try = {Scope.ALONE: [Scope.ALONE, Scope.IN_ORDER], Scope.IN_ORDER: [Scope.IN_ORDER], Scope.WHOLE: []}
        for scope in scopes_to_try[experiment.scope]:
            invocation = (runner.alone if scope is Scope.ALONE else runner.in_order)(cases)
            if invocation and can_take(invocation):
                return self._without_omitted(replace(experiment, scope=scope), invocation), invocation
        is_for_order = experiment.scope is not Scope.WHOLE
        excused = [] if runner.leaves_out_excused and is_for_order else experiment.excused
        invocation = runner.whole([self.cases[test] for test in excused])
        if runner.leaves_out_excused and not can_take(invocation):
            invocation = runner.whole([])
        return replace(experiment, scope=Scope.WHOLE, excused=excused if invocation.spares_excused else ()), invocation

    def _at_base(self, experiment: Experiment) -> tuple[Experiment, Invocation]:
        self._checkout.reset()
        cases = [self.cases[test] for test in experiment.tests]
        invocation = self.runner.at_base(cases, self._checkout, is_alone=experiment.scope is Scope.ALONE)
        if not invocation or not can_take(invocation):
            raise InputError("nothing could show whose code this command would run there")
        return self._without_omitted(experiment, invocation), invocation

    def _without_omitted(self, experiment: Experiment, invocation: Invocation) -> Experiment:
        kept = [test for test in experiment.tests if self.cases[test].test_id not in invocation.omitted]
        return replace(experiment, tests=kept)

    @cached_property
    def _checkout(self) -> Checkout:
        root, change = self._state.root, self._change
        if not (base := Repository(root).commit(change.base)) or change.paths is None:
            raise InputError("there is no merge base in a clone here")
        return Checkout(root, base, change.paths, self._state.installed, self.runner.folder / "base")

    def _launch(self, experiment: Experiment, invocation: Invocation, seconds: float = float("inf")) -> Run:
        at_base, is_whole = experiment.at_base, experiment.scope is Scope.WHOLE
        patterns = [str(self._checkout.moved_path(Path(it))) if at_base else it for it in self._patterns]
        store, problems = ReportStore(patterns, self.runner.folder), list[str]()
        is_first = not self.runs and not experiment.conditions
        output = None if is_first else Path(mkdtemp(dir=self.runner.folder), "output")
        started = time.monotonic()
        with output.open("ab") if output else nullcontext() as log:
            code = self._launcher.run(invocation, seconds, log)
        seconds = time.monotonic() - started
        # A script that stops at a failure need not write its later reports, but one that exits with 0 must.
        files = store.take(problems.append, needs_each_pattern=is_whole and not code)
        if not is_first:
            self._outputs.update(self._files_elsewhere())
            files = files if experiment.conditions else list(map(self._as_rerun, files))
        reports = read_run(files, self._expected_reports if is_whole and not code else None, problems)
        for report in reports:
            self._adjust_cases(report, at_base=at_base)
        results = Results.of(reports, self._variant, self._settings)
        observed = self.runner.observe(has_failures=bool(results.failures or results.retried))
        self.notices += [observed.notice] * bool(observed.notice and not self.runs)
        marked = {test for test in results.skipped if results.cases[test].test_id in observed.marked_skips}
        run = Run(
            experiment,
            results,
            problems,
            holds_order=self._holds_order(results, observed),
            marked_skips=marked,
            seconds=seconds,
            files=files,
            output=output,
            observed=observed,
        )
        if self._launcher.signal:
            return replace(run, problems=[f"The run was interrupted by signal {self._launcher.signal}."])
        if code is None:
            return replace(run, problems=["It was stopped, since its time was up. See rerun_max_seconds."])
        if experiment.conditions:
            return run
        if at_base:
            cases = [self.cases[test] for test in experiment.tests]
            doubt = self.runner.base_caveat(cases, self._checkout) or self._checkout.dependency_caveat
            return replace(run, problems=(), doubt=next(iter(problems), doubt).rstrip("."))
        if code > _HIGHEST_OWN_CODE and not results.failures:
            return replace(run, problems=[*problems, f"The command exited with {code}, so it was killed."])
        if not is_whole and not reports and not self.runner.always_reports:
            return replace(run, problems=())  # Some runners write nothing when a filter matches nothing.
        return self._with_exit_code(run, invocation, code)

    def _with_exit_code(self, run: Run, invocation: Invocation, code: int) -> Run:
        """Add the problems and the doubt that follow from the exit code. A code of 0 proves that only tests failed."""
        runner, observed, failures, problems = self.runner, run.observed, run.results.failures, list(run.problems)
        code = 0 if failures and code == runner.failure_code else code
        is_spared = observed.hidden_failures >= len(failures) or (
            invocation.spares_excused and failures.keys() <= {*run.experiment.excused}
        )
        if observed.hidden_failures and not failures:
            problems.append("pytest saw a test fail, and the reports hold no failure.")
        if run.experiment.scope is not Scope.WHOLE:
            return replace(run, problems=problems, doubt=f"It exited with {code}" if code and is_spared else "")
        if code and not failures:
            problems.append(f"The command exited with {code}, and the reports hold no failure to explain it.")
        is_trusted = runner.can_be_trusted and not unexplained_exits(run.results, [code], self._settings)
        is_trusted &= {report.runner for report in run.results.reports} <= {*self._settings.trusted_runners}
        why = "although failed tests were kept out of that" if is_spared else "and failed tests may hide another cause"
        hidden = f"The command exited with {code}, {why}"
        if not runner.can_spare_excused:
            hidden += ". This runner cannot be told to leave excused tests out; see trusted_runners"
        doubt = observed.stopped_early or self._lost_tests(run) or (hidden if code and not is_trusted else "")
        is_final = not runner.can_spare_excused or (is_spared and not observed.stopped_early)
        return replace(run, problems=problems, doubt=doubt, is_final=is_final)

    def _lost_tests(self, run: Run) -> str:
        """Name a test of the first run that this run lacks. Ids may vary by run, so a new id offsets a lost one."""
        earlier, cases = self.runs[0].results.cases if self.runs else {}, run.results.cases
        left_out = tuple(test_id for test_id, _ in run.experiment.excused) if self.runner.leaves_out_excused else ()
        lost = [test_id for test_id, _ in earlier.keys() - cases.keys() if not test_id.startswith(left_out)]
        return f"A rerun lacked {min(lost)}" if len(lost) > len(cases.keys() - earlier.keys()) else ""

    def _holds_order(self, results: Results, observed: Observed) -> bool | None:
        if observed.holds_order is not None or not self.runs:
            return observed.holds_order
        first, now = self.runs[0].results.cases, results.cases
        return None if [test for test in first if test in now] == [test for test in now if test in first] else False

    def _adjust_cases(self, report: Report, *, at_base: bool) -> None:
        passed = {case.test_id for case in report.cases if case.outcome in PASSING}
        for case in report.cases:
            # A failure is final only if the runner saw the test pass too. nextest's reports do not tell the two apart.
            case.is_final &= case.test_id in passed
            if at_base:
                case.test_id, case.message = map(self._checkout.moved_back, (case.test_id, case.message))
                case.further_messages = tuple(map(self._checkout.moved_back, case.further_messages))

    def _as_rerun(self, file: ReportFile) -> ReportFile:
        """Name a rerun's report as a later attempt. If its name is new, its tests show which report it repeats."""
        name, first = file.name, self.runs[0]
        if all(name != each.name for each in first.files):
            ids = {case.test_id for report in read_run([file], None, []) for case in report.cases}
            sharing = {it.name for it in first.results.reports if any(case.test_id in ids for case in it.cases)}
            name = sharing.pop() if len(sharing) == 1 else name
        return replace(file, name=as_attempt(name, len(self.runs) + 1))

    def _files_elsewhere(self) -> list[Path]:
        reports = (file for pattern in self._patterns for file in files_matching(pattern, lambda _text: None))
        return [*reports, *self.runner.caches(), Path(os.environ.get("COVERAGE_FILE") or ".coverage")]
