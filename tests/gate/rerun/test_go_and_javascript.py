"""What a flake or a mute can hide under Go, Jest and Vitest, and the order of their reruns."""

import json
import shutil
from pathlib import Path

import pytest

from tests.gate.rerun.conftest import PROSE
from tests.gate.rerun.test_other_runners import GO, MODULES, OFFLINE

pytestmark = pytest.mark.slow
LEAK_CHECK = """func TestMain(m *testing.M) {
    code := m.Run()
    if _, e := os.Stat("leaks"); e == nil && code == 0 { println("found a leak"); code = 1 }
    os.Exit(code)
}
"""
GO_TEST = ("go", "test", "-vet=off", "./...")
GOTESTSUM = ("gotestsum", "--jsonfile", "reports/go.json")
CALLS = """const fs = require("fs"), log = process.env.CALLS;
const calls = name => (fs.appendFileSync(log, name + "\\n"), fs.readFileSync(log, "utf8").split(name).length - 1);
"""
COMMANDS = {
    "jest": ("node", MODULES / "jest/bin/jest.js", "-i", f"--reporters={MODULES}/jest-junit"),
    "vitest": (
        *("node", MODULES / "vitest/vitest.mjs", "run", "--globals", "--no-api", "--no-file-parallelism"),
        *("--reporter=junit", "--outputFile=junit.xml"),
    ),
}


@pytest.fixture
def go(project, monkeypatch):
    if not shutil.which("go") or not shutil.which("gotestsum"):
        pytest.skip("needs go and gotestsum on PATH")
    for name, value in (OFFLINE | {"FLAKYPIPE_RERUN_MAX_ATTEMPTS": "2"}).items():
        monkeypatch.setenv(name, value)
    project.files({"go.mod": "module example.com/shop\ngo 1.21\n", "cart/cart_test.go": GO + LEAK_CHECK})
    project.flags += PROSE
    return project


@pytest.mark.parametrize("trouble", ["", "leaks", "broken"])
@pytest.mark.parametrize("command", [GO_TEST, (*GOTESTSUM, "--rerun-fails", "--packages=./...", "--", "-failfast")])
def test_a_go_flake_hides_neither_a_leak_nor_a_later_break(go, command, trouble):
    go.files({f"cart/{trouble or 'tidy'}": ""})
    assert go.gate(*command) == (not trouble), go.evidence


@pytest.mark.parametrize("trouble", ["", "leaks"])
def test_a_muted_go_test_hides_no_leak(go, trouble):
    go.files({"cart/broken": "", f"cart/{trouble or 'tidy'}": ""})
    go.mute("example.com/shop/cart::TestFlakeNot")
    assert go.gate(*GO_TEST) == (not trouble), go.evidence


def test_go_reruns_keep_the_filter_for_subtests(go):
    go.files({"cart/cart_test.go": GO.replace('t.Run("a', 't.Run("z", func(t *testing.T) { calls("z") }); t.Run("a')})
    assert go.gate(*GO_TEST, "-run", "TestFlake$/a")
    assert go.calls == {"flake": 3}


@pytest.mark.parametrize(("directory", "packages"), [("./cart", ()), ("", ("./cart",)), ("", ())])
def test_gotestsum_reruns_the_packages_that_it_was_given(go, monkeypatch, directory, packages):
    monkeypatch.setenv("TEST_DIRECTORY", directory)
    if directory or packages:
        go.files(
            {"other/other_test.go": 'package other\nimport "testing"\nfunc TestFlake(t *testing.T) { t.Fail() }\n'}
        )
    assert go.gate(*GOTESTSUM, *packages), go.evidence
    assert go.calls == {"flake": 3, "steady": 2}


def test_go_is_run_at_the_base(go):
    go.flags = []
    go.commit({"cart/broken": ""})
    go.propose({"cart/cart.go": "package cart\n"})
    assert go.gate(*GO_TEST, "-run", "Not"), go.evidence
    assert go.labels == {"TestFlakeNot": "already_broken+"}


@pytest.fixture(params=COMMANDS)
def command(request, project, monkeypatch):
    if not (MODULES / request.param).exists():
        pytest.skip("needs NODE_PATH to be a node_modules folder with jest, jest-junit and vitest: make tools")
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "2")
    project.files({"package.json": "{}"})
    project.flags += PROSE
    return COMMANDS[request.param]


def test_the_cache_does_not_move_a_spoiled_test_ahead_of_what_spoils_it(project, command):
    spoils = f'{CALLS}test("spoils", () => fs.writeFileSync("mode", "x"));\n// Larger files go first.{" " * 500}'
    project.files(
        {"a.test.js": spoils, "b.test.js": f'{CALLS}test("reads", () => expect(fs.existsSync("mode")).toBe(false));'}
    )
    assert not project.gate(*command, reports="junit.xml")
    assert "passes only alone" in project.evidence


@pytest.mark.parametrize("passes", [True, False])
def test_a_muted_failure_hides_no_file_after_a_bail(project, command, passes):
    project.files({"a.test.js": f'test("old", () => expect(1).toBe(2));\n// Larger files go first.{" " * 500}'})
    project.files({"b.test.js": f'test("later", () => expect({str(passes).lower()}).toBe(true));'})
    project.gate(*command, "-t", "old", reports="junit.xml")
    project.mute(project.answer["failures"][0]["test_id"])
    assert project.gate(*command, "--bail=1", reports="junit.xml") == passes, project.evidence


def test_a_script_in_package_json_is_understood(project, command):
    program, *flags = map(str, command[1:])
    (Path("node_modules/.bin")).mkdir(parents=True)
    Path("node_modules/.bin", Path(program).stem).symlink_to(program)
    project.files({"package.json": json.dumps({"scripts": {"test": " ".join([Path(program).stem, *flags])}})})
    project.files({"a.test.js": f'{CALLS}test("pays", () => expect(calls("flake")).not.toBe(1));'})
    assert project.gate("npm", "test", "--no-update-notifier", reports="junit.xml"), project.evidence
    assert "pays alone: 1 passed" in project.said


def test_javascript_is_run_at_the_base(project, command):
    project.flags = []
    project.commit(
        {"a.test.js": 'test("pays", () => expect(require("./shop.js")).toBe(100));', "shop.js": "module.exports = 99"}
    )
    project.propose({"shop.js": "module.exports = 98 + 1"})
    assert project.gate(*command, reports="junit.xml"), project.evidence
    Path("shop.js").write_text("module.exports = 0")
    assert not project.gate(*command, reports="junit.xml")
