"""A polluter and a random flake under the real Jest, Go and Maven. The polluter comes after its victim."""

import os
import shutil

import pytest

from tests.ci.select.test_runners import OFFLINE, PROJECTS, junit_jars
from tests.diagnosis.conftest import shows_failure
from tests.gate.rerun.test_go_and_javascript import COMMANDS
from tests.gate.rerun.test_other_runners import MODULES, NEWER_UTILS

pytestmark = pytest.mark.slow
GO = """package cart
import ("math/rand"; "testing")
var isOpen = true
func TestReads(t *testing.T) { if !isOpen { t.Error("closed") } }
func TestSteady(t *testing.T) {}
func TestDraws(t *testing.T) { if rand.Intn(2) == 0 { t.Error("unlucky") } }
func TestShuts(t *testing.T) { isOpen = false }
"""
JEST = """let isOpen = true;
const fs = require("fs");
const calls = () => (fs.appendFileSync(process.env.CALLS, "."), fs.statSync(process.env.CALLS).size);
test("reads", () => { expect(isOpen).toBe(true) });
test("steady", () => {});
test("draws", () => { expect(calls() % 3).not.toBe(0) });
test("shuts", () => { isOpen = false });
"""
JAVA = """package shop;
import java.nio.file.*;
import org.junit.jupiter.api.*;
class CartTest {
    static boolean isOpen = true;
    @Test void reads() { Assertions.assertTrue(isOpen); }
    @Test void draws() throws Exception {
        Path calls = Path.of(System.getenv("CALLS"));
        Files.writeString(calls, ".", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        Assertions.assertNotEquals(0, Files.size(calls) % 3);
    }
}
class ShopTest {
    @Test void shuts() { CartTest.isOpen = false; }
}
"""
# The files, the command and its reports; then the victim, the polluter and the random test.
RUNNERS = {
    "go": (
        {"go.mod": "module example.com/shop\ngo 1.21\n", "cart/cart_test.go": GO},
        ("go", "test", "-vet=off", "./..."),
        "reports",
        *("TestReads", "TestShuts", "TestDraws"),
    ),
    "jest": ({"package.json": "{}", "cart.test.js": JEST}, COMMANDS["jest"], "junit.xml", "reads", "shuts", "draws"),
    "maven": (
        {
            "src/test/java/shop/CartTest.java": JAVA,
            "pom.xml": (PROJECTS / "java/pom.xml").read_text().replace(*NEWER_UTILS),
        },
        ("mvn", "-o", "-q", "test"),
        "target/surefire-reports",
        *("CartTest#reads", "shuts", "CartTest#draws"),
    ),
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_polluter_and_a_random_flake(project, answer_of, monkeypatch, runner):
    files, command, reports, victim, polluter, unlucky = RUNNERS[runner]
    if not shutil.which(command[0]) or (runner == "jest" and not (MODULES / runner).exists()):
        pytest.skip(f"needs {runner}")
    if runner == "maven" and not (os.environ.get("TEST_JVM_RUNNERS") and all(jar.exists() for jar in junit_jars())):
        pytest.skip("slow: set TEST_JVM_RUNNERS=1, with JUnit in ~/.m2")
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("flakypipe.diagnosis.chance._RUNS_UNDER_LOAD", 0)
    monkeypatch.setattr("flakypipe.diagnosis.chance._FEWEST_RUNS", 1)
    project.files(files)
    answer = answer_of("diagnose", victim, command=command, reports=reports)
    assert (answer["kind"], [name.endswith(polluter) for name in answer["tests"]]) == ("polluted", [True])
    assert shows_failure(answer)
    answer = answer_of("diagnose", unlucky, command=command, reports=reports)
    assert (answer["kind"], answer["factor"]) == ("random", None)
    assert shows_failure(answer)
