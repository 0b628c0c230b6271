import re
import shlex

import pytest

from tests.support.environment import PROJECT
from tests.support.objects import junit, read_source


@pytest.mark.parametrize("recipe", ["github-actions.yml", "gitlab-ci.yml", "Jenkinsfile"])
def test_the_commands_in_a_recipe_work_as_written(cli, repo, source, monkeypatch, recipe):
    commit = repo.commit({"reports/junit.xml": junit(test_a="pass")})
    monkeypatch.setenv("FLAKYPIPE_SOURCE", str(source))
    for command in re.findall(r"flakypipe (upload[^|\n]*)", (PROJECT / "infra/ci" / recipe).read_text()):
        assert cli(*shlex.split(command)).exit_code == 0
    found = read_source(source)
    assert found.column("commit") == found.column("commit", "commits") == [commit]
