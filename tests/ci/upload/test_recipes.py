import re
import shlex

import pytest
import yaml

from tests.support.environment import PROJECT
from tests.support.objects import read_source


@pytest.mark.parametrize("recipe", ["gitlab-ci.yml", "Jenkinsfile"])
def test_the_commands_in_a_recipe_gate_and_upload_as_written(cli, repo, source, monkeypatch, recipe):
    commit = repo.commit({"test_a.py": "def test_a():\n    assert False\n"})
    monkeypatch.setenv("FLAKYPIPE_SOURCE", str(source))
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "0")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    commands = re.findall(r"flakypipe ((?:test|upload-git) [^|'\n]*)", (PROJECT / "infra/ci" / recipe).read_text())
    assert [cli(*shlex.split(command)).exit_code for command in commands] == [1, 0]
    found = read_source(source)
    assert found.column("commit") == found.column("commit", "commits") == [commit]


def test_gitlabs_recipe_leaves_time_for_the_upload():
    job = yaml.safe_load((PROJECT / "infra/ci/gitlab-ci.yml").read_text())["test"]
    assert int(re.match(r"timeout (\d+)m flakypipe test", job["script"][-1])[1]) < int(job["timeout"].removesuffix("m"))
