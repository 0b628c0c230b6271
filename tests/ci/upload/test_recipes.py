import re
import shlex

import pytest
import yaml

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


def test_githubs_recipe_uploads_after_a_timeout():
    job = yaml.safe_load((PROJECT / "infra/ci/github-actions.yml").read_text())["jobs"]["test"]
    tests, *later = job["steps"][2:]
    assert tests["timeout-minutes"] < job["timeout-minutes"]
    assert {step["if"] for step in later} == {"always()"}


def test_gitlabs_recipe_leaves_time_for_the_upload():
    job = yaml.safe_load((PROJECT / "infra/ci/gitlab-ci.yml").read_text())["test"]
    limits = [job["variables"][f"RUNNER_{part}_TIMEOUT"] for part in ("SCRIPT", "AFTER_SCRIPT")]
    assert sum(int(limit.removesuffix("m")) for limit in limits) < int(job["timeout"].removesuffix("m"))
