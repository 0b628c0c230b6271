"""Each runner for real, on a test that fails once, a steady one, and one that fails if `broken` exists."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from flakypipe.config import Settings
from flakypipe.experiments.report_store import as_attempt
from flakypipe.gate.history import reruns_needed
from flakypipe.readers.reports import Case, Report
from flakypipe.readers.reports.folding import fold_reports
from flakypipe.runners import runner_for
from tests.ci.select.test_runners import OFFLINE, PROJECTS, junit_jars

GO = """package cart
import ("os"; "strings"; "testing")
func calls(name string) int {
    text, _ := os.ReadFile(os.Getenv("CALLS")); text = append(text, name+"\\n"...)
    os.WriteFile(os.Getenv("CALLS"), text, 0o600)
    return strings.Count(string(text), name+"\\n")
}
func TestFlake(t *testing.T) { t.Run("a (b)", func(t *testing.T) { if calls("flake") == 1 { t.Error("boom") } }) }
func TestFlakeNot(t *testing.T) { calls("steady"); if _, e := os.Stat("broken"); e == nil { t.Error("bad") } }
"""
JAVASCRIPT = """const fs = require("fs");
const log = process.env.CALLS;
const calls = name => (fs.appendFileSync(log, name + "\\n"), fs.readFileSync(log, "utf8").split(name).length - 1);
describe("cart (big)", () => {
  test("adds $1 + [2]", () => { expect(calls("flake")).not.toBe(1) });
  test("adds $1 + [2] more", () => { calls("steady"); expect(fs.existsSync("broken")).toBe(false) });
});
"""
RUST = """use std::{fs, io::Write};
fn calls(name: &str) -> usize {
    fs::OpenOptions::new().append(true)
        .open(env!("CALLS")).unwrap().write_all(format!("{name}\\n").as_bytes()).unwrap();
    fs::read_to_string(env!("CALLS")).unwrap().matches(name).count()
}
#[test] fn flake() { assert!(calls("flake") > 1) }
#[test] fn flake_not() { calls("steady"); assert!(fs::metadata("broken").is_err()) }
"""
JAVA = """package shop;
import java.nio.file.*;
import org.junit.jupiter.api.*;
class CartTest {
    static long calls(String name) throws Exception {
        Files.writeString(Path.of(System.getenv("CALLS")), name + "\\n", StandardOpenOption.APPEND);
        return Files.readAllLines(Path.of(System.getenv("CALLS"))).stream().filter(name::equals).count();
    }
    @Test void flake() throws Exception { Assertions.assertTrue(calls("flake") > 1); }
    @Test void flakeNot() throws Exception { calls("steady"); Assertions.assertFalse(Files.exists(Path.of("broken"))); }
}
"""
SCRIPT = """import os, sys
cases = ""
for name in sys.argv[1:] or ["flake; exit 0", "steady"]:
    print(word := name.partition(";")[0], file=open(os.environ["CALLS"], "a"), flush=True)
    fails = open(os.environ["CALLS"]).read().count(word) == 1 if word == "flake" else os.path.exists("broken")
    cases += f'<testcase classname="a" name="{name}">{"<failure/>" * fails}</testcase>'
open(f"out-{os.getpid()}.xml", "w").write(f"<testsuite>{cases}</testsuite>")
sys.exit("<failure/>" in cases)
"""
MODULES = Path(os.environ.get("NODE_PATH", "/"))
# Maven 3.8 otherwise gives Surefire a plexus-utils of 2006, which an offline repository seldom has.
NEWER_UTILS = (
    "<version>3.5.2</version>",
    "<version>3.5.2</version><dependencies><dependency><groupId>org.codehaus.plexus</groupId>"
    "<artifactId>plexus-utils</artifactId><version>3.5.1</version></dependency></dependencies>",
)
JAVA_FILES = {"src/test/java/shop/CartTest.java": JAVA}
# The files, those taken from the projects of `select`, the command, and its reports.
RUNNERS = {
    "go": ({"cart_test.go": GO}, ["go/go.mod"], "go test -vet=off -shuffle=on -run Flake ./...", "reports"),
    "jest": (
        {"cart.test.js": JAVASCRIPT, "package.json": "{}"},
        [],
        f"node {MODULES}/jest/bin/jest.js -i -t adds --reporters={MODULES}/jest-junit",
        "junit.xml",
    ),
    "vitest": (
        {"cart.test.js": JAVASCRIPT},
        [],
        f"node {MODULES}/vitest/vitest.mjs run cart --globals --no-api --reporter=junit --outputFile=out.xml",
        "out.xml",
    ),
    "nextest": (
        {"src/lib.rs": RUST},
        ["nextest/Cargo.toml", "nextest/.config/nextest.toml"],
        "cargo nextest run -E test(flake)",
        "target/nextest/default/out.xml",
    ),
    "maven": (JAVA_FILES, ["java/pom.xml"], "mvn -o -q test", "target/surefire-reports"),
    "gradle": (
        JAVA_FILES,
        ["java/build.gradle", "java/settings.gradle"],
        "gradle --offline -q --no-daemon test",
        "build/test-results",
    ),
    "template": ({"run.py": SCRIPT}, [], f"{sys.executable} run.py", "out-*.xml"),
}


@pytest.mark.parametrize(
    "runner", [pytest.param(name, marks=[pytest.mark.slow] * (name != "template")) for name in RUNNERS]
)
def test_a_flake_is_rerun_alone_and_a_break_beside_it_fails(project, monkeypatch, runner):
    files, borrowed, command, reports = RUNNERS[runner]
    if not shutil.which(program := "cargo-nextest" if runner == "nextest" else command.split()[0]):
        pytest.skip(f"needs {program} on PATH")
    if program == "node" and not (MODULES / runner).exists():
        pytest.skip("needs NODE_PATH to be a node_modules folder with jest, jest-junit and vitest")
    if files is JAVA_FILES and not (os.environ.get("TEST_JVM_RUNNERS") and all(map(Path.exists, junit_jars()))):
        pytest.skip("slow: set TEST_JVM_RUNNERS=1, with JUnit in ~/.m2")
    variables = {"JUNIT_JARS": os.pathsep.join(map(str, junit_jars())), "FLAKYPIPE_RERUN_MAX_ATTEMPTS": "1"}
    for name, value in (OFFLINE | variables).items():
        monkeypatch.setenv(name, value)
    for name, text in (files | {name.partition("/")[2]: (PROJECTS / name).read_text() for name in borrowed}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text.replace(*NEWER_UTILS))
    flags = ["--rerun-command", f"{command} {{name}}"] * (runner == "template") + ["--changed", "README.md"]

    assert project.gate(*command.split(), flags=flags, reports=reports), project.answer
    assert set(project.labels.values()) == {"new_flake+"}
    assert project.calls == {"flake": 3, "steady": 2}

    Path("broken").touch()
    assert not project.gate(*command.split(), flags=flags, reports=reports)
    assert "new" in project.labels.values()


@pytest.mark.parametrize("selected", ["steady", "other"])
def test_a_template_that_runs_another_test_clears_nothing(project, selected):
    Path("run.py").write_text(
        SCRIPT.replace("sys.argv[1:]", "sys.argv[2:]").replace("count(word) == 1", "count(word)>0")
    )
    flags = ["--rerun-command", f"{sys.executable} run.py {{name}} {selected}"]
    assert not project.gate(sys.executable, "run.py", flags=flags, reports="out-*.xml")


@pytest.mark.parametrize("template", ["sh -c 'run {id}'", "run everything", "{id}", "run '{id}"])
def test_a_template_that_is_unsafe_or_selects_nothing_is_refused_before_any_test_runs(project, cli, template):
    assert cli("test", "--reports", "r", "--rerun-command", template, "--", "touch", "ran").exit_code == 1
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["--help", "@list"])
def test_a_name_that_looks_like_a_flag_is_not_passed(tmp_path, name):
    assert runner_for(["run"], tmp_path, ["r"], "run {id}").alone([Case(name, "FAILED")]) is None


@pytest.mark.parametrize(
    ("command", "runner"),
    [
        ("uv run --with pytest python -m pytest", "Pytest"),
        ("uv run --with pytest ./check.sh", "Script"),
        ("make pytest", "Script"),
        ("env A=1 sh check.sh pytest", "Script"),
        ("npx jest", "Jest"),
        ("./gradlew test", "Gradle"),
    ],
)
def test_only_a_plain_call_of_a_runner_is_understood(tmp_path, command, runner):
    assert type(runner_for(command.split(), tmp_path, ["r"], None)).__name__ == runner


@pytest.mark.parametrize("name", ["unit.xml", "retry/TEST-a.retry.B.xml", "out", "a b/r_1.xml.gz", "x.attempt-1.xml"])
def test_a_reruns_report_is_a_retry_by_the_one_rule(name):
    named = [(name, "FAILED"), (as_attempt(name, 2), "FAILED"), (as_attempt(name, 10), "PASSED")]
    [test] = fold_reports(Report(each, cases=[Case("a::b", outcome)]) for each, outcome in reversed(named))
    assert (test.verdict, test.failure) == ("FLAKY", None)


@pytest.mark.parametrize(
    ("rate", "is_known", "reruns"),
    [(None, False, 6), (0, False, 4), (0.1, False, 6), (0.01, True, 13), (0.1, True, 20)],
)
def test_reruns_follow_the_record(rate, is_known, reruns):
    assert reruns_needed({} if rate is None else {"flake_rate": rate}, Settings(), is_known_flake=is_known) == reruns
