import json
from xml.sax.saxutils import quoteattr

import pytest

from tests.support.git import leave_ci
from tests.support.histories import DAY, tables_of
from tests.support.pipeline import publish_rows


class Gate:
    """A warehouse, and `flakypipe triage` on reports as pytest writes them."""

    def __init__(self, cli, folder):
        self.cli, self.folder, self.warehouse = cli, folder, folder / "warehouse"

    def publish(self, histories, **more):
        publish_rows(self.warehouse, DAY, tables_of(histories, **more))

    def report(self, tests, name="report.xml"):
        """Each test has a message, a list of messages for several attempts, or None for a pass."""
        cases = "".join(
            f"<testcase classname={quoteattr(test.partition('::')[0])} name={quoteattr(test.partition('::')[2])}>"
            f"{'' if message is None else f'<failure message={quoteattr(message)}/>'}</testcase>"
            for test, messages in tests.items()
            for message in (messages if isinstance(messages, list) else [messages])
        )
        (self.folder / name).write_text(f'<testsuite name="pytest" tests="{len(tests)}">{cases}</testsuite>', "utf-8")
        return self.folder / name

    def run(self, *arguments, as_of=DAY):
        return self.cli("triage", *arguments, "--warehouse", self.warehouse, "--as-of", as_of)

    def json(self, *arguments, **more):
        result = self.run(*arguments, "--format", "json", **more)
        answer = json.loads(result.stdout)
        assert result.exit_code == (0 if answer["is_passed"] else 1)
        return answer

    def labels(self, tests, *arguments, **more):
        """An excused failure's label has a plus."""
        failures = self.json(self.report(tests), *arguments, **more)["failures"]
        return {row["test_id"]: row["label"] + "+" * row["is_excused"] for row in failures}


@pytest.fixture
def gate(cli, tmp_path, monkeypatch):
    leave_ci(monkeypatch)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.chdir(tmp_path)
    return Gate(cli, tmp_path)
