"""Put pytest's reports of a failed test through the same checks as `flakypipe triage` does."""

import os
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from flakypipe.ci.change import find_change
from flakypipe.ci.git import Repository
from flakypipe.config import load_settings
from flakypipe.core.job_secrets import masking_secrets_of
from flakypipe.core.outcomes import Outcome
from flakypipe.errors import ConfigError
from flakypipe.experiments.runs import Experiment, Results, Run, Scope
from flakypipe.gate.decide import decide
from flakypipe.gate.evidence import Evidence, Record
from flakypipe.gate.excuses import Vetoes, withheld
from flakypipe.gate.findings import Finding, Triage
from flakypipe.gate.history import History
from flakypipe.gate.main_line import MainLine
from flakypipe.gate.tables import damage_as_storage_error, fresh_tables
from flakypipe.pytest_plugin import names_of
from flakypipe.readers.reports import Case, Report
from flakypipe.readers.reports.junit.attempts import NO_MESSAGE
from flakypipe.readers.reports.values import short_message


class FailureTriage:
    """A judge reads its inputs up front, since tests may later change the folder or the environment, or mock S3."""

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
            self.vetoes = Vetoes(change, MainLine(snapshot, change).is_placed)
        self.notices = [*self.history.notices, *self.vetoes.notices]
        if self.quarantine.held and all(variant != self.variant for _, variant in self.quarantine.held):
            self.notices.append(f"Tests are quarantined only in other variants than {self.variant!r}.")

    def judge(self, failed: Sequence[pytest.TestReport], failed_runs: int) -> Finding | None:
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
                answer = decide(
                    Evidence(self.settings, [Run(Experiment(Scope.WHOLE), results)], {key: Record(finding)})
                )
                assert isinstance(answer, Triage)
                return answer.findings[0]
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
