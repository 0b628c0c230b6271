"""The slim client, installed as a CI job would install it, against the demo's tables."""

import json
import os
import re
import subprocess
import sys
import tomllib
from xml.sax.saxutils import quoteattr

import pytest

from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.published import FAILED_ATTEMPTS
from tests.support.environment import PROJECT

MOST_BYTES = 350e6


def test_the_client_is_the_same_project_with_fewer_needs_and_no_upper_bounds():
    whole, client = (
        tomllib.loads((PROJECT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "infra/client")
    )
    shared = ("version", "requires-python", "scripts", "entry-points")
    assert [client[key] for key in shared] == [whole[key] for key in shared]
    names = [re.fullmatch(r"([\w-]+)>=[\d.]+", requirement)[1] for requirement in client["dependencies"]]
    assert set(names) < {re.match(r"[\w-]+", requirement)[0] for requirement in whole["dependencies"]}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--constraint", PROJECT / "constraints.txt", "pytest"], check=True)
    return folder


@pytest.fixture(scope="module")
def size_before(environment):
    return size_of(environment)


def size_of(folder):
    return sum(file.lstat().st_size for file in folder.rglob("*"))


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_client_is_small_and_does_a_ci_jobs_work(environment, size_before, demo, tmp_path, origin):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables["FLAKYPIPE_WAREHOUSE"] = str(demo.warehouse)

    def call(program, *arguments):
        command = [environment / "bin" / program, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    def output_of(*arguments, program="flakypipe"):
        done = call(program, *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    subprocess.run(["git", "clone", "--quiet", PROJECT, tmp_path / "clone"], check=True)
    requirement = f"git+file://localhost{tmp_path}/clone#subdirectory=infra/client"
    if origin == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--outdir", tmp_path, tmp_path / "clone/infra/client"], check=True
        )
        [requirement] = tmp_path.glob("*.whl")
    output_of("uninstall", "--yes", "flakypipe-client", program="pip")
    assert not (environment / "bin/flakypipe").exists()
    output_of("install", "--constraint", PROJECT / "constraints.txt", requirement, program="pip")

    added = size_of(environment) - size_before
    print(f"From {origin}: {added / 1e6:.0f} MB, beside {size_before / 1e6:.0f} MB of pip and pytest")
    assert added <= MOST_BYTES
    assert not re.search(
        "pandas|spark|scipy|scikit|great", output_of("freeze", program="pip").replace(str(tmp_path), "")
    )

    flaky = demo.snapshot.read(QUARANTINE).to_pylist()[0]
    test = {"test_id": flaky["test_id"], "variant": flaky["variant"]}
    message = demo.snapshot.read(FAILED_ATTEMPTS, **test)["message"][0].as_py()
    case = f"<testcase name={quoteattr(flaky['test_id'])}><failure message={quoteattr(message)}/></testcase>"
    (tmp_path / "report.xml").write_text(f"<testsuite>{case}</testsuite>")
    (tmp_path / "test_it.py").write_text("def test_it():\n    assert False\n")
    day = ("--as-of", demo.snapshot.release.as_of)

    output_of("upload", "report.xml", "--to", "source", "--commit", "c1", "--strict")
    output_of("upload-git", "clone", "--ref", "HEAD", "--to", "source", "--strict")
    assert {folder.name for folder in (tmp_path / "source").iterdir()} == {"git", "uploads"}
    assert "FAILED" in output_of("inspect", "report.xml")
    variables["FLAKYPIPE_TRUSTED_RUNNERS"] = '["junit"]'
    assert "known_flaky" in output_of("triage", "report.xml", "--variant", flaky["variant"], "--format", "json", *day)
    assert not json.loads(output_of("select", "--budget", "25%", "--format", "json", *day))["runs_everything"]
    assert flaky["test_id"] in output_of("explain", flaky["test_id"])
    assert flaky["test_id"] in output_of("table", "quarantine", "--format", "csv")
    assert "version" in output_of("--version") + output_of("--help")
    output_of("mark", "muted", "test_it::test_it", "--reason", "why", "--to", "source")
    gated = ("--reports", "out.xml", "--source", "source", "--", environment / "bin/pytest", "test_it.py")
    assert "MUTED" in output_of("test", *gated, "--junitxml=out.xml")
    plugin = call("pytest", "test_it.py", "--flakypipe-quarantine")
    assert (plugin.returncode, "1 failed" in plugin.stdout) == (1, True), plugin.stdout + plugin.stderr
    for command in (("run", "source"), ("demo",), ("report",), ("backtest",), ("dataset",), ("clean",)):
        assert "Install all of flakypipe" in call("flakypipe", *command).stderr
