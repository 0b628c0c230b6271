"""Keep excused failures from failing the run. No report is altered, so JUnit files hold the true outcomes."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import pytest

from flakypipe.ci.change import find_change
from flakypipe.ci.git import Repository
from flakypipe.config import load_settings
from flakypipe.core.job_secrets import masking_secrets_of
from flakypipe.core.outcomes import Outcome
from flakypipe.core.privacy import mask_id, mask_text
from flakypipe.core.text import counted, printable
from flakypipe.errors import ConfigError, FlakypipeError
from flakypipe.experiments.runs import Results
from flakypipe.gate.decide import decide_without_reruns
from flakypipe.gate.evidence import Record
from flakypipe.gate.excuses import Vetoes, withheld
from flakypipe.gate.findings import Finding
from flakypipe.gate.history import History
from flakypipe.gate.main_line import MainLine
from flakypipe.gate.messages import mentions
from flakypipe.gate.tables import damage_as_storage_error, fresh_tables
from flakypipe.pytest_plugin import names_of
from flakypipe.readers.reports import Case, Report
from flakypipe.readers.reports.junit.attempts import NO_MESSAGE
from flakypipe.readers.reports.values import short_message


class Excusing:
    session: pytest.Session

    def __init__(self, config: pytest.Config, maxfail: int | None) -> None:
        self.triage: FailureTriage | None = None
        try:
            self.triage = FailureTriage(config)
            self.notices = self.triage.notices
        except ConfigError as error:
            raise pytest.UsageError(f"flakypipe: {error}") from None
        except FlakypipeError as error:
            self.notices = [f"{error} Nothing is excused."]
        self.failing: dict[str, list[pytest.TestReport]] = defaultdict(list)
        self.runs: Counter[str] = Counter()
        self.findings: list[tuple[str, Finding]] = []
        self.maxfail = maxfail

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or str(report.outcome) == "rerun":
            self.failing[report.nodeid].append(report)
        elif report.skipped:
            reason = getattr(report, "wasxfail", "") or str(report.longrepr).rpartition("Skipped: ")[2]
            excused = (finding for _, finding in self.findings if finding.is_excused)
            if any(mentions(reason, finding.test.test_id) for finding in excused):
                self.notices.append(f"{report.nodeid} did not run because an excused test failed, so the run fails.")
                self.session.testsfailed += 1

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reports = self.failing.get(nodeid, [])
        # Failures are counted as pytest counts them. With none, the test passed or has attempts left.
        if failures := sum(report.failed and not hasattr(report, "wasxfail") for report in reports):
            del self.failing[nodeid]
            # With `--dist each`, several workers may report before the first of them finishes.
            self.runs[nodeid] += len({getattr(report, "node", None) for report in reports if report.failed})
            if self.triage and (finding := self.triage.finding_for(reports, self.runs[nodeid])):
                self.findings.append((nodeid, finding))
                self.session.testsfailed -= failures if finding.is_excused else 0
            self._stop_at_maxfail()

    def _stop_at_maxfail(self) -> None:
        if self.maxfail and self.session.testsfailed >= self.maxfail:
            reason = f"stopping after {counted(self.session.testsfailed, 'failure')}"
            if controller := self.session.config.pluginmanager.get_plugin("dsession"):
                controller.shouldstop = reason
            else:
                self.session.shouldfail = reason

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.triage and not self.findings and not (self.notices and self.session.testsfailed):
            return
        terminalreporter.section("flakypipe quarantine")
        for text in self.notices:
            terminalreporter.write_line(printable(mask_text(text)))
        for node_id, finding in self.findings:
            mark = "EXCUSED" if finding.is_excused else "NOT EXCUSED"
            terminalreporter.write_line(printable(f"{mark} {mask_id(node_id)}: {mask_text(finding.evidence)}"))


class FailureTriage:
    """An instance puts a failed test through the same checks as `flakypipe triage` does.

    It reads its inputs up front, since tests may later change the folder or the environment, or mock S3.
    """

    def __init__(self, config: pytest.Config) -> None:
        options = config.option
        file = options.flakypipe_config or os.environ.get("FLAKYPIPE_CONFIG")
        self.config = config
        self.settings = load_settings(Path(file) if file else None, warehouse=options.flakypipe_warehouse or None)
        self.variant = (options.flakypipe_variant or os.environ.get("FLAKYPIPE_VARIANT", "")).strip()
        day, self._environment = _day(options.flakypipe_as_of), dict(os.environ)
        repository, paths = Repository(config.rootpath), options.flakypipe_changed or ()
        with damage_as_storage_error():
            snapshot = fresh_tables(self.settings, day)
            change = find_change(repository, os.environ, self.settings.main_branch, options.flakypipe_base, paths)
            self.history = History(self.settings, day, lambda: change, can_run=False)
            self.history.snapshot = snapshot
            self.quarantine = self.history.quarantine(snapshot)
            self.vetoes = Vetoes(change, MainLine(snapshot, change).is_base_known)
        self.notices = [*self.history.notices, *self.vetoes.notices]
        if self.quarantine.entries and all(variant != self.variant for _, variant in self.quarantine.entries):
            self.notices.append(f"Tests are quarantined only in other variants than {self.variant!r}.")

    def finding_for(self, failed: Sequence[pytest.TestReport], failed_runs: int) -> Finding | None:
        """Return the finding for one failed test, or None if the test is neither muted nor in quarantine.

        `failed` holds each failing phase of each attempt. With `--dist each`, a test has a run on each worker.
        """
        attempts = max(getattr(report, "rerun", 0) for report in failed) + failed_runs
        # Subtests, and an error in teardown after a failure, are further messages of one attempt.
        with masking_secrets_of(self._environment):
            first, *further = (_junit_message(report) or NO_MESSAGE for report in failed)
        for name in names_of(failed[0].nodeid, self.config):
            case = Case(name, Outcome.FAILED, None, first, failed[0].location[0], further_messages=tuple(further))
            results = Results.of([Report(name, "pytest", [case] * attempts)], self.variant, self.settings)
            [(key, test)] = results.failures.items()
            as_flake = self.quarantine.judge(test, key)
            if finding := self.history.muted(test) or (as_flake and withheld(as_flake, self.vetoes.of(test))):
                # pytest itself still fails the run for any other error.
                return decide_without_reruns(self.settings, results, {key: Record(finding)}).findings[0]
        return None


def _junit_message(report: pytest.TestReport) -> str:
    """Return the message as a JUnit report spells it, because the history came from JUnit reports."""
    crash = getattr(report.longrepr, "reprcrash", None)
    message = str(report.longrepr) if crash is None else crash.message
    return short_message(message if report.when == "call" else f'failed on {report.when} with "{message}"')


def _day(text: str | None) -> date:
    try:
        return date.fromisoformat(text) if text else datetime.now(UTC).date()
    except ValueError:
        raise ConfigError(f"--flakypipe-as-of takes a day such as 2026-03-01, not {text!r}.") from None
