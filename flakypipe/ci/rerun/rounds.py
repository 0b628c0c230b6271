"""One run of the command, whole or in part, and what its reports show."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from flakypipe.ci.rerun.process import Invocation, Launcher
from flakypipe.ci.rerun.runner import Runner
from flakypipe.ci.rerun.shelf import Shelf, as_attempt
from flakypipe.ci.triage.completeness import (
    BUILD_TOOLS,
    doubt_of_build,
    doubts_by_runner,
    read_run,
    unexplained_exits,
)
from flakypipe.ci.triage.findings import failures_among, fold_only, troubled_ids
from flakypipe.ci.triage.tables import Test
from flakypipe.config import Settings
from flakypipe.core.identity import joined_variant
from flakypipe.core.outcomes import PASSING
from flakypipe.readers.reports import Case, Report
from flakypipe.readers.reports.files import ReportFile
from flakypipe.readers.reports.folding import FoldedTest

# Above this, a shell's exit code says that the command was not started or was killed.
_HIGHEST_OWN_CODE = 125


@dataclass(frozen=True)
class Round:
    files: list[ReportFile]
    reports: list[Report]
    # A case of each test, under the name that the runner knows it by.
    cases: dict[Test, Case]
    passed: set[Test]
    # Those that did not simply pass, and those of them that no retry within the round answered.
    troubled: dict[Test, FoldedTest]
    failures: dict[Test, FoldedTest]
    # Each of these fails the gate.
    problems: list[str]
    # Why something else may have gone wrong unseen.
    doubt: str
    seconds: float
    is_killed: bool


class Rounds:
    def __init__(self, runner: Runner, launcher: Launcher, shelf: Shelf, settings: Settings, variant: str) -> None:
        self.runner, self.launcher, self._shelf, self._settings, self.variant = (
            runner,
            launcher,
            shelf,
            settings,
            variant,
        )
        self.done: list[Round] = []

    @property
    def files(self) -> list[ReportFile]:
        return [file for each in self.done for file in each.files]

    def folded(self, test_ids: Collection[str]) -> dict[Test, FoldedTest]:
        """Over all rounds, as the night will fold the upload."""
        reports = [report for each in self.done for report in each.reports]
        return _by_test(fold_only(reports, test_ids, self.variant, self._settings))

    def run(
        self, invocation: Invocation, *, is_whole: bool, deadline: float = float("inf"), expected: int | None = None
    ) -> Round:
        before, started = self._shelf.stamps(), time.monotonic()
        code = self.launcher.run(invocation, deadline)
        seconds, problems = time.monotonic() - started, list[str]()
        if self.done:
            # A part of the tests need not write every report.
            files = self._shelf.take_rerun(before, problems.append if is_whole else lambda _text: None)
            files = list(map(self._as_rerun, files))
        else:
            files = self._shelf.take_first(before, problems.append)
        settings, reports = self._settings, read_run(files, expected, problems)
        for report in reports:
            _open_to_reruns(report)
        troubled = fold_only(reports, troubled_ids(reports, settings), self.variant, settings)
        failures = _by_test(failures_among(troubled))
        if code is None:
            problems = ["It was stopped, since the time for reruns was up. See rerun_max_seconds."]
        elif self.launcher.signal:
            problems = [f"The run was interrupted by signal {self.launcher.signal}."]
        else:
            # A build tool's exit code is a doubt here, since a run that ends well can lift it.
            lenient = settings.model_copy(update={"trusted_runners": list(BUILD_TOOLS)})
            problems += unexplained_exits(reports, list(failures.values()), [code], lenient)
        trusted = [*settings.trusted_runners, *self.runner.trusted]
        doubts = [
            self.runner.review(is_whole=is_whole, has_failures=bool(failures)),
            doubt_of_build(reports, code or 0, trusted),
            *(doubts_by_runner(reports, trusted).values() if code or failures else ()),
        ]
        cases = [(self._key(case), case) for report in reports for case in report.cases]
        passed = {test for test, case in cases if case.outcome in PASSING and not case.is_cached} - failures.keys()
        is_killed = code is None or code > _HIGHEST_OWN_CODE
        doubt = next(filter(None, doubts), "")
        self.done.append(
            Round(
                files, reports, dict(cases), passed, _by_test(troubled), failures, problems, doubt, seconds, is_killed
            )
        )
        return self.done[-1]

    def _key(self, case: Case) -> Test:
        return self._settings.aliases.get(case.test_id, case.test_id), joined_variant(self.variant, case.variant)

    def _as_rerun(self, file: ReportFile) -> ReportFile:
        """Where a report has a new name each time, its tests say which one it repeats."""
        name, first = file.name, self.done[0]
        if all(name != each.name for each in first.files):
            ids = {case.test_id for report in read_run([file], None, []) for case in report.cases}
            sharing = {report.name for report in first.reports if any(case.test_id in ids for case in report.cases)}
            name = sharing.pop() if len(sharing) == 1 else name
        return replace(file, name=as_attempt(name, len(self.done) + 1))


def _open_to_reruns(report: Report) -> None:
    """A failure is final only if the runner saw the test pass too. nextest's reports do not tell the two apart."""
    passed = {case.test_id for case in report.cases if case.outcome in PASSING}
    for case in report.cases:
        case.is_final &= case.test_id in passed


def _by_test(tests: Sequence[FoldedTest]) -> dict[Test, FoldedTest]:
    return {(test.test_id, test.variant): test for test in tests}
