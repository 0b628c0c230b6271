"""Keep excused failures from failing the run. No report is altered, so JUnit files hold the true outcomes."""

from collections import Counter, defaultdict
from typing import Any

import pytest

from flakypipe.core.privacy import mask_id, mask_text
from flakypipe.core.text import counted, printable
from flakypipe.errors import ConfigError, FlakypipeError
from flakypipe.gate.findings import Finding
from flakypipe.gate.messages import mentions
from flakypipe.pytest_plugin.judging import FailureTriage


class Excusing:
    session: pytest.Session

    def __init__(self, config: pytest.Config, maxfail: int | None) -> None:
        self.judge: FailureTriage | None = None
        try:
            self.judge = FailureTriage(config)
            self.notices = self.judge.notices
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
            if self.judge and (finding := self.judge.judge(reports, self.runs[nodeid])):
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
        if self.judge and not self.findings and not (self.notices and self.session.testsfailed):
            return
        terminalreporter.section("flakypipe quarantine")
        for text in self.notices:
            terminalreporter.write_line(printable(mask_text(text)))
        for node_id, finding in self.findings:
            mark = "EXCUSED" if finding.is_excused else "NOT EXCUSED"
            terminalreporter.write_line(printable(f"{mark} {mask_id(node_id)}: {mask_text(finding.evidence)}"))
