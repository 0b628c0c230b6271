import json
import subprocess

import pytest

from tests.gate.rerun.conftest import PYTEST, project

__all__ = ["project"]


@pytest.fixture
def answer_of(project):
    """Run one of the three commands, and return its answer with the exit code."""

    def run(name, test, *flags, command=PYTEST, reports="reports"):
        result = project.cli(name, test, "--reports", reports, "--format", "json", *flags, "--", *command)
        assert result.stdout, result.stderr
        return json.loads(result.stdout) | {"exit_code": result.exit_code}

    return run


def shows_failure(answer):
    return subprocess.run(answer["reproduce"], shell=True, capture_output=True, check=False).returncode == 1
