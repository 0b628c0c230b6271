"""The GitHub Action, against a stand-in for the five operations of GitHub's REST description that it calls."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from threading import Thread as Worker
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from flakypipe import github as client
from flakypipe.ci.github.comment import Thread
from flakypipe.cli.github import publish
from flakypipe.gate.findings import Finding, Label, Triage
from flakypipe.readers.reports import Case
from flakypipe.readers.reports.folding import FoldedTest
from tests.support.environment import PROJECT
from tests.support.git import Repo, leave_ci

ACTION = yaml.safe_load((PROJECT / "infra/ci/action.yml").read_text())
BOT, PERSON = {"login": "github-actions[bot]", "type": "Bot"}, {"login": "someone", "type": "User"}


class GitHub(BaseHTTPRequestHandler):
    """The tokens are `workflow`, `personal`, and `fork`, which may only read."""

    def answer(self):
        url, comments = urlsplit(self.path), self.server.comments
        token = self.headers["Authorization"].removeprefix("Bearer ")
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        if url.path == "/user":
            return (200, PERSON) if token == "personal" else (403, {})
        if token == "fork" and self.command != "GET":
            return 403, {"message": "Resource not accessible by integration"}
        if self.command in ("POST", "PATCH") and not (set(sent) == {"body"} and 0 < len(sent["body"]) <= 65_536):
            return 422, {}
        if url.path == "/repos/shop/web/issues/7/comments":
            if self.command == "POST":
                comments.append(sent | {"id": next(self.server.ids), "user": PERSON if token == "personal" else BOT})
                return 201, comments[-1]
            query = dict(parse_qsl(url.query))
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            if page * size < len(comments):
                self.link = f'<{self.server.url}{url.path}?per_page={size}&page={page + 1}>; rel="next"'
            return 200, comments[(page - 1) * size :][:size]
        for comment in comments:
            if url.path == f"/repos/shop/web/issues/comments/{comment['id']}":
                if self.command == "DELETE":
                    return 204, comments.remove(comment)
                comment.update(sent)
                return 200, comment
        return 404, {}

    def do_GET(self):
        self.link = ""
        status, content = self.answer()
        self.send_response(status)
        self.send_header("Link", self.link)
        self.end_headers()
        self.wfile.write(b"" if content is None else json.dumps(content).encode())

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def github(tmp_path, monkeypatch):
    leave_ci(monkeypatch)
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments, server.ids, server.url = [], count(1000), f"http://127.0.0.1:{server.server_port}"
        Path("event.json").write_text(json.dumps({"pull_request": {"number": 7}}))
        variables = {"ACTIONS": "true", "API_URL": server.url, "REPOSITORY": "shop/web", "WORKSPACE": tmp_path}
        variables |= {"EVENT_PATH": "event.json", "STEP_SUMMARY": "summary.md", "SHA": "c1", "JOB": "test"}
        for name, value in variables.items():
            monkeypatch.setenv(f"GITHUB_{name}", str(value))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Worker(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("flakypipe.ci.github.comment.random.uniform", lambda *_: 0)


def result(*labels, name="a::b"):
    test = FoldedTest(name, "", "FAILED", (Case(name, "FAILED", message="100% boom"),), "pytest")
    return Triage([Finding(test, label, "Evidence.", label is not Label.NEW) for label in labels], [], [], 9, 0)


def run_action(run, token="workflow", **inputs):
    """Its last step as the runner would start it, with this Python for the client's."""
    given = {name: spec.get("default") for name, spec in ACTION["inputs"].items()}
    given |= {"run": run, "reports": "reports", "token": token, "python": sys.executable, "libraries": "/lib"} | inputs
    step = ACTION["runs"]["steps"][-1]
    variables = {name: given[re.search(r"([\w-]+) }}", value)[1]] for name, value in step["env"].items()}
    variables |= {"GITHUB_ACTION_PATH": str(PROJECT / "infra/ci"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    variables |= {"FLAKYPIPE_RERUN_MAX_ATTEMPTS": "1", "PYTHONPATH": str(PROJECT)}
    # As in a fork, there are no credentials.
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name} | variables
    script = step["run"].replace(" -I ", " -P ")  # So that it is this checkout that runs.
    return subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(("token", "check", "code"), [("workflow", "False", 1), ("fork", "has_run", 0)])
def test_the_action_gates_annotates_and_sums_up_with_no_credentials(github, tmp_path_factory, token, check, code):
    Path("tests").mkdir()
    hidden = "not any('TOKEN' in name for name in os.environ if 'FLAKYPIPE' in name)"
    # The flake's luck lies outside the project, where the gate cannot reset it.
    luck = repr(str(tmp_path_factory.mktemp("luck") / "ran"))
    start = f"has_run = os.path.exists({luck}); open({luck}, 'w').close()"
    Path("tests/test_a.py").write_text(f"import os\n\ndef test_a():\n    {start}\n    assert {check} and {hidden}\n")
    run = "pytest tests -k 'test_a or other' --junitxml=reports/a.xml"
    done = run_action(run, token, source="s3://ci/source", warehouse="s3://ci/warehouse")
    assert done.returncode == code, done.stdout + done.stderr
    level, heading = ("error", "Yours") if code else ("warning", "Flaky")
    assert f"::{level} file=tests/test_a.py,line=3,title={heading}%3A tests.test_a%3A%3Atest_a::" in done.stderr
    assert f"#### {heading}" in Path("summary.md").read_text()
    assert "Nothing was uploaded" in done.stderr
    assert len(github.comments) == (token == "workflow")


@pytest.mark.parametrize("checked_out", ["trial merge", "head"])
def test_the_action_starts_in_a_container_job_and_fetches_the_history(github, tmp_path, monkeypatch, checked_out):
    origin = Repo(tmp_path / "origin")
    history = [origin.commit("a") for _ in range(3)]
    origin.git("checkout", "-qb", "change")
    head = origin.commit("b")
    origin.git("checkout", "-q", "main")
    base = origin.commit("a")
    origin.git("checkout", "-qb", "merge")
    origin.merge("change")
    origin.git("checkout", "-q", "change" if checked_out == "head" else "merge")
    clone = Repo(tmp_path / "clone", clone_of=origin, depth=1)
    Path("event.json").write_text(json.dumps({"pull_request": {"base": {"sha": base}, "head": {"sha": head}}}))
    # Like the tool cache's Python in a container, this one starts only if it is told where its library is.
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = /lib:/job ] && exec {sys.executable} "$@"\n')
    python.chmod(0o700)
    # The origin stands for a server, so it is trusted.
    (tmp_path / "gitconfig").write_text(f"[safe]\ndirectory = {origin.path}/.git\n")
    variables = {"GIT_CONFIG_GLOBAL": tmp_path / "gitconfig", "GITHUB_EVENT_PATH": tmp_path / "event.json"}
    for name, value in (variables | {"GIT_TEST_ASSUME_DIFFERENT_OWNER": 1, "LD_LIBRARY_PATH": "/job"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(clone.path)

    done = run_action("sh -c 'echo $LD_LIBRARY_PATH > seen'", python=str(python))
    assert Path("seen").read_text() == "/job\n"
    assert clone.git("rev-list", base).split() == [base, *history[::-1]]
    assert not re.search("shallow|ownership", done.stderr)


def test_two_workflows_with_one_job_name_have_a_section_each(github, no_pauses, monkeypatch):
    for file, labels in (("unit.yml", [Label.NEW]), ("e2e.yml", []), ("e2e.yml", [Label.MUTED])):
        monkeypatch.setenv("GITHUB_WORKFLOW_REF", f"shop/web/.github/workflows/{file}@refs/pull/7/merge")
        publish(result(*labels), "test", "workflow", os.environ)
    assert re.findall(r"(\w+)\.yml / test|#### (.*)", github.comments[0]["body"]) == [
        *(("unit", ""), ("", "Yours"), ("e2e", ""), ("", "Muted"))
    ]


def test_the_action_refuses_what_only_a_shell_could_run(github):
    assert "no shell reads it" in run_action("pytest && ruff check").stderr


@pytest.mark.parametrize("token", ["workflow", "personal"])
def test_one_comment_is_kept_up_to_date_for_every_job(github, no_pauses, token):
    others = [
        {"id": number, "user": {"login": "else", "type": "User"}, "body": "<!-- flakypipe -->"} for number in range(120)
    ]
    github.comments += [dict(comment) for comment in others]
    publish(result(), "linux", token, os.environ)
    assert github.comments == others
    publish(result(Label.NEW, Label.ALREADY_BROKEN, Label.KNOWN_FLAKY), "linux", token, os.environ)
    assert re.findall("#### (.*)", github.comments[-1]["body"]) == ["Yours", "Already broken on main", "Flaky"]
    publish(result(Label.MUTED), "mac", token, os.environ)
    publish(result(), "linux", token, os.environ)
    assert github.comments[:-1] == others
    assert re.findall("#### (.*)", github.comments[-1]["body"]) == ["Muted"]


def test_jobs_that_start_at_once_end_with_one_comment(github):
    def show(job):
        Thread(client.GitHub(github.url, "workflow"), "shop/web", "7").show(job, job, True)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(show, ["mac", "linux"]))
    [comment] = github.comments
    assert {"mac", "linux"} <= set(comment["body"].split())


def test_names_stay_text_and_many_long_sections_fit(github, no_pauses, capsys):
    for job in range(10):
        publish(
            result(*[Label.NEW] * 200, name="x\n::stop-commands::@team,<!-- a -->"), str(job), "workflow", os.environ
        )
    [comment] = github.comments
    assert comment["body"].count("\n### ") == 10
    assert all(
        re.fullmatch("::error title=[^:,]*::100%25 boom%0AEvidence.", line)
        for line in capsys.readouterr().err.splitlines()
    )


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH: run `make tools`")
def test_actionlint_accepts_the_recipe_and_the_action(tmp_path):
    """It checks an action's inputs where a workflow uses it, and steps only in a workflow."""
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copytree(PROJECT / "infra/ci", tmp_path / "action")
    recipe = (PROJECT / "infra/ci/github-actions.yml").read_text()
    (workflows / "recipe.yml").write_text(recipe.replace("OWNER/flakypipe/infra/ci@TAG", "./action"))
    called = {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}}
    jobs = {"action": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}}
    (workflows / "steps.yml").write_text(yaml.safe_dump({"on": called, "jobs": jobs}))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
